"""The routes that read the buffer: its extent, tiles, spectra and the waterfall picture."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from hyperswath_service.analysis.models import context_margin
from hyperswath_service.buffer.colours import picture
from hyperswath_service.buffer.stream_buffer import overlap
from hyperswath_service.buffer.tile import MAX_PIXELS
from hyperswath_service.http.bodies import NPY, PNG
from hyperswath_service.http.routes.common import (
    WINDOW_CAUSES,
    TheService,
    binary,
    negotiate,
    problems,
)
from hyperswath_service.http.schemas import Extent, Gap, Pixel, Spectrum, TileQuery
from hyperswath_service.http.scored_tile import as_npy, as_numbers
from hyperswath_service.refusal import Refusal

router = APIRouter(tags=["Buffer"])
WATERFALL_LINES = 2048


@router.get("/v1/buffer", responses=problems("no_stream", "busy"))
async def extent(service: TheService) -> Extent:
    """The lines that the buffer holds, and the gaps in them."""
    buffer, margin = service.follower.buffer_of(""), context_margin(service.models.own)
    with suppress(Refusal):
        margin = context_margin(service.model())
    start, lines = buffer.start, buffer.lines
    gaps = await service.buffer_reads.run(lambda: buffer.gaps(lines))
    return Extent(
        line=lines.start,
        lines=len(lines),
        stream=start.stream,
        stream_number=buffer.number,
        ended=buffer.end is not None,
        samples=start.samples,
        bands=start.bands,
        dtype=start.dtype,
        size_bytes=len(buffer.memory),
        capacity_lines=buffer.capacity,
        margin=max(margin.reach + 2 * (margin.stride - 1), service.anomalies.margin.reach),
        # Lines that were overwritten in the meantime look like a gap at the start.
        gaps=[
            Gap(line=gap.start, lines=len(gap), reason=reason)
            for gap, reason in gaps
            if gap.stop > buffer.lines.start
        ],
    )


@router.get(
    "/v1/tile",
    response_class=Response,
    responses=problems(*WINDOW_CAUSES, "not_acceptable")
    | binary(
        "By Accept: the array, or a colour picture.", NPY, PNG, model="The model of the scores."
    ),
)
async def tile(
    request: Request, window: Annotated[TileQuery, Query()], service: TheService
) -> Response:
    """Get a window of the buffer, as an array or a colour picture."""
    kind = negotiate(request, NPY) if window.values == "scores" else negotiate(request, NPY, PNG)
    buffer = service.follower.buffer_of(window.stream)

    def job() -> Response:
        found = buffer.window(*window.spans(buffer.start.samples))
        if kind == PNG:
            return Response(picture(buffer, found.lines, found.samples), media_type=PNG)
        if window.values == "scores":
            scores, model = buffer.pixel_scores(found.lines, found.samples)
            return Response(as_npy(scores), headers={"Hyperswath-Model": model}, media_type=NPY)
        values = found.cube if window.values == "raw" else found.by_band()
        return Response(as_npy(values), media_type=NPY)

    return await service.buffer_reads.run(job)


@router.get("/v1/spectrum", responses=problems(*WINDOW_CAUSES))
async def spectrum(pixel: Annotated[Pixel, Query()], service: TheService) -> Spectrum:
    """Get one pixel's spectrum, in the model's units."""
    buffer = service.follower.buffer_of(pixel.stream)
    at = range(pixel.line, pixel.line + 1), range(pixel.sample, pixel.sample + 1)
    values = await service.buffer_reads.run(lambda: buffer.window(*at).by_band()[0, 0])
    scores = None
    with suppress(Refusal):
        scores = as_numbers(buffer.pixel_scores(*at)[0][0, 0])
    return Spectrum(
        line=pixel.line,
        sample=pixel.sample,
        wavelength_nm=buffer.start.wavelength_nm,
        values=as_numbers(values),
        scores=scores,
    )


@router.get(
    "/v1/waterfall",
    response_class=Response,
    responses=problems("no_stream", "bad_input", "busy")
    | binary(
        "A colour picture, clear in the gaps.",
        PNG,
        line="The picture's first line.",
        stream="The stream's number.",
    )
    | {204: {"description": "There is no line from that one on."}},
)
async def waterfall(
    service: TheService,
    line: Annotated[int, Query(ge=0, le=2**53, description="The first line wanted.")] = 0,
) -> Response:
    """Get a colour picture of the newest lines, up to 2,048 of them."""
    buffer = service.follower.buffer_of("")
    width, held = buffer.start.samples, buffer.lines
    lines = overlap(held, range(line, held.stop))[-min(WATERFALL_LINES, MAX_PIXELS // width) :]
    if not lines:
        return Response(status_code=204)
    content = await service.buffer_reads.run(lambda: picture(buffer, lines, range(width)))
    headers = {"Hyperswath-Line": str(lines.start), "Hyperswath-Stream": str(buffer.number)}
    return Response(content, headers=headers | {"Cache-Control": "no-store"}, media_type=PNG)
