"""WASI modules get what they were granted, and nothing else."""

import pytest

from actors.reducers.graph.format import Wasm
from actors.reducers.runs.job import Finished
from actors.substrate.protocol import programs

pytest.importorskip("wasmtime")

# The module exits with the value of its body.
MODULE = """(module
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (import "wasi_snapshot_preview1" "environ_sizes_get" (func $env (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "poll_oneoff" (func $poll (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "path_open"
    (func $open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
  (memory (export "memory") 1)
  (data (i32.const 512) "{path}")
  (func (export "_start") (call $exit {body})))
"""


def start(rig, body, path="", timeout=None, **keys):
    name = f"{len(list(rig.folder.iterdir()))}.wat"
    rig.write(name, MODULE.format(body=body, path=path))
    return rig.start(Wasm(name, **keys), timeout=timeout)


async def opens(rig, path, *, write, **keys):
    flags, rights = (1, 64) if write else (0, 2)
    body = (
        f"(call $open (i32.const 3) (i32.const 1) (i32.const 512) (i32.const {len(path)}) "
        f"(i32.const {flags}) (i64.const {rights}) (i64.const 0) (i32.const 0) (i32.const 0))"
    )
    attempt = start(rig, body, path, **keys)
    result = await attempt
    assert attempt.log == ""
    return result.exit_code == 0


@pytest.mark.slow
async def test_files_are_reached_only_as_granted(rig):
    rig.write("data/in", "")
    rig.write("private", "")
    assert not await opens(rig, "private", write=False)
    assert await opens(rig, "in", write=False, folders={"data": "read"})
    assert not await opens(rig, "new", write=True, folders={"data": "read"})
    assert not await opens(rig, "../private", write=False, folders={"data": "write"})
    assert await opens(rig, "new", write=True, folders={"out": "write"})
    assert (rig.folder / "out/new").exists()
    (rig.folder / "link").symlink_to(rig.folder.parent)
    attempt = start(rig, "(i32.const 0)", folders={"link": "read"})
    assert (await attempt).exit_code == 1 and "leaves the workspace" in attempt.log


async def test_only_granted_variables_are_set(rig):
    count = "(drop (call $env (i32.const 0) (i32.const 4))) (i32.load (i32.const 0))"
    assert (await start(rig, count)).exit_code == 0
    assert (await start(rig, count, env={"A": "1", "PYTHONHOME": "/absent"})).exit_code == 2


@pytest.mark.slow
async def test_memory_is_limited(rig):
    refused = "(i32.lt_s (memory.grow (i32.const 32)) (i32.const 0))"  # 2 MiB more
    assert (await start(rig, refused, memory_mb=2)).exit_code == 1
    assert (await start(rig, refused, memory_mb=3)).exit_code == 0


@pytest.mark.slow
async def test_time_is_limited_by_default_whether_it_spins_or_sleeps(rig, monkeypatch):
    monkeypatch.setattr(programs, "_WASM_TIMEOUT", "1s")
    spins = start(rig, "(loop $again (br $again)) (i32.const 0)")
    sleeps = start(
        rig,
        "(i32.store (i32.const 16) (i32.const 1))"
        "(i64.store (i32.const 24) (i64.const 600000000000))"
        "(call $poll (i32.const 0) (i32.const 64) (i32.const 1) (i32.const 128))",
    )
    assert (await spins).cause == (await sleeps).cause == "timeout"


@pytest.mark.slow
async def test_a_trap_or_a_bad_module_is_explained_without_a_traceback(rig):
    rig.write("empty.wat", "(module)")
    attempts = {
        "unreachable": start(rig, "(unreachable)"),
        "No such file": rig.start(Wasm("absent.wasm")),
        "exports no `_start`": rig.start(Wasm("empty.wat")),
    }
    for cause, attempt in attempts.items():
        assert await attempt != Finished()
        assert cause in attempt.log and "Traceback" not in attempt.log


async def test_a_missing_extra_is_named(rig, monkeypatch):
    monkeypatch.setattr(programs, "find_spec", lambda name: None)
    assert "pip install '.[wasm]'" in (await rig.start(Wasm("step.wasm"))).message
