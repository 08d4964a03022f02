"""The routes for recent detections and anomalies, in pages and as a live feed."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

import msgspec
from fastapi import APIRouter, Depends, Header, Path, Query, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from msgspec.structs import asdict
from pydantic import Field

from hyperswath_service.analysis.detection_log import LogEntry, Verdict
from hyperswath_service.http.bodies import JSON, PNG
from hyperswath_service.http.routes.common import Responses, TheService, binary, problems
from hyperswath_service.http.schemas import (
    Count,
    Detection,
    DetectionPage,
    Problem,
    Spectrum,
    StrictRequest,
)
from hyperswath_service.http.scored_tile import as_numbers
from hyperswath_service.refusal import Refusal

router = APIRouter(tags=["Detections"])
Id = Annotated[int, Path(ge=1, le=2**53)]
LOOKUP_PROBLEMS = problems("not_found", "bad_input")
FEED_POLL_S, MOST_EVENTS_PER_POLL = 0.1, 200
# FastAPI would describe a `model` as an event stream too, though errors are sent as JSON.
PROBLEM = {JSON: {"schema": {"$ref": f"#/components/schemas/{Problem.__name__}"}}}
FEED_PROBLEMS: Responses = {
    status: {"description": described["description"], "content": PROBLEM}
    for status, described in problems("bad_input", "busy").items()
}


class PageQuery(StrictRequest):
    before: Count | None = Field(None, description="List only detections with a lower id.")
    verdict: list[Verdict] = Field([], description="List only detections with these verdicts.")
    limit: int = Field(100, ge=1, le=500)


@router.get("/v1/detections", responses=problems("bad_input"))
async def recent_detections(
    page: Annotated[PageQuery, Query()], service: TheService
) -> DetectionPage:
    """List the latest 2,000 detections, the newest first."""
    entries = [
        entry
        for entry in service.detection_log.newest_first()
        if (not page.before or entry.id < page.before)
        and (not page.verdict or entry.verdict in page.verdict)
    ]
    return DetectionPage(
        detections=[_to_schema(entry) for entry in entries[: page.limit]],
        next_before=entries[page.limit - 1].id if len(entries) > page.limit else None,
    )


@router.get("/v1/detections/{id}", responses=LOOKUP_PROBLEMS)
async def detection(id: Id, service: TheService) -> Detection:
    """Get one detection, with its current verdict."""
    return _to_schema(service.detection_log.get(id))


@router.get(
    "/v1/detections/{id}/picture",
    response_class=Response,
    responses=LOOKUP_PROBLEMS | binary("25 x 25 pixels, with the peak in the middle.", PNG),
)
async def detection_picture(id: Id, service: TheService) -> Response:
    """Get a colour picture around a detection. It is kept after the lines leave the buffer."""
    if not (content := service.detection_log.get(id).picture):
        raise Refusal("not_found", f"Detection {id} has no picture.")
    return Response(content, media_type=PNG)


@router.get("/v1/detections/{id}/spectrum", responses=LOOKUP_PROBLEMS)
async def detection_spectrum(id: Id, service: TheService) -> Spectrum:
    """Get the spectrum at a detection's peak. It is kept after the lines leave the buffer."""
    entry = service.detection_log.get(id)
    if entry.spectrum is None:
        raise Refusal("not_found", f"Detection {id} has no spectrum.")
    return Spectrum(
        line=entry.found.line,
        sample=entry.found.sample,
        wavelength_nm=None if entry.wavelength_nm is None else entry.wavelength_nm.tolist(),
        values=as_numbers(entry.spectrum),
        scores=None,
    )


async def _feed_place(service: TheService) -> AsyncIterator[None]:
    """Refuse a new feed if too many are open. Otherwise hold a place for it until it ends."""
    with service.feeds.place():
        yield


@router.get(
    "/v1/feed",
    response_class=EventSourceResponse,
    response_description="Each event's data is a Detection.",
    responses=FEED_PROBLEMS,
    dependencies=[Depends(_feed_place)],
)
async def feed(
    service: TheService,
    last_event_id: Annotated[int, Header(ge=0, description="Resume after this event.")] = 0,
) -> AsyncIterator[ServerSentEvent]:
    """Follow detections as server-sent events: the kept ones, then each new one or verdict."""
    log = service.detection_log
    # An id above the log's revision dates from before the service restarted, so send everything.
    revision = last_event_id if last_event_id <= log.revision else 0
    yield ServerSentEvent(comment="open")  # some clients wait for the first bytes
    while not service.stopping.is_set():
        for entry in log.changed_since(revision)[:MOST_EVENTS_PER_POLL]:
            data, revision = _to_schema(entry).model_dump_json(by_alias=True), entry.revision
            yield ServerSentEvent(raw_data=data, id=str(revision))
        await asyncio.sleep(FEED_POLL_S)


def _to_schema(entry: LogEntry) -> Detection:
    fields = msgspec.to_builtins(entry.found) | asdict(entry)
    described: Detection = Detection.model_validate(fields | {"has_picture": bool(entry.picture)})
    return described
