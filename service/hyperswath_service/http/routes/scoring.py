"""The routes that run Context Mode or STIM on an uploaded tile or a window of the buffer."""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query, Request, Response

from hyperswath_runtime.stim.fusion import CLASSES
from hyperswath_service.analysis.models import context_margin
from hyperswath_service.buffer.stream_buffer import StreamBuffer
from hyperswath_service.buffer.tile import Margin, Tile
from hyperswath_service.http.bodies import JSON, NPY, PNG, RequestBody
from hyperswath_service.http.routes.common import (
    BODY_CAUSES,
    WINDOW_CAUSES,
    TheService,
    binary,
    negotiate,
    problems,
    takes,
)
from hyperswath_service.http.schemas import Scored, ScoreQuery, Window
from hyperswath_service.http.scored_tile import ScoredTile, as_npy
from hyperswath_service.service import Service

router = APIRouter(tags=["Scoring"])
Options = Annotated[ScoreQuery, Query()]
OPENAPI_OPTIONS: dict[str, Any] = {
    "response_model": Scored,
    "openapi_extra": takes(Window, NPY),
    "responses": problems(*BODY_CAUSES, *WINDOW_CAUSES, "model_differs", "not_acceptable")
    | binary(
        "By Accept: a summary, the (lines, samples, classes) scores, or a picture.",
        *(NPY, PNG),
        model="Context Mode's model.",
        background="The first and last line that STIM compared a window with.",
    ),
}


@router.post("/v1/context", **OPENAPI_OPTIONS)
async def context_mode(request: Request, options: Options, service: TheService) -> Response:
    """Score a tile in the model's units, or a window with the lines and samples around it."""
    model = service.model()
    rate = options.false_alarm_rate or service.false_alarm_rate
    model.thresholds["context"].at(rate)  # refuses a rate that is out of range

    def score(tile: Tile, _: StreamBuffer | None) -> ScoredTile:
        found = service.models.context(model, tile, rate)
        return ScoredTile(tile, found.scores, model.classes, found.thresholds, found.used, model.id)

    return await _answer(request, options, service, context_margin(model), score)


@router.post("/v1/stim", summary="STIM", **OPENAPI_OPTIONS)
async def stim(request: Request, options: Options, service: TheService) -> Response:
    """Find anomalies: in a tile against itself, or in a window against the latest lines."""

    def score(tile: Tile, buffer: StreamBuffer | None) -> ScoredTile:
        if buffer:
            scores, background = service.anomalies.of_window(buffer, tile)
            baseline, lines = background.baseline, background.lines
        else:
            (scores, baseline), lines = service.anomalies.of_upload(tile.cube), None
        threshold = np.array([baseline.threshold(options.false_alarm_rate)], np.float32)
        return ScoredTile(tile, scores, CLASSES, threshold, baseline.used, background=lines)

    return await _answer(request, options, service, service.anomalies.margin, score)


async def _answer(
    request: Request,
    options: ScoreQuery,
    service: Service,
    margin: Margin,
    score: Callable[[Tile, StreamBuffer | None], ScoredTile],
) -> Response:
    """Get the tile from the upload or the buffer, score it, and respond in the accepted format."""
    kind, body = negotiate(request, JSON, NPY, PNG), RequestBody(request, NPY, JSON)

    def job(tile: Tile, buffer: StreamBuffer | None) -> Response:
        result = score(tile, buffer)
        headers = {"Hyperswath-Model": result.model} if result.model else {}
        if lines := result.background:
            headers["Hyperswath-Background"] = f"{lines[0]}-{lines[-1]}"
        if kind == JSON:
            summary = result.summary(options.picture).model_dump_json(by_alias=True)
            return Response(summary, headers=headers, media_type=kind)
        content = as_npy(result.scores) if kind == NPY else result.png()
        return Response(content, headers=headers, media_type=kind)

    if body.type == NPY:
        header = await body.npy_header()
        with service.scoring.place(header.nbytes):
            tile = Tile.of(await body.npy_data(header))
            return await service.scoring.run_in_place(lambda: job(tile, None))
    window = await body.json(Window)
    buffer = service.follower.buffer_of(window.stream)
    lines, samples = window.spans(buffer.start.samples)
    with service.scoring.place(buffer.size_of(lines, samples, margin)):
        # Copy the window now, or its lines could leave the buffer while the job waits its turn.
        tile = await service.buffer_reads.run(lambda: buffer.window(lines, samples, margin))
        return await service.scoring.run_in_place(lambda: job(tile, buffer))
