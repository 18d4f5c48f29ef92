"""A throwaway PostgreSQL and PgBouncer on loopback, for the tests and the other scripts."""

import contextlib
import itertools
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg

USER = "drover"

# Both servers refuse to run as root.
_AS_OWNER = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}


def program(name):
    """Its path. Debian keeps most of these off `PATH`. As root, a missing one is installed."""
    package = "pgbouncer" if name == "pgbouncer" else "postgresql"
    if not _find(name) and os.geteuid() == 0 and shutil.which("apt-get"):
        env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        subprocess.run(["apt-get", "update", "-qq"], check=True)
        subprocess.run(["apt-get", "install", "-y", "-qq", package], check=True, env=env)
    if path := _find(name):
        return path
    raise FileNotFoundError(f"There is no {name}. Install {package}, or put its folder on PATH.")


def _find(name):
    debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    return shutil.which(name, path=os.pathsep.join([*debian, "/usr/sbin", *os.get_exec_path()]))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def query(url, statement, *parameters):
    """Runs one statement on a connection of its own, and gives its rows."""
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, parameters or None)
        return cursor.fetchall() if cursor.description else []


class _Server:
    """A child process with a folder and a port. `with` starts it, and then removes all of it."""

    def __init__(self, password):
        self.password, self.port, self.process = password, free_port(), None
        self.folder = Path(tempfile.mkdtemp(prefix="drover-postgres-"))
        self.log = self.folder / "log"
        if _AS_OWNER:
            shutil.chown(self.folder, _AS_OWNER["user"])

    def url(self, database="postgres"):
        return f"postgresql://{USER}:{self.password}@127.0.0.1:{self.port}/{database}"

    def start(self):
        """Returns once it answers. Does nothing if it is running."""
        if self.process:
            return None
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command, stdout=log, stderr=log, cwd=self.folder, **_AS_OWNER
            )
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(psycopg.OperationalError):
                return query(self.url(), "SELECT 1")
            time.sleep(0.05)
        raise RuntimeError(f"{self.command[0]} did not start:\n{self.log.read_text()[-2000:]}")

    def stop(self, *, crash=False):
        """With `crash` there is no checkpoint, so the next start replays the write-ahead log."""
        if process := self.process:
            self.process = None
            process.send_signal(signal.SIGQUIT if crash else self.stop_signal)
            process.wait()

    def restart(self, *, crash=False):
        self.stop(crash=crash)
        self.start()

    def __enter__(self):
        try:
            self._prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop(crash=True)
        shutil.rmtree(self.folder)


class Cluster(_Server):
    """PostgreSQL with its default settings, but for those given. It asks for a password."""

    stop_signal = signal.SIGINT

    def __init__(self, **settings):
        super().__init__(secrets.token_hex(12))
        self._numbers = itertools.count()
        place = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": ""}
        flags = [f"--{name}={value}" for name, value in (place | settings).items()]
        self.command = [program("postgres"), "-D", "data", *flags]

    def _prepare(self):
        (self.folder / "password").write_text(self.password)
        access = ["--username", USER, "--pwfile", "password", "--auth", "scram-sha-256"]
        self._run("initdb", "data", "--no-sync", "--no-locale", "--encoding=UTF8", *access)

    def _run(self, name, *arguments):
        command = [program(name), *arguments]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **_AS_OWNER)

    def new_database(self, options=""):
        """Gives its URL. `options` are those of `CREATE DATABASE`."""
        name = f"db{next(self._numbers)}"
        query(self.url(), f"CREATE DATABASE {name} {options}")
        return self.url(name)


class Archiving(Cluster):
    """A cluster that keeps its write-ahead log, and a base backup, in its folder."""

    def __init__(self):
        super().__init__(archive_mode="on", archive_command="cp %p ..")

    def back_up(self):
        self._run("pg_basebackup", "-D", "base", "--checkpoint=fast", "--no-sync", "-d", self.url())


class Standby(Cluster):
    """An `Archiving` cluster's base backup, on another port. It is read-only until promoted."""

    signal_file = "standby.signal"

    def __init__(self, original, **settings):
        super().__init__(restore_command=f"cp {original.folder}/%f %p", **settings)
        self.password, self._base = original.password, original.folder / "base"

    def _prepare(self):
        (self._base.rename(self.folder / "data") / self.signal_file).touch()


class Recovered(Standby):
    """An `Archiving` cluster as it was at a moment after its base backup."""

    signal_file = "recovery.signal"

    def __init__(self, original, moment):
        super().__init__(
            original,
            recovery_target_time=moment,
            recovery_target_action="promote",
            hot_standby="off",  # So it answers only once it has been promoted.
        )


class Bouncer(_Server):
    """PgBouncer in transaction mode, before every database of a cluster."""

    stop_signal = signal.SIGTERM

    def __init__(self, cluster, **settings):
        super().__init__(cluster.password)
        self._cluster, self._settings = cluster, settings
        self.command = [program("pgbouncer"), "pgbouncer.ini"]

    def _prepare(self):
        settings = {
            "listen_addr": "127.0.0.1",
            "listen_port": self.port,
            "unix_socket_dir": "",
            "auth_type": "scram-sha-256",
            "auth_file": "users",
            "pool_mode": "transaction",
            "default_pool_size": 4,
            "server_round_robin": 1,  # So that reliance on a session's state shows at once.
            "server_login_retry": 1,
        } | self._settings
        (self.folder / "users").write_text(f'"{USER}" "{self.password}"\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self._cluster.port}\n[pgbouncer]\n"
            + "".join(f"{name} = {value}\n" for name, value in settings.items())
        )

    def before(self, url):
        """The URL that reaches the same database through this."""
        return self.url(url.rpartition("/")[2])
