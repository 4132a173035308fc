"""What a shell step is given, and what its ending and output become."""

import asyncio
import errno
import json
import os
import sys
import tracemalloc

import pytest

from actors.reducers.graph.format import Binding, Builtin, Shell
from actors.reducers.runs.job import Brief, Failed, Failure, Finished
from actors.substrate.steps import shell
from tests.substrate.steps import open_steps

NASTY = 'it\'s $(touch x); `touch x` "y" é\n*'
ORDER = Brief("T-1", NASTY, "docs", "work/T-1.md", "Body", labels=("a", "b"))


@pytest.fixture
async def steps(store):
    async with open_steps(store, log_limit_mb=1) as steps:
        yield steps


async def printed(steps, command, env=None, **job):
    result = await steps.run(Shell(command, env=env or {}, stdout="out"), **job)
    assert isinstance(result, Finished), result
    return result.writes["out"]


async def test_builtins_start_no_process(steps):
    assert await steps.run(Builtin("noop")) == await steps.run(None) == Finished()
    assert (await steps.run(Builtin("fail"))).cause == "error"
    assert os.listdir(steps.presence.folder) == ["bell"]


async def test_a_step_is_told_who_it_is(steps, store):
    names = ("ORDER", "RUN", "STEP", "ATTEMPT", "FENCE", "STORE")
    command = "pwd -P; cat; echo " + ",".join(f"$ACTORS_{name}" for name in names)
    assert await printed(steps, command, {"ACTORS_RUN": "no"}, order=ORDER, attempt=2, fence=7) == (
        f"{steps.folder.resolve()}\nT-1,R-1,a#1,2,7,{store}"
    )


async def test_the_input_file_has_the_order_state_and_failure(steps):
    await steps.run("seq 30; exit 4", step="test#1")
    job = {"order": ORDER, "state": {"n": [1]}, "failure": Failure("test#1", 1, 4)}
    given = json.loads(await printed(steps, 'cat "$ACTORS_INPUT"', **job))
    assert (given["order"]["title"], given["state"]) == (NASTY, {"n": [1]})
    tail = "\n".join(map(str, range(11, 31)))
    assert given["failure"] == {"step": "test#1", "exit_code": 4, "log_tail": tail}
    assert json.loads(await printed(steps, 'cat "$ACTORS_INPUT"')) == {"order": None, "state": {}}


async def test_a_quiet_step_leaves_no_files(steps, store):
    assert await steps.run('echo {} > "$ACTORS_RESULT"') == Finished(exit_code=0)
    assert [*steps.folder.iterdir(), *store.rglob("*.json"), *store.glob("logs")] == []


@pytest.mark.parametrize(
    "source, value",
    [
        ("order.title", NASTY),
        ("state.text", NASTY),
        ("order.labels", '["a","b"]'),
        ("state.none", "null"),
        ("failure.log_tail", ""),
    ],
)
async def test_f11_bound_values_arrive_as_data(steps, source, value):
    job = {"order": ORDER, "state": {"text": NASTY, "none": None}}
    assert await printed(steps, 'printf %s "$V"', {"V": Binding(source)}, **job) == value
    assert not (steps.folder / "x").exists()


@pytest.mark.parametrize(
    "state, words",
    [({"text": "a\0b"}, "NUL"), ({"text": "x" * 200_000}, "120 KiB"), ({"txt": 1}, "'state.txt'?")],
    ids=["nul", "long", "unknown"],
)
async def test_a_value_that_cannot_be_bound_is_refused(steps, state, words):
    result = await steps.run(Shell("touch ran", env={"V": Binding("state.text")}), state=state)
    assert "env.V" in result.message and words in result.message
    assert not (steps.folder / "ran").exists()


@pytest.mark.parametrize(
    "command, codes, result",
    [
        ("exit 1", {"1": "fail"}, Finished("fail", exit_code=1)),
        ("# nothing", {"1": "fail"}, Finished("ok", exit_code=0)),
        ("true", {"0": "failed"}, Failed("exit", "`true` exited with code 0", 0)),
        ("true\nexit 2", {"1": "fail"}, Failed("exit", "`true exit 2` exited with code 2", 2)),
        ("kill -9 $$", {}, Failed("exit", "`kill -9 $$` was killed by SIGKILL", 137)),
        ("kill 0", {}, Failed("exit", "`kill 0` was killed by SIGTERM", 143)),
    ],
)
async def test_exit_codes_become_outcomes(steps, command, codes, result):
    assert await steps.run(Shell(command, exit=codes)) == result


async def test_the_result_file_gives_the_outcome_and_writes(steps):
    write = 'printf "\\357\\273\\277%s\\r\\n" "$R" > "$ACTORS_RESULT"; echo hi'
    env = {"R": '{"outcome": "b", "writes": {"n": 1}}'}
    result = await steps.run(Shell(write, env=env, stdout="out"))
    assert result == Finished("b", {"n": 1, "out": "hi"}, 0)
    assert (await steps.run(Shell(f"{write}; exit 1", env=env))).cause == "exit"
    assert (await steps.run(Shell(write, env={"R": '{"outcome": "failed"}'}))).cause == "exit"


@pytest.mark.parametrize(
    "write, words",
    [
        ("echo nope >", "malformed"),
        (": >", "truncated"),
        ("""echo '{"outcom": "a"}' >""", "unknown field `outcom`"),
        ("""echo '{"writes": 1}' >""", "$.writes"),
        ("""printf '{"outcome": "\\377"}' >""", "bad result"),
        ("head -c 2000000 /dev/zero >", "more than 1 MiB"),
        ("mkfifo", "bad result"),
        ("mkdir", "unreadable"),
    ],
)
async def test_a_bad_result_file_fails_the_step(steps, write, words):
    result = await steps.run(f'{write} "$ACTORS_RESULT"')
    assert result.cause == "error" and words in result.message


async def test_stdout_is_captured_without_stderr_and_both_are_logged(steps):
    assert await printed(steps, r"printf ' a\n\nb\n\n'; printf '!' >&2") == " a\n\nb"
    assert sorted(steps.log()) == sorted(b" a\n\nb\n\n!")


async def test_captured_stdout_has_a_limit(steps):
    assert len(await printed(steps, f"yes ab | head -c {2**20}")) == 2**20
    result = await steps.run(Shell(f"yes | head -c {2**20 + 1}", stdout="out"))
    assert "more than 1 MiB for stdout = 'out'" in result.message


async def test_a_step_that_cannot_start_says_why(steps):
    assert "/gone can't be entered" in (await steps.run("true", folder="/gone")).message
    assert "too long" in (await steps.run(": " + "x" * 3_000_000)).message
    assert (await steps.run("echo \0")).cause == "error"
    assert await steps.run("true") == Finished(exit_code=0)


async def test_f29_a_step_waits_for_room_for_its_input(steps, monkeypatch):
    write, faults = shell._write, [OSError(errno.ENOSPC, "full")]

    def write_when_freed(*args):
        if faults:
            raise faults.pop()
        write(*args)

    monkeypatch.setattr(shell, "_write", write_when_freed)
    assert "state" in await printed(steps, 'cat "$ACTORS_INPUT"')


@pytest.mark.parametrize("size", [65_537, 2**20])
async def test_f8_output_up_to_the_limit_is_kept_whole(steps, size):
    assert await steps.run(f"yes abcdef | head -c {size}") == Finished(exit_code=0)
    assert steps.log() == (b"abcdef\n" * size)[:size]


@pytest.mark.parametrize("size", [20_000_000, pytest.param(2**29, marks=pytest.mark.slow)])
async def test_f8_a_flood_keeps_its_head_and_end_in_flat_memory(steps, size):
    flood = f"head -c {size} /dev/zero"
    tracemalloc.start()
    result = await steps.run(f"echo first; {flood}; {flood} >&2; echo last")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result == Finished(exit_code=0)
    assert peak < 2**21
    cut = f"\n[actors: {2 * size + 11 - 2**20:,} bytes of output cut here]\n".encode()
    assert steps.log().replace(b"\0", b"") == b"first\n" + cut + b"last\n"
    assert len(steps.log()) == 2**20 + len(cut)


async def test_f8_an_attempt_that_runs_again_stays_within_the_limit(steps):
    for n in range(3):
        await steps.run(f"head -c 2000000 /dev/zero; echo end {n}")
    assert len(steps.log()) < 2**20 + 100 and steps.log().endswith(b"end 2\n")


async def test_f9_any_bytes_may_be_printed(steps):
    command = r"printf '\377\376\000\303'; until [ -e go ]; do sleep 0.01; done; printf '\251'"
    result, _ = steps.start(Shell(command, stdout="out"))
    while not await steps.outputs.read("R-1", "a#1", 1):
        await asyncio.sleep(0.005)
    (steps.folder / "go").touch()
    assert (await result).writes["out"] == "\ufffd\ufffd\0é"
    assert await steps.outputs.tail("R-1", "a#1", 1) == "\ufffd\ufffd\0é"
    assert steps.log() == b"\xff\xfe\0\xc3\xa9"


async def test_a_log_that_cannot_be_written_fails_no_step(steps, store):
    (store / "logs").touch()
    assert await printed(steps, "echo hi") == "hi"


async def test_step_ids_stay_apart_and_inside_the_runs_folder(steps):
    paths = [steps.outputs.path("..", step, 1) for step in ("a#1", "A#1", "../a#1", "é" * 300)]
    assert len({path.name.lower() for path in paths}) == 4
    assert {path.resolve().parent.parent.name for path in paths} == {"logs"}


async def test_a_hooks_git_variables_and_an_outer_steps_are_not_inherited(store, monkeypatch):
    for name in ("GIT_DIR", "GIT_INDEX_FILE", "ACTORS_ORDER", "ACTORS_OLD", "GIT_AUTHOR_NAME"):
        monkeypatch.setenv(name, name)
    command = "echo $GIT_DIR$GIT_INDEX_FILE$ACTORS_ORDER$ACTORS_OLD$GIT_AUTHOR_NAME"
    async with open_steps(store) as steps:
        assert await printed(steps, command) == "GIT_AUTHOR_NAME"


@pytest.mark.parametrize(
    "place, editable, kept",
    [("checkout/.venv", "", False), ("envs/own", "checkout", False), ("envs/x", "checkout2", True)],
)
async def test_a_worktree_step_leaves_the_checkouts_virtualenv(
    store, tmp_path, monkeypatch, place, editable, kept
):
    venv = tmp_path / place
    record = venv / "lib/python3.11/site-packages/p-1.dist-info/direct_url.json"
    record.parent.mkdir(parents=True)
    url = (tmp_path / editable).resolve().as_uri()
    record.write_text(json.dumps({"url": url, "dir_info": {"editable": True}}))
    (venv / "pyvenv.cfg").touch()
    monkeypatch.setenv("VIRTUAL_ENV", str(venv))
    monkeypatch.setenv("PATH", f"{venv}/bin:/usr/bin:/bin")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}/checkout/src:src:/opt/lib")
    command = 'echo "$VIRTUAL_ENV|$PATH|$PYTHONPATH"'
    active = f"{venv}|{venv}/bin:/usr/bin:/bin"
    async with open_steps(store) as steps:
        assert await printed(steps, command) == f"{active}|{os.environ['PYTHONPATH']}"
        assert await printed(steps, command, in_worktree=True) == (
            f"{active if kept else '|/usr/bin:/bin'}|src:/opt/lib"
        )


async def test_a_step_inherits_no_descriptor_of_the_engines(steps):
    program = "import os; print([n for n in range(3, 999) if os.path.exists(f'/dev/fd/{n}')])"
    env = {"PYTHON": sys.executable, "PROGRAM": program}
    assert await printed(steps, '"$PYTHON" -S -c "$PROGRAM"', env) == "[]"
