import os
import re
import subprocess

import pytest

from actors.reducers.config import OrdersConfig
from actors.reducers.errors import InvalidError
from actors.sdlc.recipes import RECIPES
from actors.substrate.authored.definitions import FileDefinitions
from actors.substrate.onboarding.starter import starter_config
from actors.substrate.onboarding.toolchain import Toolchain


def toolchain(project):
    return Toolchain(project.root, lambda it: bool(project.git("check-ignore", it, check=False)))


def start(project, **orders):
    text = starter_config(OrdersConfig(**orders), toolchain(project), None, {})
    project.write("actors.toml", text.encode())
    return FileDefinitions(project.root, project.root, RECIPES)


def test_no_existing_order_has_a_process_to_run(project):
    orders = {"dir": 'my "tâches" 🙂', "branch": "dev/#1"}
    config = start(project, **orders).config()
    assert config.orders == OrdersConfig(**orders)
    assert list(config.processes) == ["shell"]


def test_the_shell_process_runs_the_body_and_stops_at_a_failure(project):
    [step] = start(project).process("shell").process.document.graphs["main"].nodes
    assert step.impl.env["SCRIPT"].source == "order.body"
    env = os.environ | {"SCRIPT": "echo hello\nfalse\necho more"}
    done = subprocess.run(step.impl.run, shell=True, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "hello\n")


@pytest.mark.parametrize(
    ("files", "setup"),
    [
        ([], None),
        (["package.json", "package-lock.json"], "npm ci"),
        (["package.json", "pnpm-lock.yaml"], "pnpm install --frozen-lockfile"),
        (["package-lock.json", "uv.lock", "requirements.txt"], "npm ci && uv sync --frozen"),
        (["requirements.txt"], None),  # .venv is not ignored, so it would be committed
    ],
)
def test_setup_follows_the_lock_files(project, files, setup):
    project.write(".gitignore", "node_modules/\n")
    for name in files:
        project.write(name, "")
    assert start(project).process("shell").process.setup == setup


def test_only_ignored_files_that_exist_are_copied(project):
    project.write(".gitignore", ".env\n.env.local\n")
    project.write(".env", "")
    project.write(".env.test", "")
    assert start(project).process("shell").process.copy == (".env",)


def test_the_implementation_process_works_once_it_is_filled_in(project):
    project.write("uv.lock", "")
    definitions = start(project)
    head, header, tail = (project.root / "actors.toml").read_text().partition("# [process.impl")
    text = head + re.sub(r"(?m)^# ", "", header + tail)
    project.write("actors.toml", text)
    with pytest.raises(InvalidError, match="Nothing would check"):
        definitions.config()
    project.write("actors.toml", text.replace("checks = []", 'checks = ["./test"]'))
    assert definitions.process("implementation").process.setup == "uv sync --frozen"


NPM = {"package.json": '{"scripts": {"test": "jest"}}'}
VITEST = {"package.json": '{"scripts": {"test": "vitest run"}}'}
REPORTERS = "--reporter=default --reporter=junit --outputFile.junit=junit-report.xml"
PYTEST = "-m pytest --continue-on-collection-errors --junitxml=junit-report.xml"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "checks"),
    [
        (NPM, ["npm test"]),
        (VITEST, [f"npm test -- {REPORTERS}"]),
        (VITEST | {"yarn.lock": ""}, [f"yarn test {REPORTERS}"]),
        (NPM | {"bun.lock": ""}, ["bun run test"]),
        (NPM | {"go.mod": ""}, ["npm test", "go test ./..."]),
        (NPM | {"Makefile": "all:\ntest: all\n"}, ["make test"]),
        ({"Makefile": "test := 1\n", "Cargo.toml": ""}, ["cargo test"]),
        ({"package.json": '{"scripts": {"test": "echo Error: no test specified"}}'}, []),
        ({"package.json": "[1"}, []),
        ({"package.json": '{"scripts": []}'}, []),
        ({"tests/test_a.py": ""}, [f"python3 -B {PYTEST}"]),
        (
            {"pytest.ini": "", "uv.lock": "", ".gitignore": "__pycache__/"},
            [f"uv run --frozen python {PYTEST}"],
        ),
        (
            {"pytest.ini": "", "requirements.txt": "pytest", ".gitignore": ".venv\n*.pyc"},
            [f".venv/bin/python {PYTEST}"],
        ),
    ],
)
def test_the_checks_follow_the_files(project, files, checks):
    for name, text in files.items():
        project.write(name, text)
    assert toolchain(project).checks == checks
