"""How a checkout is installed and tested, judging by its files. Nothing is run."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class _Tool(NamedTuple):
    setup: str
    run: str  # what goes before a script's or a program's name
    fills: str = ""  # the folder that `setup` fills, unless the tool hides it from git itself


def _node(setup: str, run: str) -> _Tool:
    return _Tool(setup, run, "node_modules/")


# For each language the first file that is found decides. No command may write a file that git
# would see, such as a new lock file: it would be committed as the order's work.
_JAVASCRIPT = {
    "pnpm-lock.yaml": _node("pnpm install --frozen-lockfile", "pnpm "),
    "bun.lock": _node("bun install --frozen-lockfile", "bun run "),
    "bun.lockb": _node("bun install --frozen-lockfile", "bun run "),
    ".yarnrc.yml": _node("yarn install --immutable", "yarn "),
    "yarn.lock": _node("yarn install --frozen-lockfile", "yarn "),
    "package-lock.json": _node("npm ci", "npm "),
    "npm-shrinkwrap.json": _node("npm ci", "npm "),
    "package.json": _node("npm install --no-package-lock", "npm "),
}
_PYTHON = {
    "uv.lock": _Tool("uv sync --frozen", "uv run --frozen "),
    "poetry.lock": _Tool("poetry install", "poetry run "),
    "pdm.lock": _Tool("pdm sync", "pdm run "),
    "Pipfile.lock": _Tool("pipenv sync --dev", "pipenv run "),
    "requirements.txt": _Tool(
        "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt", ".venv/bin/", ".venv/"
    ),
}
_RUBY = {"Gemfile.lock": _Tool("bundle install", "bundle exec ")}
_GIT = {".gitmodules": _Tool("git submodule update --init --recursive", "")}
_PHP = {"composer.lock": _Tool("composer install", "composer ", "vendor/")}
_TESTS = {
    "Cargo.toml": "cargo test",
    "go.mod": "go test ./...",
    "gradlew": "./gradlew test",
    "pom.xml": "mvn --batch-mode test",
    "mix.exs": "mix test",
    ".rspec": "bundle exec rspec",
}
_REPORT = "junit-report.xml"
# By how a command ends, where it writes its JUnit reports.
_REPORTS = {
    f"={_REPORT}": _REPORT,
    _TESTS["gradlew"]: "**/build/test-results/test/TEST-*.xml",
    _TESTS["pom.xml"]: "**/target/surefire-reports/TEST-*.xml",
}
_PYTEST_FLAGS = f"--continue-on-collection-errors --junitxml={_REPORT}"
_VITEST_FLAGS = f"--reporter=default --reporter=junit --outputFile.junit={_REPORT}"
_PYTEST_SIGNS = ("pytest.ini", "conftest.py", "test_*.py", "tests/test_*.py", "tests/*/test_*.py")
_LOCAL_FILES = (
    ".env",
    ".env.local",
    ".env.development",
    ".env.development.local",
    ".env.test",
    ".env.test.local",
)


class Toolchain:
    """`ignored` says whether git ignores a path, relative to `root`, that need not exist."""

    def __init__(self, root: Path, ignored: Callable[[str], bool]) -> None:
        self._root, self._ignored = root, ignored
        tools = list(filter(None, map(self._tool, (_GIT, _JAVASCRIPT, _PYTHON, _RUBY, _PHP))))
        self.setup = " && ".join(tool.setup for tool in tools)
        # What `setup` would add to every commit.
        self.exposed = [tool.fills for tool in tools if tool.fills and not ignored(tool.fills)]
        self.copy = [name for name in _LOCAL_FILES if (root / name).is_file() and ignored(name)]
        self.checks = self._checks()
        self.reports = {
            command: report
            for command in self.checks
            for ending, report in _REPORTS.items()
            if command.endswith(ending)
        }

    def _checks(self) -> list[str]:
        if re.search(r"^test\s*:(?!=)", self._text("Makefile"), re.MULTILINE):
            return ["make test"]  # the project's own word on what its tests are
        others = (command for name, command in _TESTS.items() if self._has(name))
        return list(filter(None, (self._npm_test(), self._pytest(), *others)))

    def _npm_test(self) -> str | None:
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            script = json.loads(self._text("package.json"))["scripts"]["test"]
            if script and "no test specified" not in script and (tool := self._tool(_JAVASCRIPT)):
                if script not in ("vitest", "vitest run"):
                    return f"{tool.run}test"
                return f"{tool.run}test{' --' if tool.run == 'npm ' else ''} {_VITEST_FLAGS}"
        return None

    def _pytest(self) -> str | None:
        signs = (any(self._root.glob(pattern)) for pattern in _PYTEST_SIGNS)
        if "[tool.pytest" not in self._text("pyproject.toml") and not any(signs):
            return None
        tool = self._tool(_PYTHON)
        if tool and tool.fills and (self.exposed or "pytest" not in self._text("requirements.txt")):
            tool = None  # there will be no pytest in that folder
        python = f"{tool.run}python" if tool else "python3"
        python += "" if self._ignored("__pycache__/a.pyc") else " -B"
        return f"{python} -m pytest {_PYTEST_FLAGS}"

    def _tool(self, language: dict[str, _Tool]) -> _Tool | None:
        return next((tool for name, tool in language.items() if self._has(name)), None)

    def _has(self, name: str) -> bool:
        """A worktree has no ignored files."""
        return (self._root / name).is_file() and not self._ignored(name)

    def _text(self, name: str) -> str:
        with suppress(OSError):
            return (self._root / name).read_text("utf-8-sig", "replace") if self._has(name) else ""
        return ""
