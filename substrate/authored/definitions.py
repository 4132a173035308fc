"""The definitions in the user's working tree, read again whenever one of their files changes."""

import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec.structs import replace

from actors.reducers.config import Config
from actors.reducers.errors import InvalidError, Problem, UsageError, suggestion
from actors.reducers.process import Pinned, contracts_of
from actors.reducers.surface.processes.declared import check_declared, dependent_steps
from actors.reducers.surface.processes.linking import Linked
from actors.reducers.surface.processes.recipes import Recipe
from actors.reducers.surface.project import (
    CONFIG_FILES,
    PROCESS_SUFFIXES,
    Content,
    Layers,
    Project,
    calls_outside,
    draft_process_file,
    is_process_file,
    link_process_file,
    python_target,
    read_project,
    warnings_of,
)
from actors.reducers.surface.sources import MAX_BYTES
from actors.substrate.disk.stamps import SETTLED_NS, stamp


class _File:
    """What a path held when it was read: `data`, or the `error` of reading it.

    Until the file has settled, its bytes are compared.
    """

    read: tuple[str, ...] = ()

    def __init__(self, path: str) -> None:
        self._path = path
        self._settled = self._settled_stamp()
        self.data, self.error = self._read()

    def unchanged(self) -> bool:
        if self._settled is not None and self._settled == self._stamp():
            return True
        settled = self._settled_stamp()
        data, error = self._read()
        if data != self.data or type(error) is not type(self.error):
            return False
        self._settled = settled
        return True

    def content(self, label: str) -> Content:
        """The bytes, or a sentence on why there are none."""
        if self.error is None:
            return self.data
        return f"Can't read {label}: {self.error.strerror}. Check the path and its permissions."

    def _stamp(self) -> tuple[int, ...]:
        return stamp(self._path) or (0,)

    def _settled_stamp(self) -> tuple[int, ...] | None:
        now, seen = time.time_ns(), self._stamp()
        return seen if now - seen[0] > SETTLED_NS else None

    def _read(self) -> tuple[bytes, OSError | None]:
        try:
            with open(self._path, "rb") as file:
                # `read` reserves all that it is asked for, so the limit is not the request.
                size = min(os.fstat(file.fileno()).st_size, MAX_BYTES)
                return file.read(size + 1), None
        except OSError as error:
            return b"", error


class _PythonFile(_File):
    """`read` holds the project's files that it imported or opened, itself among them."""

    def __init__(self, root: str, path: str, variable: str) -> None:
        from actors.substrate.authored.evaluating import Evaluation

        super().__init__(path)
        self._evaluation = None if self.error else Evaluation(root, path, variable, "process")
        self.read = self._evaluation.own if self._evaluation else ()

    def unchanged(self) -> bool:
        return super().unchanged() and (not self._evaluation or self._evaluation.unchanged())

    def content(self, label: str) -> Content:
        try:
            return self._evaluation.value() if self._evaluation else super().content(label)
        except InvalidError as error:
            return error.problems


def _verifier_files(processes: Iterable[Pinned]) -> list[str]:
    verifiers = [it.verify for each in processes for it in contracts_of(each.process) if it.verify]
    if not verifiers:
        return []

    from actors.reducers.evidence.contracts.verifiers import code_paths

    return [path for verifier in verifiers for path in code_paths(verifier)]


class FileDefinitions:
    """`root` holds actors.toml. A file that is named in place of a process is relative to `cwd`."""

    def __init__(self, root: Path, cwd: Path, recipes: Mapping[str, Recipe] = {}) -> None:
        self._recipes = recipes
        self._root = str(root)
        self._cwd = str(cwd)
        self._project: Project | None = None
        self._files: dict[str, _File] = {}  # those of the project, by relative path
        self._processes: dict[str, tuple[Linked, list[_File]]] = {}
        self._evaluated: dict[tuple[str, str], _PythonFile] = {}

    def config(self) -> Config:
        return self._current().config

    def process(self, name_or_file: str) -> Pinned:
        return self._linked(name_or_file).pinned

    def problems(self, name_or_file: str | None = None) -> list[Problem]:
        """An error anywhere in the configuration stops all its processes, so each has it."""
        try:
            if name_or_file is None or self._is_config(name_or_file):
                return warnings_of(list(self._current().linked.values()), self.config())
            linked = self._linked(name_or_file)
            processes = [linked, *linked.uses.values()]
            depends = any(map(dependent_steps, processes))
            return warnings_of(processes, self.config() if depends else Config())
        except InvalidError as error:
            return error.problems

    def _linked(self, name_or_file: str) -> Linked:
        known = self._processes.get(name_or_file)
        if known is None or not all(file.unchanged() for file in known[1]):
            is_file = is_process_file(name_or_file)
            known = self._from_file(name_or_file) if is_file else self._named(name_or_file)
            self._processes[name_or_file] = known
        return known[0]

    def _named(self, name: str) -> tuple[Linked, list[_File]]:
        project = self._current()
        if name in project.config.processes:
            return project.linked[name], self._files_of(project, [name])
        if "." in name or "/" in name:
            fix = f" A process file's name ends in {' or '.join(PROCESS_SUFFIXES)}."
        else:
            fix = f" Define [process.{name}] in actors.toml."
        nearest = suggestion(name, project.config.processes)
        raise UsageError(f"There is no process {name!r}.{nearest or fix}")

    def _from_file(self, label: str) -> tuple[Linked, list[_File]]:
        if self._is_config(label):
            raise UsageError(f"{label} is the configuration. Name one of its processes.")
        file = self._open(os.path.join(self._cwd, label))
        name, draft = Path(label).stem, draft_process_file(label, file.content(label))
        if not calls_outside(draft):
            return self._with_declarations(link_process_file(name, draft, {}), [file])
        project = self._current()
        linked = link_process_file(name, draft, project.linked)
        return self._with_declarations(linked, [file, *self._files_of(project, linked.uses)])

    def _with_declarations(self, linked: Linked, files: list[_File]) -> tuple[Linked, list[_File]]:
        """A process file that names a secret, pool or agent depends on the configuration too."""
        linked, schemas = self._with_schemas(linked)
        files = [*files, *schemas.values()]
        processes = [linked, *linked.uses.values()]
        if not any(map(dependent_steps, processes)):
            return linked, files
        project = self._current()
        for process in processes:
            check_declared(process, project.config)
        if linked.unit.at.found:
            raise InvalidError(list(dict.fromkeys(linked.unit.at.found)))
        return linked, [*files, *self._files_of(project, ())]

    def _with_schemas(self, linked: Linked) -> tuple[Linked, dict[str, _File]]:
        """Also gives the files that they were read from."""
        files: dict[str, _File] = {}
        contracts = contracts_of(linked.pinned.process)
        if all(it.input is None and it.output is None for it in contracts):
            return linked, files

        from actors.substrate.evidence.pinning import with_schemas

        def read(path: str) -> bytes:
            file = files[os.path.normpath(path)] = _File(os.path.join(self._root, path))
            if file.error:
                raise file.error
            return file.data

        return with_schemas(linked, read), files

    def _with_all_schemas(self, project: Project) -> tuple[Project, dict[str, _File]]:
        """They and the verifiers count as configuration, which only a person merges."""
        linked, made_from, files = dict(project.linked), dict(project.files), dict[str, _File]()
        for name in project.config.processes:
            linked[name], own = self._with_schemas(linked[name])
            made_from[name] = (*made_from.get(name, ()), *own)
            files |= own
        processes = {name: linked[name].pinned for name in project.config.processes}
        guarded = (*project.config.files, *files, *_verifier_files(processes.values()))
        config = replace(project.config, processes=processes, files=guarded)
        return Project(config, linked, made_from), files

    def _open(self, path: str) -> _File:
        if not (target := python_target(path)):
            return _File(path)
        if target not in self._evaluated or not self._evaluated[target].unchanged():
            self._evaluated[target] = _PythonFile(self._root, *target)
        return self._evaluated[target]

    def _files_of(self, project: Project, names: Iterable[str]) -> list[_File]:
        paths = {path for name in names for path in project.files.get(name, ())}
        return [self._files[path] for path in (*CONFIG_FILES, *paths)]

    def _is_config(self, label: str) -> bool:
        path = os.path.realpath(os.path.join(self._cwd, label))
        return any(path == os.path.realpath(os.path.join(self._root, n)) for n in CONFIG_FILES)

    def _current(self) -> Project:
        if self._project is None or not all(file.unchanged() for file in self._files.values()):
            files = {name: _File(os.path.join(self._root, name)) for name in CONFIG_FILES}
            layers = Layers(_existing(files))
            paths = dict.fromkeys(layers.process_files().values())
            files |= {path: self._open(os.path.join(self._root, path)) for path in paths}
            read = [each for file in files.values() for each in file.read]
            contents = {path: files[path].content(path) for path in paths}
            project = read_project(layers, contents, read, self._recipes)
            self._project, schemas = self._with_all_schemas(project)
            self._files = files | schemas
        return self._project


def _existing(files: dict[str, _File]) -> dict[str, bytes]:
    for name, file in files.items():
        if file.error and not isinstance(file.error, FileNotFoundError):
            raise InvalidError([Problem("unreadable", name, str(file.content("it")))])
    return {name: file.data for name, file in files.items() if not file.error}
