"""The repository that `actors demo` works through."""

from collections.abc import Mapping
from itertools import count
from pathlib import Path

import pygit2

from actors.reducers.errors import UsageError
from actors.substrate.git.repository import NOBODY

_CONFIG = """\
[engine]
jobs = 3

# Each order's body is a shell script. It runs in a worktree of its own, then the checks do.
[process.implementation]
merge = "auto"
steps.edit = { run = 'sh -ec "$SCRIPT"', env = { SCRIPT = { from = "order.body" } }, \
retry = { attempts = 2, backoff = "1s" } }
steps.check = { run = "sh check.sh", needs = ["edit"] }

# The same script, but a person merges the result.
[process.reviewed]
run = 'sh -ec "$SCRIPT"'
env = { SCRIPT = { from = "order.body" } }
"""
_CHECK = 'for page in site/*.md; do grep -q "^# " "$page" || exit 1; done\necho "Pages are fine."\n'
# id, title, further frontmatter, script
_ORDERS = (
    ("D-1", "Start the site", "", "mkdir site\necho '# Bakery' > site/index.md"),
    ("D-2", "Write the menu", "depends_on: [D-1]", "sleep 1\necho '# Menu' > site/menu.md"),
    ("D-3", "List the hours", "depends_on: [D-1]", "sleep 1\necho '# Hours' > site/hours.md"),
    (
        "D-4",
        "Fetch the prices",
        "depends_on: [D-1]",
        'if [ "$ACTORS_ATTEMPT" = 1 ]; then echo "The price list is busy."; exit 1; fi\n'
        "echo '# Prices' > site/prices.md",
    ),
    (
        "D-5",
        "Link every page",
        "depends_on: [D-2, D-3, D-4]",
        'for page in menu hours prices; do echo "- [$page]($page.md)" >> site/index.md; done',
    ),
    (
        "D-6",
        "Announce the opening",
        "depends_on: [D-5]\nkind: reviewed",
        "echo '# We are open' > site/news.md",
    ),
)


def make_demo(folder: Path | None) -> Path:
    files = {"actors.toml": _CONFIG, "check.sh": _CHECK}
    for id, title, more, script in _ORDERS:
        fields = "\n".join(filter(None, (f"id: {id}", f"title: {title}", "status: ready", more)))
        files[f"work/{id}.md"] = f"---\n{fields}\n---\n{script}\n"
    return make_repository(folder, files)


def make_repository(folder: Path | None, files: Mapping[str, str]) -> Path:
    names = (Path("actors-demo" if n == 1 else f"actors-demo-{n}") for n in count(1))
    root = (folder or next(name for name in names if not name.exists())).resolve()
    if root.exists() and (not root.is_dir() or any(root.iterdir())):
        raise UsageError(f"{root} is not an empty folder. Name a new one: actors demo DIR")
    try:
        (root / "work").mkdir(parents=True)
        for name, text in files.items():
            (root / name).write_text(text)
    except OSError as error:
        raise UsageError(
            f"{root}: {error.strerror}. Name another folder: actors demo DIR"
        ) from None
    git = pygit2.init_repository(str(root), initial_head="main")
    for name in files:
        git.index.add(name)
    git.index.write()
    author = pygit2.Signature(*NOBODY)
    git.create_commit("HEAD", author, author, "Plan the bakery's site", git.index.write_tree(), [])
    return root
