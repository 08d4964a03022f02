"""How a runtime is set up."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.calibration import Calibration
from hyperswath_core.model import Bands, Model
from hyperswath_runtime.detector import Detector
from hyperswath_runtime.stream import wire


@dataclass(frozen=True)
class Options:
    input: str
    output: str | None = None
    lossless: bool = False
    once: bool = False
    folder: Path | None = None
    keep_raw: bool = True


@dataclass(frozen=True, eq=False)
class Setup:
    """What it scores with. Commands in flight replace it whole."""

    model: Model
    false_alarm_rate: float
    dark: Array | None = None
    white: Array | None = None
    saturation: float | None = None
    backend: str = "auto"
    threads: int | None = None

    @property
    def thresholds(self) -> Array:
        return self.model.thresholds["pixel"].at(self.false_alarm_rate)

    def check_rate(self) -> None:
        thresholds = self.model.thresholds["pixel"]
        thresholds.at(self.false_alarm_rate)
        thresholds.tell_if_extrapolated(self.false_alarm_rate)

    def calibration(self, start: wire.Start) -> Calibration:
        # A dark that is taken in flight waits for its white, and the other way round.
        dark, white = (
            (None, None) if self.dark is None or self.white is None else (self.dark, self.white)
        )
        return Calibration(
            dark, white, start.scale, start.ignore, self.saturation or start.saturation
        )

    def detector(self, start: wire.Start | None) -> Detector:
        """One that fits the stream, or InputError. With no stream, it only proves the model."""
        if start is None:
            return Detector(self.model, None, self.backend, self.threads)
        detector = Detector(
            self.model, self.calibration(start), self.backend, self.threads, bands_of(start)
        )
        detector.check((1, start.samples, start.bands), np.dtype(start.dtype))
        return detector


def bands_of(start: wire.Start) -> Bands:
    lists = (start.wavelength_nm, start.fwhm_nm, start.good)
    return Bands(*(None if values is None else np.array(values) for values in lists))
