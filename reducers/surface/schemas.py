"""JSON Schema for what users write and for the log, derived from the types that read them."""

from collections.abc import Iterable
from typing import Any

from msgspec import NODEFAULT, inspect, json, to_builtins

from actors.reducers.graph.checks.findings import NAME
from actors.reducers.graph.conditions import COMPARISONS
from actors.reducers.graph.format import Document, Step
from actors.reducers.process import Process
from actors.reducers.records import Event
from actors.reducers.surface.processes.drafts import BESIDE_FILE, SETTINGS
from actors.reducers.surface.processes.steps import SHAPES
from actors.reducers.surface.shapes import SHORTHANDS, TABLE_TYPES, Shape, shape_of
from actors.reducers.surface.tables.team import TEAM_TYPE

Schema = dict[str, Any]

_SCALARS: dict[type, Schema] = {
    inspect.AnyType: {},
    inspect.StrType: {"type": "string"},
    inspect.IntType: {"type": "integer"},
    inspect.FloatType: {"type": "number"},
    inspect.BoolType: {"type": "boolean"},
    inspect.NoneType: {"type": "null"},
}
_CONDITION = {"$ref": "#/$defs/Condition"}


def graph_schema() -> Schema:
    """A .json process file: a document, alone or with its policy."""
    schemas = _Schemas()
    choices = [
        schemas.of(inspect.type_info(Document)),
        schemas.table(shape_of(Process), ["document"]),
    ]
    schemas.definitions[Step.__name__]["required"].append("impl")
    return _whole("An actors process file", {"anyOf": choices}, schemas.definitions)


def config_schema() -> Schema:
    """actors.toml."""
    schemas = _Schemas()
    for kind, shapes in SHAPES.items():
        choices = [schemas.table(shape, [key, *_required(shape)]) for key, shape in shapes.items()]
        schemas.definitions[f"{kind}-step"] = {"anyOf": choices}
    no_start = {key: field for key, field in SETTINGS.items() if key != "start"}
    processes = [
        schemas.table(BESIDE_FILE, ["file"]),
        # The options beside `use` depend on what it names.
        {"type": "object", "properties": {"use": {"type": "string"}}, "required": ["use"]},
        schemas.table(no_start, ["steps"], steps=_named({"$ref": "#/$defs/dag-step"})),
        schemas.table(SETTINGS, ["start", "steps"], steps=_named({"$ref": "#/$defs/flow-step"})),
        *(schemas.table(no_start | shape, _required(shape)) for shape in SHAPES["dag"].values()),
    ]
    tables = {name: schemas.of(kind) for name, kind in (TABLE_TYPES | {"team": TEAM_TYPE}).items()}
    top = _object(tables | {"process": _named({"anyOf": processes})}, [])
    return _whole("actors.toml", top, schemas.definitions)


def events_schema(events: Iterable[type[Event]]) -> Schema:
    """One line of `actors events --json`. Later releases may add keys, so unknown ones pass."""
    named = dict(sorted((event.__name__, event) for event in events))
    references, definitions = json.schema_components(named.values())
    envelope = {
        "position": {"type": "integer", "minimum": 1},
        "stream": {"type": "string"},
        "version": {"type": "integer", "minimum": 1},
        "time": {"type": "string", "format": "date-time"},
        "type": {"enum": list(named)},
        "data": {"type": "object"},
    }
    by_type = [
        {"if": {"properties": {"type": {"const": name}}}, "then": {"properties": {"data": data}}}
        for name, data in zip(named, references, strict=True)
    ]
    top = {"type": "object", "properties": envelope, "required": list(envelope), "allOf": by_type}
    return _whole("An event of the actors log", top, definitions)


class _Schemas:
    """msgspec's own schemas know neither the shorthands that `conform` takes nor conditions."""

    def __init__(self) -> None:
        comparison = {"field": {"type": "string"}, "op": {"enum": list(COMPARISONS)}, "value": {}}
        several = {"type": "array", "items": _CONDITION}
        forms: list[Schema] = [comparison, {"not": _CONDITION}, {"all": several}, {"any": several}]
        self.definitions: dict[str, Schema] = {
            "Condition": {"anyOf": [_object(form, form) for form in forms]}
        }

    def table(self, shape: Shape, required: Iterable[str], **more: Schema) -> Schema:
        return _object({key: self._field(field) for key, field in shape.items()} | more, required)

    def of(self, kind: inspect.Type) -> Schema:
        match kind:
            case inspect.UnionType():
                return {"anyOf": [self.of(option) for option in kind.types]}
            case inspect.LiteralType():
                return {"enum": list(kind.values)}
            case inspect.DictType():
                return {"type": "object", "additionalProperties": self.of(kind.value_type)}
            case inspect.VarTupleType():
                items = self.of(kind.item_type)
                alone = {"type": "string", "allOf": [items]}
                return {"anyOf": [{"type": "array", "items": items}, alone]}
            case inspect.StructType():
                return self._struct(kind)
        return _SCALARS[type(kind)]

    def _struct(self, kind: inspect.StructType) -> Schema:
        name, shape = kind.cls.__name__, shape_of(kind.cls)
        if name not in self.definitions:
            tag = {kind.tag_field: {"const": kind.tag}} if kind.tag_field else {}
            schema = self.table(shape, [*tag, *_required(shape)], **tag)
            if kind.cls in SHORTHANDS:
                schema = {"anyOf": [schema, self.of(shape[SHORTHANDS[kind.cls]].type)]}
            self.definitions[name] = schema
        return {"$ref": f"#/$defs/{name}"}

    def _field(self, field: inspect.Field) -> Schema:
        if field.name == "when":
            return _CONDITION if field.required else {"anyOf": [_CONDITION, {"type": "null"}]}
        if field.default in (NODEFAULT, None, (), ""):
            return self.of(field.type)
        return self.of(field.type) | {"default": to_builtins(field.default)}


def _required(shape: Shape) -> list[str]:
    return [key for key, field in shape.items() if field.required]


def _object(properties: Schema, required: Iterable[str]) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": list(dict.fromkeys(required)),
        "additionalProperties": False,
    }


def _named(each: Schema) -> Schema:
    names = {"pattern": f"^{NAME.pattern}$"}
    return {"type": "object", "propertyNames": names, "additionalProperties": each}


def _whole(title: str, top: Schema, definitions: Schema) -> Schema:
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, "title": title, **top, "$defs": definitions}
