"""Opening a database: what is made, what is refused, and what is said about it."""

import gc
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
from postgres_servers import free_port, query

from drover import AgentSpec, ConfigError, NotFoundError, PostgresStorage, StorageError, run_agent
from drover.storage.sql.owners import LeasedOwners
from drover.storage.sql.queue import _BACKLOG, _READY
from drover.storage.sql.snapshots import Snapshots
from drover.testing import ScriptedModel
from drover.testing.conformance.attempts import Attempt, admitted, started
from drover.testing.conformance.checks import FOREVER, promptly, together
from drover_effect import AdmissionQuotas, OverloadedError, Submission

ECHO = AgentSpec(id="echo", model=ScriptedModel(lambda request: request.messages[-1].content))
SCHEMAS = "SELECT DISTINCT schemaname FROM pg_tables WHERE schemaname !~ '^(pg_|information)'"


def refusal(url, **options):
    with PostgresStorage(url, **options) as storage:
        error = run_agent(ECHO, "Hi.", storage=storage).result.wait().error
    assert error.tag == "StorageError"
    return error.message


def echoes(url, text="Hi.", **options):
    with PostgresStorage(url, **options) as storage:
        result = run_agent(ECHO, text, storage=storage).result.wait()
        return result.unwrap() == storage.get_run(result.run_id).output == text


def test_schemas_keep_apart_from_each_other_and_from_other_tables(url):
    query(url, "CREATE TABLE runs (mine TEXT)")
    assert echoes(url) and echoes(url, schema="user")
    assert sorted(query(url, SCHEMAS)) == [("drover",), ("public",), ("user",)]
    assert query(url, "SELECT count(*) FROM drover.runs") == [(1,)]
    assert "another program's tables" in refusal(url, schema="public")


def test_many_may_set_it_up_at_once(url):
    with ThreadPoolExecutor(12) as threads:
        assert all(threads.map(echoes, [url] * 12))
    assert query(url, "SELECT count(*) FROM drover.deployment") == [(1,)]


def test_another_format_or_encoding_is_refused(cluster, url):
    assert echoes(url)
    query(url, "UPDATE drover.drover_format SET version = 99")
    assert "format version 99" in refusal(url)
    assert "needs UTF8" in refusal(cluster.new_database("ENCODING 'LATIN1' TEMPLATE template0"))


def test_a_role_needs_no_more_than_a_schema_of_its_own(cluster, url):
    query(url, f"CREATE ROLE modest LOGIN PASSWORD '{cluster.password}'")
    modest = url.replace("//drover:", "//modest:")
    assert "needs CREATE on the database" in refusal(modest)
    query(url, "CREATE SCHEMA drover AUTHORIZATION modest")
    assert echoes(modest)


def test_a_role_is_told_what_it_lacks_in_anothers_schema(cluster, url):
    query(url, f"CREATE ROLE guest LOGIN PASSWORD '{cluster.password}'; CREATE SCHEMA drover")
    guest = url.replace("//drover:", "//guest:")
    assert "needs USAGE on the schema" in refusal(guest)
    assert echoes(url)
    for grant, lacking in {
        "USAGE ON SCHEMA": "USAGE on the schema",
        "SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA": "INSERT, UPDATE and DELETE",
        "USAGE ON ALL SEQUENCES IN SCHEMA": "USAGE on their sequences",
    }.items():
        assert lacking in refusal(guest)
        query(url, f"GRANT {grant} drover TO guest")
    assert echoes(guest)


@pytest.mark.parametrize("method", ["verify", "rebuild", "begin_generation", "require_tables"])
def test_upkeep_makes_no_tables(method, url):
    with PostgresStorage(url) as storage, pytest.raises(StorageError, match="no drover tables"):
        getattr(storage, method)()
    assert query(url, SCHEMAS) == []


def test_a_wrong_url_is_not_waited_for_and_its_password_is_not_shown(cluster, url, caplog):
    wrong = {
        "password authentication failed": url.replace(cluster.password, cluster.password + "x"),
        "does not exist": url + "x",
        "refused": url.replace(f":{cluster.port}/", f":{free_port()}/"),
    }
    for cause, each in wrong.items():
        assert cause in refusal(each, timeout=3600)
        with PostgresStorage(each) as storage, pytest.raises(StorageError) as raised:
            storage.list_runs()
        said = [repr(storage), caplog.text, *traceback.format_exception(raised.value)]
        assert cluster.password not in "".join(said)


@pytest.mark.parametrize(
    "url",
    [
        None,
        "runs.db",
        "mysql://me:secret@127.0.0.1/db",
        "postgresql://me:a@secret@127.0.0.1/db",
        "postgresql://me:secret/a@127.0.0.1/db",
        "postgresql://me:secret%zz@127.0.0.1/db",
        "postgresql://me:secret@127.0.0.1/db?colour=red",
    ],
)
def test_a_malformed_url_is_refused_and_not_shown(url):
    with pytest.raises(ConfigError, match="needs a URL") as raised:
        PostgresStorage(url)
    assert "secret" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    "option",
    [{"schema": 'a"b'}, {"schema": "pg_x"}, {"lease": 0}, {"timeout": None}, {"connections": 0}],
)
def test_a_bad_option_is_named(option):
    with pytest.raises(ConfigError, match=f"{next(iter(option))} must be"):
        PostgresStorage("postgresql://127.0.0.1/db", **option)


@pytest.mark.parametrize("strings", ["on", "off"])
def test_text_stays_text(strings, url):
    url += f"?options=-cstandard_conforming_strings%3D{strings}"
    odd = "'; -- \\' %s ? $1 é 🐑"
    assert echoes(url, odd + "\0" + "x" * 5_000_000)
    with PostgresStorage(url) as storage:
        anyio.run(started, storage.ports, odd, odd)
        assert anyio.run(storage.ports.ledger.snapshot, odd).run.conversation_id == odd
        with pytest.raises(StorageError, match="NUL"):
            anyio.run(admitted, storage.ports, "a\0b")
        with pytest.raises(NotFoundError):
            storage.get_run("a\0b")


def test_times_are_exact_however_the_server_would_round_them(url):
    with PostgresStorage(url + "?options=-cextra_float_digits%3D-10") as storage:
        anyio.run(started, storage.ports)
        [run] = storage.list_runs().runs
    assert query(url, "SELECT created_at FROM drover.runs") == [(run.created_at,)]


def test_commits_are_flushed_and_isolated_as_needed_whatever_the_defaults(url):
    url += "?options=-csynchronous_commit%3Doff%20-cdefault_transaction_isolation%3Dserializable"
    ask = "SELECT current_setting('synchronous_commit'), current_setting('transaction_isolation')"
    with PostgresStorage(url) as storage:
        write = storage.ports.store._database.write
        assert anyio.run(write, lambda sql: sql.all(ask)) == [("on", "read committed")]


def test_waiting_writes_share_a_transaction(url):
    async def main(ports):
        attempts = [await started(ports, str(n), str(n)) for n in range(50)]
        await together(*(attempt.append() for attempt in attempts))

    with PostgresStorage(url) as storage:
        anyio.run(main, storage.ports)
    transactions = "SELECT count(*) FROM drover.entries WHERE position = 2 GROUP BY xmin::text"
    assert query(url, transactions) == [(50,)]


def test_nodes_that_admit_at_once_fill_a_quota_exactly(url):
    async def main(nodes):
        work = [Submission(f"r{n}", f"c{n}", "a", b"", None, f"t{n % 7}", "p") for n in range(90)]
        quotas = AdmissionQuotas(total=40)
        admit = [nodes[n % 3].ports.ledger.admit(each, quotas) for n, each in enumerate(work)]
        return await together(*admit)

    with PostgresStorage(url) as a, PostgresStorage(url) as b, PostgresStorage(url) as c:
        outcomes = anyio.run(main, [a, b, c])
        assert sum(isinstance(outcome, OverloadedError) for outcome in outcomes) == 50
        assert a.verify().problems == []


def test_nodes_that_race_in_few_conversations_keep_order_and_never_deadlock(cluster, url):
    runs, began = [f"r{n}" for n in range(120)], []

    async def submit(ledger, share):
        for n in share:
            await ledger.admit(Submission(runs[n], f"c{n % 8}", "a", b"", None, f"t{n % 3}", "p"))
            if n % 5 == 0:
                await ledger.request(runs[n], "abort")
            if n % 20 == 0:
                await nodes[0].ports.store.delete("unused")

    async def work(ports):
        while not is_submitted.is_set() or (await ports.ledger.backlog()).unsettled:
            await ports.ledger.recover()
            for given in await ports.ledger.claim_next(3, FOREVER):
                began.append((given.claim.conversation_id, given.snapshot.sequence))
                await Attempt(ports, given.claim, given.tail).append("success")

    async def main():
        async with anyio.create_task_group() as tasks:
            for node in nodes:
                tasks.start_soon(work, node.ports)
            await together(*(submit(nodes[n % 3].ports.ledger, range(n, 120, 9)) for n in range(9)))
            is_submitted.set()

    is_submitted = threading.Event()
    with PostgresStorage(url) as a, PostgresStorage(url) as b, PostgresStorage(url) as c:
        nodes = [a, b, c]
        anyio.run(main)
    statuses = dict(query(url, "SELECT status, count(*) FROM drover.runs GROUP BY 1"))
    assert statuses["success"] == len(began) == len(runs) - statuses.get("cancelled", 0)
    assert sorted(began, key=lambda each: each[0]) == sorted(set(began))
    assert query(url, "SELECT * FROM drover.loads") == []
    assert "deadlock" not in cluster.log.read_text()


def test_a_claim_reads_none_of_the_settled_runs_before_it(url):
    fill = """INSERT INTO drover.runs
        (run_id, conversation, agent_id, status, epoch, created_at, updated_at, attempts)
        SELECT n, 1, 'a', CASE WHEN n > 18000 THEN 'queued' ELSE 'success' END, 0, 0, 0, 1
        FROM generate_series(1, 20000) n"""
    read = """SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables
        WHERE relname = 'runs'"""

    async def rows_read(sql):
        [(before,)] = await sql.all(read)
        await sql.all(_BACKLOG)
        assert await Snapshots(sql, LeasedOwners()).where(_READY + sql.skip_locked, 1)
        return (await sql.all(read))[0][0] - before

    with PostgresStorage(url) as storage:
        anyio.run(started, storage.ports)
        query(url, f"{fill}; ANALYZE")
        assert anyio.run(storage.ports.store._database.write, rows_read) < 100


def test_recovery_fetches_only_the_runs_whose_leases_have_lapsed(url, monkeypatch):
    async def main(ledger):
        for n in range(20):
            await ledger.admit(Submission(f"r{n}", f"c{n}", "a", b"", None))
        await ledger.claim_next(20, FOREVER)
        query(url, "UPDATE drover.conversations SET lease_until = 1 WHERE conversation_id = 'c7'")
        monkeypatch.setattr(Snapshots, "_snapshot", noting)
        return await ledger.recover()

    def noting(self, row, build=Snapshots._snapshot):
        fetched.update(row)
        return build(self, row)

    fetched = set()
    with PostgresStorage(url) as storage:
        assert anyio.run(main, storage.ports.ledger) == 1
    assert fetched & {f"r{n}" for n in range(20)} == {"r7"}


def test_renewing_fresh_leases_writes_nothing(url):
    async def start(ports):
        return [(await started(ports, str(n), str(n))).claim for n in range(60)]

    ends = "SELECT lease_until FROM drover.conversations ORDER BY key"
    with PostgresStorage(url) as storage:
        claims, before = anyio.run(start, storage.ports), query(url, ends)
        assert anyio.run(storage.ports.ledger.renew, claims) == []
        assert query(url, ends) == before
        query(url, "UPDATE drover.conversations SET lease_until = lease_until - %s", FOREVER / 2)
        assert anyio.run(storage.ports.ledger.renew, claims) == []
        assert all(new > old for new, old in zip(query(url, ends), before, strict=True))


def test_a_hint_reaches_another_node(url):
    async def keep_hinting():
        while True:
            await sender.ports.wake.notify()
            await anyio.sleep(0.02)

    async def main():
        with promptly("a hint from afar"):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(keep_hinting)
                await hearer.ports.wake.wait(FOREVER)
                tasks.cancel_scope.cancel()

    with PostgresStorage(url) as sender, PostgresStorage(url) as hearer:
        hearer.list_runs()
        anyio.run(main)


def test_nothing_is_left_in_a_poolers_sessions(bounced_url):
    with PostgresStorage(bounced_url) as storage:
        for _ in range(10):
            run_agent(ECHO, "Hi.", storage=storage).result.wait().unwrap()
        left = """SELECT current_setting('search_path'), current_setting('lock_timeout'),
            (SELECT count(*) FROM pg_prepared_statements),
            (SELECT count(*) FROM pg_listening_channels())"""
        for _ in range(8):
            assert query(bounced_url, left) == [('"$user", public', "0", 0, 0)]


@pytest.mark.parametrize("ending", ["closed", "forgotten"])
def test_its_connections_end_with_it(ending, url):
    storage = PostgresStorage(url)
    run_agent(ECHO, "Hi.", storage=storage).result.wait().unwrap()
    if ending == "closed":
        storage.close()
    else:
        del storage
    deadline = time.monotonic() + 30
    while query(url, "SELECT FROM pg_stat_activity WHERE application_name = 'drover'"):
        assert time.monotonic() < deadline
        gc.collect()
        time.sleep(0.1)
