"""A PostgreSQL server of the tests' own, on a free loopback port."""

import atexit
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import asynccontextmanager
from functools import cache
from hashlib import sha256
from pathlib import Path

from actors.substrate.engines.presence import open_presence
from actors.substrate.postgres.address import address_of
from actors.substrate.postgres.database import open_database
from actors.substrate.postgres.presence import Fleet
from tests.servers import Port, Tethered
from tests.support import missing, wait_for

PASSWORD = "pass-0f-the-tests"
_RULES = "host all guarded 127.0.0.1/32 scram-sha-256\nhost all all 127.0.0.1/32 trust\n"


def programs():
    """The folder of the server's programs, or None."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=""
    )
    return Path(found).resolve().parent if found else None


class Server:
    """The role `guarded` needs PASSWORD, and `actors` needs none."""

    def __init__(self, *settings):
        self._programs = programs() or missing("PostgreSQL is not installed")
        self._user = {"user": "nobody"} if os.geteuid() == 0 else {}  # it refuses to run as root
        anyones = "/tmp" if self._user else None  # $TMPDIR may be closed to that user
        self._folder = Path(tempfile.mkdtemp(prefix="actors-postgres-", dir=anyones))
        self._settings = [word for setting in settings for word in ("-c", setting)]
        self.process = None
        if self._user:
            shutil.chown(self._folder, **self._user)
        self._reserved = Port()
        self.port = self._reserved.number
        self.url = f"postgresql://actors@127.0.0.1:{self.port}/postgres"
        options = ["-U", "actors", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        initdb = self._spawn("initdb", *options)
        initdb.wait()
        initdb.end()
        assert initdb.returncode == 0, self._said()
        (self._folder / "data/pg_hba.conf").write_text(_RULES)

    def __enter__(self):
        self.start()
        self.sql(f"CREATE ROLE guarded LOGIN PASSWORD '{PASSWORD}'")
        self.sql("GRANT CREATE ON DATABASE postgres TO guarded")
        return self

    def __exit__(self, *error):
        self.crash()
        self._reserved.close()
        shutil.rmtree(self._folder)

    def start(self):
        where = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]

        def ready():
            if self.process and self.process.poll() is not None:  # old backends may linger
                self.crash()
            self.process = self.process or self._spawn("postgres", *where, *self._settings)
            return subprocess.run([self._programs / "pg_isready", "-q", *where[:4]]).returncode == 0

        wait_for(ready, 60)

    def crash(self):
        """Stop at once, with no checkpoint."""
        if self.process:
            self.process.end()
        self.process = None

    def sql(self, query, namespace=None):
        """What psql prints."""
        path = ["-c", f'SET search_path = "actors_{namespace}"'] if namespace else []
        command = [self._programs / "psql", "-XqAt", self.url, *path, "-c", query]
        return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout.strip()

    def backup(self, namespace):
        """A function that puts the namespace back as it is now, and hangs up on nobody."""
        options = ["--clean", "--schema", f"actors_{namespace}", self.url]
        dump = subprocess.check_output([self._programs / "pg_dump", *options])
        restore = [self._programs / "psql", "-Xq1", "-v", "ON_ERROR_STOP=1", "-f-", self.url]

        def restored():  # it may lose a deadlock with a reader
            return subprocess.run(restore, input=dump, stdout=subprocess.DEVNULL).returncode == 0

        return lambda: wait_for(restored)

    def _spawn(self, program, *args):
        with (self._folder / "output").open("a") as output:
            command = [self._programs / program, "-D", self._folder / "data", *args]
            options = {"stdout": output, "stderr": output, "cwd": "/"} | self._user
            return Tethered(command, signal.SIGQUIT, **options)

    def _said(self):
        return (self._folder / "output").read_text()


@cache
def shared_server():
    """One for this process. Tests keep apart by namespaces, and never stop it."""
    server = Server("fsync=off").__enter__()
    atexit.register(server.__exit__)
    return server


def namespace_of(folder):
    return sha256(os.fsencode(folder)).hexdigest()[:16]


def database_for(folder):
    """A context that opens the namespace which stands for a test's folder."""
    return open_database(address_of(shared_server().url), namespace_of(folder))


@asynccontextmanager
async def engine_at(store, database, ttl_ms=600_000):
    """The presence of an engine with no steps, on the host whose folder is `store`."""

    @asynccontextmanager
    async def locally():
        with open_presence(store) as presence:
            yield presence, None

    store.mkdir(exist_ok=True)
    fleet = Fleet(database, store)
    async with fleet.join(locally, ttl_ms) as (presence, _):
        presence.fleet = fleet
        yield presence


async def settle(*engines):
    """Wait until each has heard what any of them has sent."""
    databases = [presence.fleet.database for presence in engines]
    for database in databases:
        if database._sender:
            await database._sender
    for database in databases:
        await database.look()


def on_postgres(port):
    """Like `open_log`, for any port that is made from a database."""

    @asynccontextmanager
    async def connect(folder):
        async with database_for(folder) as database:
            yield port(database)

    return connect
