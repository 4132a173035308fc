"""What travels with a shared lease: packed from this machine's log, and unpacked into it."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec import json
from msgspec.structs import replace

from actors.ports.coordination import Cargo
from actors.ports.log import ConflictError
from actors.project import Project
from actors.reducers.errors import ActorsError, UndeliverableError
from actors.reducers.names import is_operation
from actors.reducers.orders.lease import HELD, Lease, key_of
from actors.reducers.peers import journals, manifest
from actors.reducers.peers.manifest import FILE, JOURNAL, Manifest, Work
from actors.reducers.peers.outputs import to_publish
from actors.reducers.records import Record, seal
from actors.reducers.replay import journal
from actors.reducers.runs.effects.ledger import EffectsBegun
from actors.reducers.runs.job import Usage
from actors.reducers.runs.machine import History
from actors.reducers.runs.replay import rebuild
from actors.runs.accounts import Accounts
from actors.runs.effects import latest_with_effects
from actors.runtime.diagnostics import warn

Edit = Callable[[Manifest], Manifest]


class Freight:
    def __init__(self, project: Project) -> None:
        assert project.shared
        self._project, self._shared, self._log = project, project.shared, project.log
        self._accounts = Accounts(project)
        self._reporting = False

    async def cargo(self, order: str, value: bytes | None) -> Cargo | None:
        """None if the lease has changed since."""
        return Cargo() if value is None else await self._shared.cargo(key_of(order), value)

    async def unpack(self, order: str, cargo: Cargo) -> None:
        """Bring the log up to the cargo. Raises ActorsError if that is damaged."""
        found = manifest.manifest_in(cargo.files)
        for name, content in cargo.files.items():
            if name.endswith(JOURNAL):
                published = journal.parse(content, name)
                if published.fault:
                    raise ActorsError(f"{name}: {published.fault}")
                await self._take_journal(published.records)
        if found.keeper:
            await self._take_keeper(order, found.keeper)
        for run, events in found.resolved.items():
            with suppress(ConflictError):  # another process is taking them in
                last = await self._log.last(f"resolved/{run}")
                if new := events[last.version if last else 0 :]:
                    await self._log.append(seal(f"resolved/{run}", last, new, self._now_ms()))

    async def send(
        self,
        old: Lease,
        new: Lease,
        values: tuple[bytes | None, bytes],
        cargo: Cargo,
        edit: Edit | None = None,
        *,
        renewal: bool = False,
        whole: bool = False,
    ) -> bool:
        """Swap the values, with all that may leave this machine.

        If the journal has to be `whole` and can't be, raise UndeliverableError.
        """
        found, files = manifest.manifest_in(cargo.files), dict(cargo.files)
        held_here = old.phase in HELD and not self._project.elsewhere(old.holder)
        if old.run and (held_here or values[0] is None):  # or the lease is restored from the log
            try:
                found = await self._pack_run(old, found, files)
            except UndeliverableError as error:
                if whole:
                    raise
                warn("journal not published", error, order=old.order)
        found = await self._with_own_spending(manifest.following(found, new))
        found = edit(found) if edit else found
        wanted = {run + JOURNAL for run in manifest.carried(new, found.keeper)}
        files = {name: content for name, content in files.items() if name in wanted}

        async def publish(found: Manifest, revisions: tuple[str, ...]) -> bool:
            packed = Cargo(files | {FILE: json.encode(found, order="deterministic")}, revisions)
            return await self._shared.publish(key_of(new.order), *values, packed, renewal=renewal)

        async def publish_most() -> bool:
            try:
                return await publish(found, manifest.revisions_of(found, new))
            except UndeliverableError as error:
                warn("work not published", error, order=new.order)
                why = self._project.masks().message(str(error))
            try:
                return await publish(manifest.withholding(found, why), ())
            except UndeliverableError:
                if whole or edit:
                    raise
            return await self._shared.publish(key_of(new.order), *values, renewal=renewal)

        won, _ = await asyncio.gather(publish_most(), self._report_day(renewal))
        return won

    async def owes_spending(self, found: Manifest) -> bool:
        return await self._with_own_spending(found) != found

    async def _pack_run(self, lease: Lease, found: Manifest, files: dict[str, bytes]) -> Manifest:
        """The holder's log is the truth of its run."""
        assert lease.run
        if not (records := journals.surviving(await self._log.read(f"run/{lease.run}"))):
            return found
        content = b"".join(journal.lines(lease.run, records))
        if files.get(lease.run + JOURNAL) == content:
            return found
        for name in self._project.masks().found_in(content).values():
            raise UndeliverableError(
                f"The events of {lease.run} hold the value of the secret {name}, so they stay on "
                "this machine. Keep it out of the order and the process, and retry."
            )
        work = await self._pack_work(lease, records, found.work.get(lease.run, Work()))
        keeper = await latest_with_effects(self._project, lease.order)
        files[lease.run + JOURNAL] = content
        return replace(
            found,
            work=found.work | {lease.run: work},
            keeper=lease.run if keeper == lease.run else found.keeper,
        )

    async def _pack_work(self, lease: Lease, records: Sequence[Record], last: Work) -> Work:
        backlog = self._project.require_backlog()
        revisions = journals.revisions(records) if lease.worktree else ()
        artifacts: tuple[str, ...] = ()
        if backlog.stowage and (backlog.publishes_outputs or not lease.worktree):
            history: History = {}
            with suppress(ActorsError):  # no peer could go on with such a journal either
                machine = rebuild(records, history)
                artifacts = to_publish(machine, history, every_output=backlog.publishes_outputs)
        if (revisions, artifacts) == (last.revisions, last.artifacts):
            return last
        withheld = await self._why_unfit(lease, revisions) if revisions else ""
        stowed = await backlog.stowage.stow(artifacts) if backlog.stowage and artifacts else ""
        return Work(revisions, withheld, artifacts, stowed)

    async def _why_unfit(self, lease: Lease, revisions: Sequence[str]) -> str:
        backlog, (base, *snapshots) = self._project.require_backlog(), revisions
        # A run that began before there were peers may rest on commits that were never pushed.
        if not (lease.errand or await backlog.source.includes(await backlog.source.tip(), base)):
            return "the commit that it began from is not on the remote. Retry it."
        for snapshot in snapshots:
            if why := await backlog.unfit(base, snapshot):
                return why
        return ""

    async def _with_own_spending(self, found: Manifest) -> Manifest:
        own = (await self._accounts.used_here([found.account])).get(found.account, Usage())
        if own == Usage():
            return found
        machine, former = self._shared.machine, self._shared.former_names
        others = manifest.spent_by_others(found, own, machine, former)
        return replace(found, spent=others | {machine: own})

    async def _report_day(self, renewal: bool) -> None:
        """It shares the push of a lease, so it costs none of its own."""
        if not self._reporting:
            self._reporting = True
            try:
                await self._accounts.report_day(renewal=renewal)
            finally:
                self._reporting = False

    async def _take_journal(self, published: Sequence[Record]) -> None:
        while True:
            local = await self._log.read(published[0].stream)
            if not (news := journals.catching_up(local, published, self._now_ms())):
                return
            with suppress(ConflictError):
                return await self._log.append(news)

    async def _take_keeper(self, order: str, keeper: str) -> None:
        """Its fence says whether it came after the last run with effects that this log knows."""
        stream = f"effects/{order}"
        while not is_operation(order):
            last = await self._log.last(stream)
            known = await latest_with_effects(self._project, order)
            if known and await self._fence(known) >= await self._fence(keeper):
                return
            with suppress(ConflictError):
                begun = seal(stream, last, [EffectsBegun(keeper)], self._now_ms())
                return await self._log.append(begun)

    async def _fence(self, run: str) -> int:
        first = await self._log.read(f"run/{run}", limit=1)
        return journals.last_owner(first).fence if first else 0

    def _now_ms(self) -> int:
        return self._project.clock.now_ms()
