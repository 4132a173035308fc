"""What commands leave unloaded. Each of these would cost every start, and an idle engine memory."""

import re
from pathlib import Path

import pytest

LIBRARIES = (
    "asyncpg httpx jsonschema junitparser mcp networkx opentelemetry prompt_toolkit rich starlette "
    "structlog temporalio uvicorn wasmtime yaml"
)
OURS = (
    "cli.control cli.http substrate.agents substrate.git.remote substrate.github "
    "substrate.postgres substrate.temporal"
)
ONLY_FOR_ENGINES = "engine orders.host runs.actor substrate.steps.executor"


def loaded(project, *args):
    env = project._env() | {"PYTHONVERBOSE": "1"}
    return set(re.findall(r"^import '([\w.]+)'", project.actors(*args, env=env).stderr, re.M))


@pytest.mark.slow
def test_looking_at_a_backlog_that_was_read_before_loads_nothing_heavy(project):
    project.write("actors.toml", 'process.implementation.run = "true"')
    for number in range(60):  # enough to be worth a memo
        project.order(f"T-{number}", status="done")
    project.commit()
    assert "yaml" in loaded(project, "status")

    ours = {f"actors.{name}" for name in f"{OURS} {ONLY_FOR_ENGINES}".split()}
    heavy = {*LIBRARIES.split(), "anyio._backends._asyncio"} | ours
    for command in (["status"], ["show", "T-1"], ["ls"]):
        modules = loaded(project, *command)
        assert "actors.orders.corpus" in modules and not modules & heavy
        assert ("actors.reducers.runs.machine" in modules) == (command[0] == "show")


def test_replaying_a_file_loads_no_store(folder):
    journal = Path(__file__).parents[1] / "replay/format-1.jsonl"
    modules = loaded(folder, "replay", str(journal), "--verify")
    assert "actors.reducers.runs.machine" in modules
    assert not modules & {"actors.root", "pygit2", "sqlite3"}
