"""What the routes share: access to the service, content negotiation and OpenAPI descriptions."""

import re
from typing import Annotated, Any

from fastapi import Depends, Request
from pydantic import BaseModel

from hyperswath_service.http.bodies import JSON
from hyperswath_service.http.schemas import Problem
from hyperswath_service.refusal import CAUSES, Cause, Refusal
from hyperswath_service.service import Service

Responses = dict[int | str, dict[str, Any]]
BINARY = {"schema": {"type": "string", "format": "binary"}}
BODY_CAUSES: tuple[Cause, ...] = ("too_slow", "too_large", "wrong_type", "bad_input", "busy")
WINDOW_CAUSES: tuple[Cause, ...] = (
    *("outside", "no_stream", "gap", "left_buffer", "too_large"),
    *("bad_input", "not_yet", "busy"),
)


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheService = Annotated[Service, Depends(_service)]


def negotiate(request: Request, *offered: str) -> str:
    """Return the offered media type that the request's Accept header ranks highest.

    In a tie, a type that the header names beats a wildcard match, and then the first offered wins.
    """
    weights = {}
    for item in (request.headers.get("accept") or "*/*").lower().split(","):
        weight = re.search(r";\s*q=([01](?:\.\d*)?)", item)
        weights[item.partition(";")[0].strip()] = float(weight[1]) if weight else 1.0

    def preference(kind: str) -> tuple[float, bool]:
        names = (kind, f"{kind.partition('/')[0]}/*", "*/*")
        return next((weights[name] for name in names if name in weights), 0.0), kind in weights

    if not preference(best := max(offered, key=preference))[0]:
        raise Refusal("not_acceptable", f"The answer can be {' or '.join(offered)}.")
    return best


def problems(*causes: Cause) -> Responses:
    """Describe, for OpenAPI, the error responses for these causes and for access control."""
    meanings: dict[int, list[str]] = {}
    for cause, (status, meaning) in CAUSES.items():
        if cause in ("no_token", "foreign", *causes):
            meanings.setdefault(status, []).append(f"`{cause}`: {meaning}.")
    return {
        status: {"model": Problem, "description": " ".join(lines)}
        for status, lines in meanings.items()
    }


def binary(description: str, *types: str, **headers: str) -> Responses:
    """Describe, for OpenAPI, a successful response that may have these binary media types.

    Each keyword argument names a `Hyperswath-` response header and says what it means.
    """
    described = {
        f"Hyperswath-{name.title()}": {"description": meaning, "schema": {"type": "string"}}
        for name, meaning in headers.items()
    }
    content = dict.fromkeys(types, BINARY)
    return {200: {"description": description, "content": content, "headers": described}}


def takes(schema: type[BaseModel] | None, *types: str) -> dict[str, Any]:
    """Describe, for OpenAPI, a body that the route reads itself in order to limit its size."""
    content: dict[str, Any] = {JSON: {"schema": schema.model_json_schema()}} if schema else {}
    return {"requestBody": {"required": True, "content": content | dict.fromkeys(types, BINARY)}}
