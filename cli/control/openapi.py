"""The control API's OpenAPI document, made from the registry and the operations' types."""

from functools import cache

from msgspec import Struct

from actors.cli.http.guard import Failure
from actors.cli.http.openapi import Schema, components, responses, whole
from actors.cli.http.routes import JSON
from actors.cli.offers import KEY, Offer, offers
from actors.operations.acting.triggers import Triggered
from actors.operations.requests import LONGEST_KEY

SIGNATURE = "X-Hub-Signature-256"


class Delivery(Struct, frozen=True):
    """`ignored` says why it asked for nothing, if so."""

    triggered: list[Triggered]
    ignored: str


@cache
def document(team: bool) -> Schema:
    offered = offers(team).values()
    kinds = [kind for offer in offered for kind in offer.replies]
    (failure, delivery, *replies), schemas = components([Failure, Delivery, *kinds])
    paths, schema_of = {}, dict(zip(kinds, replies, strict=True))
    for offer in offered:
        choices = [schema_of[kind] for kind in offer.replies]
        reply = {"anyOf": choices} if choices[1:] else choices[0]
        paths[f"/v1/{offer.name}"] = {"post": _operation(offer) | responses(JSON, reply, failure)}
    paths["/v1/webhooks/{name}"] = {"post": _webhook() | responses(JSON, delivery, failure)}
    return whole("actors control", paths, schemas)


def _operation(offer: Offer) -> Schema:
    key = {"type": "string", "minLength": 1, "maxLength": LONGEST_KEY}
    return {
        "operationId": offer.name,
        "description": offer.operation.about,
        "security": [{"token": [offer.operation.scope]}],
        "parameters": [{"name": KEY, "in": "header", "schema": key}] if offer.changes else [],
        "requestBody": {"content": {JSON: {"schema": offer.schema()}}},
    }


def _webhook() -> Schema:
    text = {"required": True, "schema": {"type": "string"}}
    return {
        "operationId": "webhook",
        "description": "Fire the trigger of one of [control.webhooks].",
        "security": [],
        "parameters": [
            {"name": "name", "in": "path"} | text,
            {"name": SIGNATURE, "in": "header"} | text,
        ],
        "requestBody": {"required": True, "content": {JSON: {"schema": {}}}},
    }
