"""Everything that is stored and can't be rebuilt. New events are found; list anything else here."""

import importlib
import pkgutil

from actors import reducers
from actors.orders import controls, leases, locks
from actors.peers import spending
from actors.reducers.orders import lease
from actors.reducers.orders.custody import AnyMove
from actors.reducers.orders.order import Order
from actors.reducers.orders.scheduling.policy import Controls
from actors.reducers.peers import manifest, tallies
from actors.reducers.process import Process
from actors.reducers.records import Event
from actors.reducers.replay import journal
from actors.reducers.runs.events import RunEvent
from actors.reducers.scopes.locking import Roster
from actors.runs import effects
from actors.substrate.disk import home
from actors.substrate.git import refs
from actors.substrate.git.workspaces import history, worktree
from actors.substrate.scratch import copies
from actors.substrate.sqlite import coordination, log, orders
from conformance.formats.description import describe

VALUES = {
    "a run's stream": RunEvent,
    "an order's stream": AnyMove,
    "a run's definition": Process,
    "a lease": leases._Stored,
    "a shared lease's manifest": manifest.Manifest,
    "the tallies of the day": tallies.Tallies,
    "the controls": Controls,
    "the roster of locks": Roster,
    "an embedded order": Order,
    "a journal's header": journal._Header,
    "a journal's line": journal._Line,
    "the copy of a scratch folder": copies.Contents,
    "a worktree's record": worktree.Record,
    "the claim on a folder of workspaces": home._Claim,
}
NAMES = {
    "refs": refs.NAMESPACE,
    "snapshot refs": history.SNAPSHOTS,
    "work refs": history.WORK,
    "saved refs": history.SAVED,
    "keys of orders": lease.ORDER_KEYS,
    "keys of triggers": lease.OPS_SUFFIX,
    "the key of the controls": controls._KEY,
    "the key of the roster": locks._KEY,
    "the key of the salt": effects._SALT,
    "the key of the tallies": spending.KEY,
    "the file of a manifest": manifest.FILE,
    "the files of journals": manifest.JOURNAL,
    "journals": journal.FORMAT,
}
DATABASES = {"log.db": log, "leases.db": coordination, "orders.db": orders}


def event_types():
    """By name. A class that only lends its fields to others is not one."""
    for module in pkgutil.walk_packages(reducers.__path__, "actors.reducers."):
        importlib.import_module(module.name)
    found, classes = {}, [Event]
    for each in classes:
        heirs = [it for it in each.__subclasses__() if it.__module__.startswith("actors.")]
        classes += heirs
        if not heirs:
            found[each.__name__] = each
    return dict(sorted(found.items()))


def description():
    databases = {name: (it.FORMAT, it._SCHEMA) for name, it in DATABASES.items()}
    return describe(VALUES | event_types(), NAMES, databases)
