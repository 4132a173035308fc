"""What a shared lease carries beside journals: all else that the next holder has to know."""

from collections.abc import Collection, Mapping

from msgspec import Struct, field, json
from msgspec.structs import replace

from actors.reducers.agents.spend import account_of
from actors.reducers.orders.lease import Lease
from actors.reducers.peers.machines import covers
from actors.reducers.runs.events import Answered, EffectRecorded, SignalReceived
from actors.reducers.runs.job import Usage

FILE = "manifest.json"
JOURNAL = ".jsonl"  # after the id of a run

Letter = SignalReceived | Answered


class Work(Struct, frozen=True, omit_defaults=True):
    """The commits that match a journal. With a reason to withhold them, they stayed behind."""

    revisions: tuple[str, ...] = ()
    withheld: str = ""
    artifacts: tuple[str, ...] = ()  # by digest
    stowed: str = ""  # the commit that holds those


class Manifest(Struct, frozen=True, omit_defaults=True):
    run: str = ""  # of the lease
    letters: tuple[Letter, ...] = ()  # for that run, until its journal has them
    work: dict[str, Work] = field(default_factory=dict)  # by run
    keeper: str = ""  # the run whose effects the next one takes over
    resolved: dict[str, tuple[EffectRecorded, ...]] = field(default_factory=dict)  # by ended run
    account: str = ""
    spent: dict[str, Usage] = field(default_factory=dict)  # by machine; each writes only its own


def manifest_in(files: Mapping[str, bytes]) -> Manifest:
    return json.decode(files[FILE], type=Manifest) if FILE in files else Manifest()


def carried(lease: Lease, keeper: str) -> list[str]:
    """The runs that the order may still need."""
    resumed = lease.resume.run if lease.resume else None
    offered = lease.errand.made_by if lease.errand else None
    return list(dict.fromkeys(filter(None, (lease.run, resumed, offered, keeper))))


def following(manifest: Manifest, lease: Lease) -> Manifest:
    """Without what the lease has left behind."""
    run, runs = lease.run or "", carried(lease, manifest.keeper)
    resumable = carried(lease, "") if lease.phase != "closed" else []
    account = account_of(lease.order, run)
    return replace(
        manifest,
        run=run,
        letters=manifest.letters if lease.phase == "running" and run == manifest.run else (),
        work={it: work for it, work in manifest.work.items() if it in resumable},
        resolved={it: events for it, events in manifest.resolved.items() if it in runs},
        account=account,
        spent=manifest.spent if account == manifest.account else {},
    )


def withholding(manifest: Manifest, why: str) -> Manifest:
    work = {run: replace(it, withheld=why) for run, it in manifest.work.items()}
    return replace(manifest, work=work)


def revisions_of(manifest: Manifest, lease: Lease) -> tuple[str, ...]:
    """A delivery can be finished anywhere, and an errand begun."""
    works = (it for it in manifest.work.values() if not it.withheld)
    found = [id for work in works for id in (*work.revisions, work.stowed) if id]
    if lease.phase == "delivering" and lease.change:
        found.append(lease.change.head)
    if lease.errand:
        found.append(lease.errand.start)
    return tuple(dict.fromkeys(found))


def spent_by_others(
    manifest: Manifest, own: Usage, machine: str, former: Collection[str]
) -> dict[str, Usage]:
    return {
        name: used
        for name, used in manifest.spent.items()
        if name != machine and not (name in former and covers(own, used))
    }
