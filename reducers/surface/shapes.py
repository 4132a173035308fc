"""Checks parsed values against the contract's structs, and reports every misfit where it is.

msgspec stops at the first error and suggests nothing. What passes here, it converts.
"""

import math
import re
from collections.abc import Collection, Mapping
from typing import Any

from msgspec import inspect

from actors.reducers.graph.format import Retry, Verifier
from actors.reducers.process import Mint, Process
from actors.reducers.surface.sources import MAX_DEPTH, TOO_DEEP, Spot, Table, amount_fix
from actors.reducers.surface.tables.settings import TABLES

Shape = dict[str, inspect.Field]  # by the key that users write

# Tables that may be given as the value of their main key alone: `retry = 3`.
SHORTHANDS: dict[type, str] = {Mint: "field", Retry: "attempts", Verifier: "run"}
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_KINDS: dict[type, tuple[tuple[type, ...], str]] = {
    inspect.StrType: ((str,), "text in quotes"),
    inspect.IntType: ((int,), "a whole number"),
    inspect.FloatType: ((int, float), "a number"),
    inspect.BoolType: ((bool,), "true or false"),
    inspect.NoneType: ((type(None),), ""),
    inspect.DictType: ((dict,), "a table"),
    inspect.StructType: ((dict,), "a table"),
    inspect.VarTupleType: ((list,), "a list"),
}
_SHAPES: dict[type, Shape] = {}


def shape_of(struct: type, *without: str) -> Shape:
    return {key: field for key, field in _fields(struct).items() if key not in without}


def _fields(struct: type) -> Shape:
    if struct not in _SHAPES:
        _inspected(struct)
    return _SHAPES[struct]


def _inspected(*annotations: type) -> tuple[inspect.Type, ...]:
    kinds = inspect.multi_type_info(annotations)
    for kind in kinds:
        _learn(kind)
    return kinds


def _learn(kind: inspect.Type) -> None:
    match kind:
        case inspect.StructType() if kind.cls not in _SHAPES:
            _SHAPES[kind.cls] = {field.encode_name: field for field in kind.fields}
            for field in kind.fields:
                _learn(field.type)
        case inspect.UnionType():
            for option in kind.types:
                _learn(option)
        case inspect.VarTupleType(item_type=inner) | inspect.DictType(value_type=inner):
            _learn(inner)


# These hold most other structs, and inspecting each alone would repeat that work at every start.
TABLE_TYPES = dict(zip(TABLES, _inspected(*TABLES.values(), Process), strict=False))


def conform_table(value: Any, shape: Shape, at: Spot, homes: Mapping[str, str] = {}) -> Table:
    """The keys that fit. `homes` says, for keys that don't belong here, where they do."""
    if not isinstance(value, dict):
        at.refuse(f"Expected a table, but found {_shown(value)}.")
        return {}
    table = {}
    for key, item in value.items():
        if key in shape:
            before = len(at.found)
            item = conform(item, shape[key].type, at / key, homes)
            if len(at.found) == before:
                table[key] = item
        else:
            (at / key).refuse(f"Unknown key.{advice(key, shape, at, homes)}")
    for key, field in shape.items():
        if field.required and key not in value:
            at.refuse(f"The key {key!r} is missing. Add it.")
    return table


def advice(word: str, known: Collection[str], at: Spot, homes: Mapping[str, str] = {}) -> str:
    """What to write in place of an unknown word: a sentence with a leading space."""
    if word in homes:
        return f" {homes[word]}"
    choices = f" Use one of: {', '.join(known)}." if 0 < len(known) <= 30 else " Check the name."
    return at.suggest(word.lower(), known) or at.suggest(word, known) or choices


def conform(value: Any, kind: inspect.Type, at: Spot, homes: Mapping[str, str] = {}) -> Any:
    """The value with its shorthands written out. It is of no use if anything was refused."""
    options = kind.types if isinstance(kind, inspect.UnionType) else (kind,)
    fitting = [option for option in options if _fits(value, option)]
    if not fitting:
        return _expand(value, options, at)
    match fitting[0]:
        case inspect.StructType(tag_field=str(tag_field)):
            return _tagged(value, tag_field, fitting, at)
        case inspect.StructType(cls=struct):
            return conform_table(value, _fields(struct), at, homes)
        case inspect.VarTupleType(item_type=inner):
            return [conform(item, inner, at / index) for index, item in enumerate(value)]
        case inspect.DictType(value_type=inner):
            return {
                _plain(key, at): conform(item, inner, at / key, homes)
                for key, item in value.items()
            }
        case _:
            return _plain(value, at)


def _fits(value: Any, kind: inspect.Type) -> bool:
    if isinstance(kind, inspect.LiteralType):
        return any(value == known and type(value) is type(known) for known in kind.values)
    return type(kind) not in _KINDS or type(value) in _KINDS[type(kind)][0]


def _expand(value: Any, options: tuple[inspect.Type, ...], at: Spot) -> Any:
    for option in options:
        if isinstance(value, float) and value.is_integer() and _fits(int(value), option):
            return _plain(int(value), at)  # to JSON, and to its schemas, 3.0 is a whole number
        if isinstance(option, inspect.VarTupleType) and isinstance(value, str):
            return [conform(value, option.item_type, at)]
        if isinstance(option, inspect.StructType) and option.cls in SHORTHANDS:
            key = SHORTHANDS[option.cls]
            return {key: conform(value, _fields(option.cls)[key].type, at)}
        if isinstance(option, inspect.LiteralType):
            known = [str(known) for known in option.values]
            if isinstance(value, str) and value not in known:
                return at.refuse(f"{_shown(value)} is not allowed.{advice(value, known, at)}")
    wanted = " or ".join(dict.fromkeys(filter(None, map(_wanted, options))))
    fix = amount_fix(str(at.key[-1])) if at.key else ""
    return at.refuse(f"Expected {wanted}, but found {_shown(value)}. {fix}".strip())


def _wanted(kind: inspect.Type) -> str:
    if isinstance(kind, inspect.LiteralType):
        return " or ".join(map(repr, kind.values))
    return _KINDS[type(kind)][1]


def _tagged(value: Table, tag_field: str, options: list[Any], at: Spot) -> Table:
    structs = {option.tag: option.cls for option in options}
    rest = dict(value)
    tag = rest.pop(tag_field, None)
    if isinstance(tag, str) and tag in structs:
        return {tag_field: tag} | conform_table(rest, _fields(structs[tag]), at)
    cause = "This key is missing." if tag is None else f"{_shown(tag)} is not allowed."
    (at / tag_field).refuse(cause + advice(str(tag or ""), structs, at))
    return {}


def _plain(value: Any, at: Spot) -> Any:
    """Refuse what JSON, and so the log, can't hold exactly."""
    if isinstance(value, str):
        if _UNSTORABLE.search(value):
            at.refuse("The text holds a NUL or half of a surrogate pair. Remove that escape.")
    elif isinstance(value, float):
        if not math.isfinite(value):
            at.refuse(f"{value} is not a finite number. Use one that is.")
    elif isinstance(value, int):
        if not -(2**63) <= value < 2**64:
            at.refuse("The number does not fit in 64 bits. Put it in quotes.")
    elif not isinstance(value, dict | list | None):
        at.refuse(f"{value} is a date or time, which JSON can't hold. Put it in quotes.")
    elif value and len(at.key) >= MAX_DEPTH:
        Spot(at.sources, at.found, at.key[:6]).refuse(f"The value {TOO_DEEP}")
    elif value:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _plain(item, at / _plain(key, at))
    return value


def _shown(value: Any) -> str:
    match value:
        case dict():
            return "a table"
        case list():
            return "a list"
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case str():
            return repr(re.sub(r"://[^/]*@", "://...@", value)[:60])  # a URL may hold a password
        case int() if value.bit_length() > 64:
            return "a huge number"
        case _:
            return str(value)
