"""Puts the schemas that contracts name into the definition, so that no run reads their files."""

from collections.abc import Callable

from msgspec import json
from msgspec.structs import replace

from actors.reducers.errors import InvalidError, Problem
from actors.reducers.graph.checks.findings import problem
from actors.reducers.graph.format import AnyNode, Step
from actors.reducers.graph.values import json_fault
from actors.reducers.process import pin
from actors.reducers.surface.processes.linking import Linked
from actors.reducers.surface.sources import MAX_BYTES
from actors.substrate.evidence.schemas import Schema, schema_fault

Read = Callable[[str], bytes]  # a file of the user's checkout; raises OSError


def with_schemas(linked: Linked, read: Read) -> Linked:
    """Raise InvalidError if a schema can't be read or used."""
    process, problems = linked.pinned.process, list[Problem]()

    def inlined(graph: str, node: AnyNode) -> AnyNode:
        if not (isinstance(node, Step) and node.contract):
            return node
        schemas = {}
        for side in ("input", "output"):
            given = getattr(node.contract, side)
            try:
                schemas[side] = None if given is None else _sound(given, read)
            except ValueError as error:
                name = f", {given}," if isinstance(given, str) else ""
                text = f"has an {side} schema{name} that {error}"
                problems.append(linked.unit.locate(problem("contract", graph, node.id, text)))
        return replace(node, contract=replace(node.contract, **schemas))

    graphs = {
        name: replace(graph, nodes=tuple(inlined(name, node) for node in graph.nodes))
        for name, graph in process.document.graphs.items()
    }
    if problems:
        raise InvalidError(problems)
    document = replace(process.document, graphs=graphs)
    return replace(linked, pinned=pin(replace(process, document=document)))


def _sound(given: Schema | str, read: Read) -> Schema:
    schema = _from_file(given, read) if isinstance(given, str) else given
    if fault := json_fault(schema) or schema_fault(schema):
        raise ValueError(fault)
    return schema


def _from_file(path: str, read: Read) -> Schema:
    try:
        data = read(path)
    except OSError as error:
        raise ValueError(
            f"can't be read: {error.strerror}. Give its path from the folder of actors.toml."
        ) from None
    if len(data) > MAX_BYTES:
        raise ValueError(f"is over {MAX_BYTES >> 20} MiB. Shorten it.")
    try:
        return json.decode(data.decode("utf-8-sig"), type=Schema)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"is not a JSON object: {error}. Correct it.") from None
