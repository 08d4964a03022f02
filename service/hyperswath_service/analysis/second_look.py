"""The second look, which scores each Pixel Mode detection again in Context Mode."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from hyperswath_core.errors import HyperswathError
from hyperswath_runtime.detections.record import Detection
from hyperswath_service.analysis.detection_log import LogEntry
from hyperswath_service.analysis.models import ModelStore, context_margin
from hyperswath_service.buffer.colours import picture
from hyperswath_service.buffer.stream_buffer import StreamBuffer, overlap
from hyperswath_service.refusal import Refusal

REACH = 12  # pixels to each side of the peak that the picture shows, and the most that are scored
# Context Mode's threshold is lowered by this many log-odds. The two modes differ by about this much
# on faint targets, and without it those would be rejected by chance.
BENEFIT_OF_DOUBT = 1.0


def look_again(
    entry: LogEntry, buffer: StreamBuffer | None, models: ModelStore, false_alarm_rate: float
) -> LogEntry | None:
    """Return the entry with its verdict, or None if the lines after it have not yet arrived.

    The detection is confirmed if Context Mode, at the same false-alarm rate, flags a pixel within
    its bounds, or nearly does.
    """
    found = entry.found
    try:
        if not buffer or buffer.number != entry.stream_number:
            raise Refusal("left_buffer", "Another stream has begun.")
        if buffer.end is None and buffer.lines.stop <= found.line + REACH:
            return None
        entry = replace(entry, **picture_and_spectrum(buffer, found))
        model = models.get(found.model or "")
        lines, samples = _near_peak(found)
        tile = buffer.window(
            overlap(found.lines, lines), overlap(found.samples, samples), context_margin(model)
        )
        label = model.classes.index(found.label)
        scored = models.context(model, tile, false_alarm_rate, second_look=True)
        margins = (scored.scores - scored.thresholds)[..., label]
        if np.isnan(margins).all():
            raise Refusal("bad_input", "Context Mode found no valid pixel there.")
    except HyperswathError as error:
        if isinstance(error, Refusal) and error.cause == "not_yet":
            return None
        return replace(entry, verdict="skipped", reason=str(error))
    line, sample = np.unravel_index(np.nanargmax(margins), margins.shape)
    score = float(scored.scores[line, sample, label])
    threshold = float(scored.thresholds[line, 0, label]) - BENEFIT_OF_DOUBT
    return replace(
        entry,
        verdict="confirmed" if score > threshold else "rejected",
        context_score=score,
        context_threshold=threshold,
    )


def picture_and_spectrum(buffer: StreamBuffer, found: Detection) -> dict[str, Any]:
    """Return the `LogEntry` fields that preserve a detection after its lines leave the buffer."""
    peak = buffer.window(*_near_peak(found, 0))
    return {
        "picture": picture(buffer, *_near_peak(found)),
        "spectrum": peak.by_band()[0, 0],
        "wavelength_nm": buffer.bands.wavelength_nm,
    }


def _near_peak(found: Detection, reach: int = REACH) -> tuple[range, range]:
    line, sample = found.line, found.sample
    return range(line - reach, line + reach + 1), range(sample - reach, sample + reach + 1)
