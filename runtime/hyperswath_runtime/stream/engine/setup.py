"""What a runtime scores with: its model, its false-alarm rate and its references."""

from dataclasses import dataclass

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.model.model import Model
from hyperswath_core.scenes.references import ReferenceFile
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.adaptation.fitting import adapter_of
from hyperswath_runtime.adaptation.record import check_rate
from hyperswath_runtime.detector import Detector
from hyperswath_runtime.stream.protocol import wire


@dataclass(frozen=True, eq=False)
class ScoringSetup:
    """The settings that lines are scored with. A command replaces them with a new instance."""

    model: Model
    false_alarm_rate: float
    dark: ReferenceFile | Array | None = None  # an array if it was taken in flight
    white: ReferenceFile | Array | None = None
    saturation: float | None = None
    backend: str = "auto"
    threads: int | None = None
    frozen: bool = False
    dark_alone: bool = False  # True if the run was started with a dark and no white

    @property
    def adapts(self) -> bool:
        return bool(self.model.adaptation) and not self.frozen

    @property
    def thresholds(self) -> Array:
        """The model's own thresholds, which hold until a stream has been adapted to."""
        return self.model.thresholds["pixel"].at(self.false_alarm_rate)

    def check_rate(self) -> None:
        """Raise InputError for an invalid false-alarm rate, and report an extrapolated one."""
        check_rate(self.model, "pixel", self.false_alarm_rate, self.frozen)

    def references(self, start: wire.Start) -> list[Array | None]:
        """Return the dark and white references for this stream, with None for a missing one."""
        saturation_level = self._saturation(start)
        return [
            x.mean(saturation_level) if isinstance(x, ReferenceFile) else x
            for x in (self.dark, self.white)
        ]

    def calibration(self, start: wire.Start) -> Calibration:
        dark, white = self.references(start)
        # A dark taken in flight waits for its white, unless the model is known to need none.
        needs_white = not (self.dark_alone or self.model.training.get("references") == "dark alone")
        if dark is None or (white is None and needs_white):
            dark = white = None
        return Calibration(dark, white, start.scale, start.ignore, self._saturation(start))

    def detector(self, start: wire.Start | None) -> Detector:
        """Return a detector for the stream, or raise InputError if the model does not fit it.

        With no stream, the detector serves only to check that the model runs.
        """
        if self.adapts:
            adapter_of(self.model)  # it is cached, and slow to make the first time
        if start is None:
            return Detector(self.model, None, self.backend, self.threads)
        detector = Detector(
            self.model, self.calibration(start), self.backend, self.threads, wire.bands_of(start)
        )
        detector.check((1, start.samples, start.bands), np.dtype(start.dtype))
        return detector

    def _saturation(self, start: wire.Start) -> float | None:
        return self.saturation or start.saturation
