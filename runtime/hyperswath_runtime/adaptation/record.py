"""The record of how a range of lines was scored, and the warnings that go with it."""

import logging

import msgspec

from hyperswath_core.model.model import Mode, Model

log = logging.getLogger(__name__)

DRIFT_LIMIT = 2.0  # a larger drift (see `drift.py`) gets a warning
FLOOD_SHARE = 0.05  # a larger share of pixels that score like targets gets a warning
LEAST_FOLLOWED_RATE = 1e-5  # adapted thresholds for lower rates are guesses

DRIFTED = "The data is far from the training data, so the false-alarm rate may not hold."
FLOODED = (
    f"Over {FLOOD_SHARE:.0%} of the pixels in some lines score like targets. If they are not, this "
    "ground resembles the target, and the false-alarm rate does not hold."
)
NOT_ADAPTED = (
    "Some lines have too few valid pixels, or too little detail, to adapt to. They are scored as "
    "with --frozen."
)


class StateRecord(msgspec.Struct, frozen=True):
    """How the lines from `line` on were scored, up to the next record's."""

    line: int
    model: str
    false_alarm_rate: float
    thresholds: list[float]
    gains: list[float] | None  # for the model's used bands; None if the lines were scored frozen
    drift: float | None
    warnings: list[str]

    def same_as(self, other: "StateRecord") -> bool:
        """Return whether the records differ in nothing but their first line."""
        return msgspec.structs.replace(other, line=self.line) == self

    def as_line(self) -> bytes:
        return msgspec.json.encode(self) + b"\n"


def drift_warnings(drift: float | None) -> list[str]:
    return [DRIFTED] if (drift or 0) > DRIFT_LIMIT else []


def check_rate(model: Model, mode: Mode, rate: float, frozen: bool) -> None:
    """Refuse a false-alarm rate that is out of range, and warn of one that may not hold."""
    model.thresholds[mode].at(rate)
    if frozen or not model.adaptation:
        model.thresholds[mode].warn_if_extrapolated(rate)
    elif rate < LEAST_FOLLOWED_RATE:
        log.warning(
            "The threshold for a false-alarm rate of %g is extrapolated: a flight's own pixels "
            "set it well down to %g.",
            *(rate, LEAST_FOLLOWED_RATE),
        )
    if not (frozen or model.adaptation):
        log.info("This model cannot adapt in flight. One trained now with the default recipe can.")
