"""A host's settings: where they come from, and what is refused."""

import traceback

import pytest
from assembled import TOKEN, agent_with, host_on, started

from drover import ConfigError, MemoryStorage, SqliteStorage
from drover.host import Host, HostSettings


@pytest.fixture
def toml(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "drover.toml").write_text(text, encoding)
        return tmp_path / "drover.toml"

    return write


def test_the_defaults_are_loopback_with_every_role_and_nothing_expiring():
    settings = HostSettings()
    assert (settings.bind, settings.retention_days) == ("127.0.0.1", None)
    assert settings.roles == {"api", "worker", "reconciler", "operator"}
    assert settings.quotas.conversation >= 100


def test_an_argument_beats_the_environment_which_beats_the_file(toml, monkeypatch):
    path = toml("port = 1\nworkers = 1\ndrain_seconds = 1\n[quotas]\ntenant = 1\ntotal = 1")
    for name, value in {"CONFIG": path, "PORT": 2, "WORKERS": 2, "QUOTAS__TOTAL": 2}.items():
        monkeypatch.setenv(f"DROVER_{name}", str(value))
    monkeypatch.setenv("DROVER_ROLES", "api, operator")
    settings = HostSettings(port=3)
    assert (settings.port, settings.workers, settings.drain_seconds) == (3, 2, 1)
    assert (settings.quotas.total, settings.quotas.tenant) == (2, 1)
    assert settings.roles == {"api", "operator"}


def test_a_file_saved_on_windows_is_read_and_its_db_lies_beside_it(toml, tmp_path):
    settings = HostSettings(config=toml('db = "runs.db"\r\nport = 9\r\n', "utf-8-sig"))
    assert (settings.db.get_secret_value(), settings.port) == (str(tmp_path / "runs.db"), 9)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("worker = 3", r"worker is not a setting \(did you mean workers\?\)"),
        ("[quotas]\ntenants = 3", "did you mean quotas.tenant"),
        ("_env_file = 'x'", "_env_file is not a setting"),
        ("workers = 0", "workers: .* greater than or equal to 1"),
        ("workers = true", "workers: should be a number"),
        ("drain_seconds = nan", "drain_seconds: .* finite"),
        ("retention_days = 0", "retention_days: .* greater than 0"),
        ("roles = ['scheduler']", "roles: .* 'api', 'worker', 'reconciler' or 'operator'"),
        ("roles = []", "roles: .* at least 1"),
        ("deployment_class = 'P'", "'E', 'DN' or 'DP'"),
        ("port = ", "not valid TOML: .*"),
        ("config = 'other.toml'", "cannot name another"),
    ],
)
def test_invalid_settings_are_refused_with_the_cause(toml, text, cause):
    with pytest.raises(ConfigError, match=cause):
        HostSettings(config=toml(text))


def test_a_file_that_cannot_be_read_is_refused(toml, tmp_path):
    with pytest.raises(ConfigError, match="No such file"):
        HostSettings(config=tmp_path / "absent.toml")
    with pytest.raises(ConfigError, match="not UTF-8"):
        HostSettings(config=toml("port = 1", "utf-16"))


def test_a_misspelt_variable_is_refused_and_an_unrelated_one_is_not(monkeypatch):
    monkeypatch.setenv("DROVER_HTTP_TRANSPORT", "httpx")
    monkeypatch.setenv("DROVER_SERVICE_PORT", "80")
    HostSettings()
    monkeypatch.setenv("DROVER_RETENTION_DAY", "30")
    with pytest.raises(ConfigError, match="Did you mean DROVER_RETENTION_DAYS"):
        HostSettings()


def test_secrets_are_never_shown(toml):
    secret = "hunter2"
    settings = HostSettings(api_token=secret, db=f"mysql://me:{secret}@db/runs")
    assert secret not in f"{settings} {settings!r} {settings.model_dump_json()}"
    for mistake in (
        lambda: HostSettings(config=toml(f"api_tokn = '{secret}'\napi_token = ['{secret}']")),
        lambda: Host({}, settings=HostSettings(api_token=TOKEN, db=settings.db)),
    ):
        with pytest.raises(ConfigError) as refusal:
            mistake()
        assert secret not in "".join(traceback.format_exception(refusal.value))
        assert refusal.value.__context__ is None


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"db": "runs.db", "lease_seconds": 5}, "A lease can be set for PostgreSQL"),
        ({"db": "runs.db", "db_schema": "shop"}, "A schema can be set for PostgreSQL"),
        ({"db": "host=db password=hunter2"}, "or a postgresql:// URL"),
    ],
)
def test_what_was_meant_for_postgresql_does_not_make_a_sqlite_file(settings, cause):
    with pytest.raises(ConfigError, match=cause):
        Host({}, settings=HostSettings(api_token=TOKEN, **settings))


def test_a_token_from_a_file_loses_its_newline():
    assert HostSettings(api_token="token\n").api_token.get_secret_value() == "token"


def test_a_host_is_never_open_without_a_token(monkeypatch):
    monkeypatch.setenv("DROVER_API_TOKEN", "")
    with pytest.raises(ConfigError, match="DROVER_API_TOKEN"):
        Host({"agent": agent_with()}, storage=MemoryStorage())


def test_a_host_keeps_runs_only_in_memory_only_if_told_to():
    with pytest.raises(ConfigError, match="no database"):
        host_on(None)
    host_on(None, deployment_class="E")


def test_the_class_is_declared_and_checked_against_the_storage(tmp_path, on_loop):
    async def class_of(storage, **settings):
        async with started(host_on(storage, **settings)) as client:
            return (await client.get("/readyz")).json()["class"]

    async def main():
        with SqliteStorage(tmp_path / "runs.db") as sqlite:
            assert await class_of(sqlite) == await class_of(sqlite, deployment_class="DN") == "DN"
            assert await class_of(MemoryStorage()) == "E"
            with pytest.raises(ConfigError, match=r"is DN, .* gives class E"):
                await class_of(MemoryStorage(), deployment_class="DN")
            with pytest.raises(ConfigError, match=r"is DP, .* gives class DN"):
                await class_of(sqlite, deployment_class="DP")

    on_loop(main)
