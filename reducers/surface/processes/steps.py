"""One step of a TOML process, lowered to a node. Its keys come from the structs of the format."""

from typing import Any, get_args

from msgspec import Struct

from actors.reducers.graph.checks.findings import LONGEST_NAME, NAME
from actors.reducers.graph.format import Call, End, Foreach, If, Impl, Manifest, Step, Strict, Work
from actors.reducers.graph.outcomes import VERDICTS
from actors.reducers.surface.shapes import Shape, advice, conform_table, shape_of
from actors.reducers.surface.sources import Spot, Table

Targets = str | tuple[str, ...]  # several run in parallel


class _FlowKeys(Strict, frozen=True):
    next: Targets | dict[str, Targets] = ()
    gather: tuple[str | tuple[str, ...], ...] = ()
    fork: tuple[str, ...] | dict[str, str] = ()


class _Action(Struct, frozen=True):
    """What a step can do. `spelling` maps the keys that TOML names differently to JSON's."""

    node_type: str
    shape: Shape
    spelling: dict[str, str] = {}
    impl: type[Struct] | None = None


class Written(Struct, frozen=True):
    """A step as its node, and the keys that a flow turns into edges and further nodes."""

    node: Table
    routing: Table
    at: Spot


def _action(node_type: str, shape: Shape, spelling: dict[str, str], impl: Any = None) -> _Action:
    in_toml = {in_json: key for key, in_json in spelling.items()}
    respelled = {in_toml.get(key, key): field for key, field in shape.items()}
    return _Action(node_type, respelled, spelling, impl)


def _variant(impl: Any) -> tuple[str, _Action]:
    """A variant's key is its tag, and holds its first field. The other fields sit beside it."""
    tag, shape = impl.__struct_config__.tag, shape_of(impl)
    key = "run" if tag == "shell" else tag
    return key, _action(
        "step", shape | shape_of(Step, "id", "impl"), {key: next(iter(shape))}, impl
    )


_WORK = dict(map(_variant, get_args(Impl))) | {
    "call": _action("call", shape_of(Call, "id"), {"call": "graph"}),
    "foreach": _action("foreach", shape_of(Foreach, "id"), {"foreach": "over", "call": "graph"}),
}
_CONTROL = {
    "if": _action("if", shape_of(If, "id"), {"if": "when"}),
    "end": _action("end", shape_of(End, "id"), {"end": "outcome"}),
    "fork": _action("fork", shape_of(_FlowKeys, "next", "gather"), {}),
    "gather": _action("gather", {}, {}),
}
_ACTIONS = _WORK | _CONTROL
_DAG_ONLY = shape_of(Work, "id")
_FLOW_ONLY = shape_of(_FlowKeys, "fork")

WORK_KEYS = {key: field for action in _WORK.values() for key, field in action.shape.items()}
ACTION_KEYS = {*_ACTIONS} - {"gather"}  # any step of a flow may gather
STEP_KEYS = {*WORK_KEYS, *_CONTROL, *_FLOW_ONLY}


def _flow_shape(key: str, action: _Action) -> Shape:
    own = {name: field for name, field in action.shape.items() if name not in _DAG_ONLY}
    return own | (shape_of(_FlowKeys, "fork", "next") if key in ("end", "fork") else _FLOW_ONLY)


SHAPES = {
    "dag": {key: action.shape for key, action in _WORK.items()},
    "flow": {key: _flow_shape(key, action) for key, action in _ACTIONS.items()},
}
_HOMES = {
    key: f"It goes with {' or '.join(repr(k) for k, a in _ACTIONS.items() if key in a.shape)}."
    for key in WORK_KEYS
} | {
    "next": "Nothing follows an 'end', and a 'fork' names its own branches.",
    "depends_on": "Did you mean 'needs'?",
    "command": "Did you mean 'run'?",
    "cmd": "Did you mean 'run'?",
}
_NOT_A_FLOW = "It works only in a flow: give the process a 'start', or order steps with 'needs'."
_NOT_A_DAG = "It works only in a dag: remove the process's 'start', or route with 'next' and 'if'."
_MISPLACED = {
    "dag": dict.fromkeys([*_CONTROL, *_FLOW_ONLY], _NOT_A_FLOW),
    "flow": dict.fromkeys(_DAG_ONLY, _NOT_A_DAG),
}


def step_homes(kind: str, outer: dict[str, str]) -> dict[str, str]:
    """Where the keys belong that a step in this kind of graph can't have."""
    return outer | _HOMES | _MISPLACED[kind]


def check_name(name: str, at: Spot) -> None:
    if len(name) > LONGEST_NAME:
        at.refuse(f"The name is over {LONGEST_NAME} characters. Shorten it.")
    elif not NAME.fullmatch(name):
        at.refuse("A name holds only letters, digits, '_' and '-'. Rename it.")


def read_step(name: str, value: Any, kind: str, at: Spot, homes: dict[str, str]) -> Written | None:
    """None if something was refused."""
    before = len(at.found)
    check_name(name, at)
    key = _chosen_action(value, kind, at, homes)
    if key is None:
        return None
    action = _ACTIONS[key]
    table = conform_table(value, SHAPES[kind][key], at, homes)
    if isinstance(table.get(key), str) and not table[key].strip():
        (at / key).refuse("It is empty. Fill it in.")
    if len(at.found) > before:
        return None
    routing = {word: table.pop(word) for word in _FlowKeys.__struct_fields__ if word in table}
    node = {action.spelling.get(word, word): item for word, item in table.items()}
    if action.impl:
        _nest_impl(node, action.impl)
    return Written({"id": name, "type": action.node_type, **node}, routing, at)


def _chosen_action(value: Any, kind: str, at: Spot, homes: dict[str, str]) -> str | None:
    if not isinstance(value, dict):
        at.refuse('A step is a table, such as { run = "make test" }.')
        return None
    shapes = SHAPES[kind]
    given: list[str] = [key for key in value if key in shapes]
    # `foreach` takes a `call`, and every step of a flow takes a `gather`.
    keys = [key for key in given if not any(key != k and key in shapes[k] for k in given)]
    if len(keys) == 1:
        return keys[0]
    if keys:
        at.refuse(f"A step does one thing, but this has {' and '.join(map(repr, keys))}. Split it.")
        return None
    known = {key for shape in shapes.values() for key in shape}
    unknown = [key for key in value if key not in known]
    for key in unknown:
        (at / key).refuse(f"Unknown key.{advice(key, sorted(known), at, homes)}")
    if not unknown:
        at.refuse(f"The step does nothing. Give it one of: {', '.join(shapes)}.")
    return None


def _nest_impl(node: Table, impl: type[Struct]) -> None:
    own = {key: node.pop(key) for key in impl.__struct_encode_fields__ if key in node}
    node["impl"] = {"kind": impl.__struct_config__.tag, **own}
    if "artifacts" in node:
        node["writes"] = list(dict.fromkeys([*node.get("writes", ()), *node["artifacts"]]))
    default = own.get("into", "manifest") if impl is Manifest else own.get("reply")
    fields = (own.get("stdout", default), own.get("verdict"), own.get("by"))
    if captured := [it for it in fields if it is not None]:
        node["writes"] = list(dict.fromkeys([*node.get("writes", ()), *captured]))


def plain_outcome(node: Table) -> str:
    """The outcome of a step that exits 0 and reports nothing."""
    impl = node.get("impl", {})
    return str(impl.get("exit", {}).get("0", VERDICTS.get(impl.get("duty"), ["ok"])[0]))


def exit_outcomes(node: Table) -> list[str]:
    mapped = [plain_outcome(node), *node["impl"].get("exit", {}).values()]
    return [outcome for outcome in dict.fromkeys(mapped) if outcome != "failed"]


def written_fields(node: Table) -> Table:
    """Declarations for the state fields that the node writes."""
    # Every item of a foreach writes its outputs, so they are collected.
    declaration = {"reducer": "append"} if node["type"] == "foreach" else {}
    return dict.fromkeys([*node.get("writes", ()), *node.get("output", ())], declaration)
