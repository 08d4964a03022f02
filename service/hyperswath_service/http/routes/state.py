"""The routes that report health, status, metrics and the model in use."""

import numpy as np
from fastapi import APIRouter, Request, Response
from prometheus_client import generate_latest

from hyperswath_core.arrays import Array
from hyperswath_core.model.describe import describe_model
from hyperswath_service.http.guard import OPEN_PATH
from hyperswath_service.http.routes.common import TheService, problems
from hyperswath_service.http.schemas import Health, ModelFacts, Status, listed
from hyperswath_service.http.scored_tile import as_numbers
from hyperswath_service.service import Service

router = APIRouter(tags=["State"], responses=problems())
METRICS = "text/plain; version=0.0.4; charset=utf-8"
MOST_OPEN_DETECTIONS = 200


@router.get(OPEN_PATH, responses={503: {"model": Health, "description": "It needs a restart."}})
async def health(service: TheService, response: Response) -> Health:
    """Whether the service works, with or without a stream. It needs no token."""
    if faults := service.faults():
        response.status_code = 503
    return Health(ready=not faults, state=service.follower.state)


@router.get("/v1/status")
async def status(service: TheService) -> Status:
    """The stream's state, rate, latency and loss."""
    return describe_status(service)


@router.get("/v1/model", responses=problems("model_differs"))
async def model(service: TheService) -> ModelFacts:
    """The model that the runtime and the service score with."""
    found = service.model()
    student, centres = found.student, found.bands.wavelength_nm

    def in_all_bands(values: Array) -> list[float | None]:
        spectrum = np.full(student.bands, np.nan)
        spectrum[student.used] = values
        return as_numbers(spectrum)

    return ModelFacts(
        id=found.id,
        classes=list(found.classes),
        bands=student.bands,
        wavelength_nm=None if centres is None else centres.tolist(),
        targets=[in_all_bands(target) for target in found.targets],
        background=in_all_bands(student.mean),
        facts=describe_model(found),
    )


@router.get(
    "/metrics",
    response_class=Response,
    responses={200: {"description": "Prometheus's text format.", "content": {"text/plain": {}}}},
)
async def metrics(request: Request) -> Response:
    """The service's counters, and the runtime's."""
    return Response(generate_latest(request.app.state.registry), media_type=METRICS)


def describe_status(service: Service) -> Status:
    follower, models = service.follower, service.models
    buffer, runtime, state = follower.buffer, follower.status, follower.state
    return Status(
        state=state,
        stream_number=buffer.number if buffer else None,
        samples=buffer.start.samples if buffer else None,
        lines_per_s=follower.lines_per_s if state == "live" else 0.0,
        model=runtime["model"] if runtime and models.has(runtime["model"]) else models.own.id,
        sweep=service.sweep.on,
        warnings=service.warnings(),
        counts=service.counts(),
        open_detections=listed(follower.open_detections[:MOST_OPEN_DETECTIONS]),
        runtime=runtime if follower.runtime_is_up else None,
    )
