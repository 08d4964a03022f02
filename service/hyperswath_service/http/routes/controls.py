"""The routes that change the settings of the runtime and the service."""

import re
from typing import Any

from fastapi import APIRouter, Request

from hyperswath_core.model.model_file import model_from_bytes
from hyperswath_runtime.stream.client import control
from hyperswath_runtime.stream.protocol import wire
from hyperswath_service.http.bodies import JSON, RequestBody
from hyperswath_service.http.routes.common import BODY_CAUSES, TheService, problems, takes
from hyperswath_service.http.routes.state import describe_status
from hyperswath_service.http.schemas import RateChange, ReferenceChange, Status, Switch
from hyperswath_service.refusal import Refusal
from hyperswath_service.service import Service

router = APIRouter(tags=["Controls"], responses=problems(*BODY_CAUSES, "no_stream", "no_answer"))
FILE = "application/octet-stream"
QUICK_TIMEOUT_S, SLOW_TIMEOUT_S = 5.0, 60.0


@router.put("/v1/model", openapi_extra=takes(None, FILE))
async def swap_model(request: Request, service: TheService) -> Status:
    """Swap the runtime and the service to the `.hsw` file in the body: both, or neither."""
    body, follower = RequestBody(request, FILE), service.follower

    def job() -> None:
        service.models.add(model := model_from_bytes(file))
        already_in_use = (
            follower.runtime_is_up and follower.status and follower.status["model"] == model.id
        )
        if follower.subscriber and not already_in_use:
            _command(service, wire.Model(), SLOW_TIMEOUT_S, file)
        service.models.own = model

    with service.commands.place():
        file = await body.whole(wire.MAX_DATA_BYTES)
        await service.commands.run_in_place(job)
    return describe_status(service)


@router.put("/v1/false-alarm-rate", openapi_extra=takes(RateChange))
async def set_false_alarm_rate(request: Request, service: TheService) -> Status:
    """Set the runtime's thresholds. The second look and Context Mode follow."""
    change = await RequestBody(request, JSON).json(RateChange)
    await service.commands.run(
        lambda: _command(service, wire.Rate(change.false_alarm_rate), QUICK_TIMEOUT_S)
    )
    return describe_status(service)


@router.post("/v1/references", openapi_extra=takes(ReferenceChange))
async def take_reference(request: Request, service: TheService) -> Status:
    """Average the stream's next lines into the dark or the white reference."""
    change = await RequestBody(request, JSON).json(ReferenceChange)
    if service.follower.state not in ("live", "stalled"):
        raise Refusal(
            "no_stream", "A reference is taken from live lines, and no stream is running."
        )
    command = wire.Reference(change.which, change.lines)
    await service.commands.run(lambda: _command(service, command, SLOW_TIMEOUT_S))
    return describe_status(service)


@router.put("/v1/sweep", openapi_extra=takes(Switch))
async def switch_sweep(request: Request, service: TheService) -> Status:
    """Start or stop sweeping the buffer with STIM."""
    service.sweep.on = (await RequestBody(request, JSON).json(Switch)).on
    return describe_status(service)


def input_endpoint(status: dict[str, Any], stream: str) -> str:
    """Return the endpoint at which the runtime takes commands.

    If the runtime listens on every address, use the host of `stream`, its output endpoint.
    """
    wildcard = re.fullmatch(r"tcp://(?:\*|0\.0\.0\.0|\[::\])(:\d+)", status["input"])
    if not wildcard:
        return str(status["input"])
    host = stream.rpartition(":")[0] if stream.startswith("tcp:") else "tcp://127.0.0.1"
    return host + wildcard[1]


def _command(
    service: Service, request: wire.Request, timeout_s: float, data: bytes | None = None
) -> None:
    """Send a command to the runtime, and store the status that it replies with."""
    follower, settings = service.follower, service.settings
    if not (settings.stream and follower.status and follower.runtime_is_up):
        raise Refusal("no_stream", "No runtime is answering, so nothing was changed.")
    endpoint = settings.control or input_endpoint(follower.status, settings.stream)
    follower.status = control.command(endpoint, request, data, settings.keys, timeout_s)
