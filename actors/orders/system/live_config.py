"""The configuration as a running engine follows it."""

from msgspec.structs import replace

from actors.orders.corpus import Corpus
from actors.project import Project
from actors.reducers.config import Config
from actors.reducers.errors import UsageError
from actors.reducers.orders.scheduling.policy import policy_of
from actors.reducers.orders.verdicts import configuring
from actors.runtime.diagnostics import warn


class LiveConfig:
    """It follows the files of the checkout, but not into a state that the user did not mean."""

    def __init__(self, project: Project, corpus: Corpus) -> None:
        self._project = project
        self._corpus = corpus
        self._read = self._valid = project.definitions.config()
        self._in_force: Config | None = None
        self._trouble = ""

    def __call__(self) -> Config:
        trouble = self._reload()
        config = self._valid
        if branch := self._untrusted_branch():
            trouble = f"{branch} is checked out and changes the configuration, so nothing starts."
            config = replace(config, processes={})
        if trouble and trouble != self._trouble:
            warn("not following the configuration files", cause=trouble)
        self._trouble = trouble
        if config is not self._in_force and config != self._in_force:
            self._in_force = config
            self._corpus.board.set_policy(policy_of(config))
            self._corpus.changed.fire()
        return config

    def _reload(self) -> str:
        """Why the last valid configuration stays in force, if it does."""
        try:
            config = self._project.definitions.config()
        except UsageError as error:
            return str(error)
        orders, old = config.orders, self._valid.orders
        if (orders.source, orders.dir, orders.branch) != (old.source, old.dir, old.branch):
            return "It names other orders now. If you mean that, restart `actors up`."
        if config is not self._read:
            # A file stays guarded, since runs that began under it may still change it.
            files = tuple(dict.fromkeys(self._valid.files + config.files))
            self._read, self._valid = config, replace(config, files=files)
        return ""

    def _untrusted_branch(self) -> str | None:
        """A run's branch that is checked out for review must not steer the engine."""
        branch = self._project.require_backlog().checked_out()
        if branch and branch.startswith(f"{self._valid.engine.branch_prefix}/"):
            for lease in self._corpus.unfinished.values():
                offered = lease.change and lease.change.branch == branch
                if offered and configuring(lease.guarded, self._valid):
                    return branch
        return None
