"""The SQLite files under other processes, full disks and damage."""

import asyncio
import fcntl
import math
import sqlite3
import threading
from contextlib import closing, contextmanager

import anyio
import pytest

from actors.reducers.errors import ActorsError, UnavailableError, UsageError
from actors.reducers.records import Record
from actors.substrate.sqlite import durable
from actors.substrate.sqlite.log import open_log
from actors.substrate.sqlite.tables import open_tables

PRELUDE = """
    import asyncio, itertools, resource, sys
    from pathlib import Path
    from actors.ports.log import ConflictError
    from actors.reducers.errors import UnavailableError
    from actors.reducers.records import Record
    from actors.substrate.sqlite.log import open_log
    from actors.substrate.sqlite.tables import open_tables
    store = Path(sys.argv[1])
    def one(stream, version): return [Record(stream, version, 0, "T", b"x" * 3000, b"")]
"""


def one(stream, version=1):
    return [Record(stream, version, 0, "T", b"{}", b"")]


@contextmanager
def foreign_transaction(store):
    with closing(sqlite3.connect(store / "log.db", isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def foreign_turn(store):
    with open(store / "log.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


async def test_the_store_is_private_and_lasts(store):
    store.mkdir(0o755)
    async with open_log(store) as log:
        await log.append(one("a"))
    async with open_log(store) as log:
        assert await log.end() == 1
    assert store.stat().st_mode & 0o777 == 0o700


async def test_appends_that_arrive_together_share_one_synced_commit(store):
    def settings(db):
        db.set_trace_callback(statements.append)
        names = ("journal_mode", "synchronous", "fullfsync")
        return [db.execute(f"PRAGMA {name}").fetchone()[0] for name in names]

    statements = []
    async with open_log(store) as log:
        assert await log._writer.read(settings) == ["wal", 2, 1]
        await asyncio.gather(*(log.append(one(str(n))) for n in range(200)))
    assert statements.count("COMMIT") == 1


@pytest.mark.parametrize("foreign", [foreign_transaction, foreign_turn])
@pytest.mark.parametrize("seconds", [0.3, pytest.param(6, marks=pytest.mark.slow)])
async def test_f28_writers_wait_for_a_foreign_lock_and_readers_do_not(store, foreign, seconds):
    async with open_log(store) as log:
        await log.append(one("first"))
        with foreign(store):
            appends = [asyncio.create_task(log.append(one(str(n)))) for n in range(16)]
            assert (await asyncio.wait(appends, timeout=seconds))[0] == set()
            async with open_log(store) as newcomer:
                assert await log.end() == await newcomer.end() == 1
        await asyncio.gather(*appends)
        assert await log.end() == 17


@pytest.fixture
async def quick(store, monkeypatch):
    """A log whose disk has been quick, and a way to append that says whether the loop did it."""
    monkeypatch.setattr(durable, "_QUICK_S", math.inf)
    threads, names = [], map(str, range(1000))

    async def on_the_loop(count=1):
        await asyncio.gather(*(log.append(one(next(names))) for _ in range(count)))
        return threads[-1] is threading.current_thread()

    def note_thread(statement):
        threads.append(threading.current_thread())

    async with open_log(store) as log:
        await log._writer.read(lambda db: db.set_trace_callback(note_thread))
        assert not await on_the_loop()
        while not await on_the_loop():
            pass
        yield on_the_loop


async def test_only_a_lone_append_to_a_quick_disk_is_made_on_the_loop(quick, monkeypatch):
    assert not await quick(2)
    monkeypatch.setattr(durable, "_QUICK_S", 0)
    await quick()
    assert not any([await quick() for _ in range(20)])


@pytest.mark.parametrize("foreign", [foreign_transaction, foreign_turn])
async def test_a_lone_append_waits_for_a_foreign_lock_off_the_loop(store, quick, foreign):
    with foreign(store):
        append = asyncio.create_task(quick())
        assert (await asyncio.wait([append], timeout=0.3))[0] == set()
    assert not await append


async def test_closing_does_not_wait_for_a_foreign_lock(store):
    async with open_log(store):
        pass
    with foreign_turn(store), anyio.CancelScope() as scope:
        async with open_log(store) as log:
            append = asyncio.create_task(log.append(one("a")))
            await asyncio.sleep(0)
            scope.cancel()
    with pytest.raises(UnavailableError, match="locked"):
        await append


def test_f29_a_full_disk_is_a_plain_error_and_then_the_log_works_again(python, store):
    program = """
    async def main():
        async with open_log(store) as log:
            resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, resource.RLIM_INFINITY))
            try:
                for version in itertools.count(1):
                    await log.append(one("a", version))
            except UnavailableError as error:
                print(error)
            assert await log.end() == version - 1 > 0
            resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
            await log.append(one("a", version))
            assert [r.position for r in await log.read("a")] == list(range(1, version + 1))
    asyncio.run(main())
    """
    process = python(PRELUDE + program, store)
    message = process.stdout.read()
    assert "log.db" in message and "disk has space" in message
    assert process.wait() == 0


@pytest.mark.slow
async def test_f30_processes_that_create_and_write_a_store_at_once_lose_nothing(python, store):
    program = """
    async def main():
        async with open_log(store) as log, open_tables(store) as tables:
            won = 0
            for version in range(1, 101):
                await log.append(one(sys.argv[2], version))
                try:
                    await log.append(one("raced", version))
                    won += 1
                except ConflictError:
                    pass
                await tables.put("t", {str(version): b""}, after=version - 1, to=version)
            print(won)
    print(flush=True)
    input()
    asyncio.run(main())
    """
    writers = [python(PRELUDE + program, store, name) for name in "abcd"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        print(file=writer.stdin, flush=True)
    async with open_log(store) as log, open_tables(store) as tables:
        seen = []
        while len(seen) < 500 and not any(writer.poll() for writer in writers):
            seen += (await log.follow(len(seen))).records
        assert sum(int(writer.stdout.read()) for writer in writers) == 100
        assert [record.position for record in seen] == list(range(1, 501))
        assert len(await tables.newest("t")) == 100


async def test_what_was_acknowledged_survives_a_kill(python, store):
    program = """
    async def main():
        async with open_log(store) as log:
            for version in itertools.count(1):
                await log.append(one("a", version))
                print(version, flush=True)
    asyncio.run(main())
    """
    writer = python(PRELUDE + program, store)
    while int(writer.stdout.readline()) < 50:
        pass
    writer.kill()
    acknowledged = 50 + writer.stdout.read().count("\n")
    async with open_log(store) as log:
        assert await log.end() in (acknowledged, acknowledged + 1)
        await log.append(one("b"))


async def test_a_newer_format_is_refused_by_name(store):
    store.mkdir()
    with closing(sqlite3.connect(store / "log.db")) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(UsageError, match=r"store format 2.*reads format 1"):
        async with open_log(store):
            pass


def damage(path, keep):
    data = path.read_bytes()
    path.write_bytes(data[:keep] + b"?" * (len(data) - keep))


@pytest.mark.parametrize("keep", [0, 4096])
async def test_a_damaged_log_is_reported_and_left_alone(store, keep):
    async with open_log(store) as log:
        await log.append(one("a"))
    damage(store / "log.db", keep)
    before = (store / "log.db").read_bytes()
    for use in (lambda log: log.read("a"), lambda log: log.append(one("b"))):
        with pytest.raises(ActorsError, match=r"log\.db is damaged"):
            async with open_log(store) as log:
                await use(log)
    assert (store / "log.db").read_bytes() == before


@pytest.mark.parametrize("blocked", ["file/store", "store"])
async def test_a_store_that_cannot_be_made_is_a_plain_error(tmp_path, blocked):
    (tmp_path / "file").touch()
    (tmp_path / "store/log.db").mkdir(parents=True)
    with pytest.raises(UnavailableError, match="Cannot use"):
        async with open_log(tmp_path / blocked):
            pass


async def test_unused_tables_create_nothing(store):
    async with open_tables(store):
        assert not store.exists()


@pytest.mark.parametrize("keep", [0, 4096])
async def test_damaged_tables_start_again(store, keep):
    async with open_tables(store) as tables:
        await tables.put("t", {"a": b"1"}, after=0, to=5)
    damage(store / "tables-2.db", keep)
    async with open_tables(store) as tables:
        assert not await tables.put("t", {"b": b"2"}, after=5, to=6)
        assert await tables.put("t", {"c": b"3"}, after=0, to=6)
        assert await tables.newest("t") == [b"3"]


async def test_tables_go_on_in_memory_when_their_file_cannot_grow(store):
    async with open_tables(store) as tables:
        await tables.put("t", {"a": b"1"}, after=0, to=5)
        await tables._call(lambda db: db.execute("PRAGMA max_page_count = 1").fetchall())
        assert await tables.put("t", {"b": bytes(100_000)}, after=5, to=6)
        assert await tables.newest("t") == [bytes(100_000), b"1"]
    async with open_tables(store) as tables:
        assert (await tables.position("t"), await tables.newest("t")) == (5, [b"1"])


async def test_tables_that_another_process_replaced_are_reopened(store):
    async with open_tables(store) as old, open_tables(store) as new:
        await old.put("t", {"a": b"1"}, after=0, to=5)
        for path in store.glob("tables-2.db*"):
            path.unlink()
        await new.put("t", {"b": b"2"}, after=0, to=7)
        assert await old.position("t") == 7
        assert await old.newest("t") == [b"2"]
