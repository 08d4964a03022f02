"""Recent detections and anomalies, paged and as a live feed."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Header, Path, Query, Response
from fastapi.responses import StreamingResponse
from msgspec.structs import asdict
from pydantic import Field
from starlette.types import Receive, Scope, Send

from hyperswath_service.bodies import PNG
from hyperswath_service.ledger import Entry, Verdict
from hyperswath_service.refusal import Refusal
from hyperswath_service.results import as_numbers
from hyperswath_service.routes.common import TheService, binary, problems
from hyperswath_service.schemas import Asked, Count, Detection, DetectionPage, Spectrum
from hyperswath_service.service import Service

router = APIRouter(tags=["Detections"])
Id = Annotated[int, Path(ge=1, le=2**53)]
ONE = problems("not_found", "bad_input")
EVENTS = "text/event-stream"
FEED_S, MOST_AT_ONCE, KEEP_ALIVE_TURNS = 0.1, 200, 100


class PageQuery(Asked):
    before: Count | None = Field(None, description="Only those with a lower id.")
    verdict: list[Verdict] = Field([], description="Only those with one of these.")
    limit: int = Field(100, ge=1, le=500)


@router.get("/v1/detections", responses=problems("bad_input"))
async def recent_detections(
    page: Annotated[PageQuery, Query()], service: TheService
) -> DetectionPage:
    """The latest 2,000, the newest first."""
    entries = [
        entry
        for entry in service.ledger.newest_first()
        if (not page.before or entry.id < page.before)
        and (not page.verdict or entry.verdict in page.verdict)
    ]
    return DetectionPage(
        detections=[_described(entry) for entry in entries[: page.limit]],
        next_before=entries[page.limit - 1].id if len(entries) > page.limit else None,
    )


@router.get("/v1/detections/{id}", responses=ONE)
async def detection(id: Id, service: TheService) -> Detection:
    """One, as it stands."""
    return _described(service.ledger.get(id))


@router.get(
    "/v1/detections/{id}/picture",
    response_class=Response,
    responses=ONE | binary("25 x 25 pixels, with the peak in the middle.", PNG),
)
async def detection_picture(id: Id, service: TheService) -> Response:
    """Its surroundings in colour. It outlasts the buffer."""
    if not (content := service.ledger.get(id).picture):
        raise Refusal("not_found", f"Detection {id} has no picture.")
    return Response(content, media_type=PNG)


@router.get("/v1/detections/{id}/spectrum", responses=ONE)
async def detection_spectrum(id: Id, service: TheService) -> Spectrum:
    """Its peak's spectrum. It outlasts the buffer."""
    entry = service.ledger.get(id)
    if entry.spectrum is None:
        raise Refusal("not_found", f"Detection {id} has no spectrum.")
    return Spectrum(
        line=entry.found["line"],
        sample=entry.found["sample"],
        wavelength_nm=None if entry.wavelength_nm is None else entry.wavelength_nm.tolist(),
        values=as_numbers(entry.spectrum),
        scores=None,
    )


@router.get(
    "/v1/feed",
    response_class=Response,
    responses=problems("bad_input", "busy")
    | {200: {"description": "Each event's data is a Detection.", "content": {EVENTS: {}}}},
)
async def feed(
    service: TheService,
    last_event_id: Annotated[int, Header(ge=0, description="Go on after this event.")] = 0,
) -> Response:
    """Server-sent events: those that are kept, then each as it is found and as it is judged."""

    class Feed(StreamingResponse):
        async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
            with service.feeds.place():
                await super().__call__(scope, receive, send)

    # An id from the future is from before the service was restarted.
    revision = last_event_id if last_event_id <= service.ledger.revision else 0
    return Feed(
        _events(service, revision), headers={"Cache-Control": "no-store"}, media_type=EVENTS
    )


async def _events(service: Service, revision: int) -> AsyncIterator[str]:
    quiet = 0
    while not service.stopping.is_set():
        if entries := service.ledger.changed_since(revision)[:MOST_AT_ONCE]:
            revision = entries[-1].revision
            yield "".join(map(_event, entries))
        elif not quiet % KEEP_ALIVE_TURNS:
            yield ":\n\n"
        quiet += 1
        await asyncio.sleep(FEED_S)


def _event(entry: Entry) -> str:
    return f"id: {entry.revision}\ndata: {_described(entry).model_dump_json(by_alias=True)}\n\n"


def _described(entry: Entry) -> Detection:
    return Detection.model_validate(
        entry.found | asdict(entry) | {"has_picture": bool(entry.picture)}
    )
