"""Averaging lines into a dark or white reference, from a file or in flight."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from hyperswath_core.arrays import Array, spans
from hyperswath_core.scenes.array_files import array_scene
from hyperswath_core.scenes.raster_files import open_raster
from hyperswath_core.sensor.calibration import Calibration

VALUES_AT_ONCE = 1 << 23


class ReferenceAverage:
    """A running mean of lines that skips saturated and fill values, as `calibration` defines."""

    def __init__(self, samples: int, bands: int, calibration: Calibration) -> None:
        self._calibration = calibration
        self._total, self._count = np.zeros((2, samples, bands))
        self.highest = 0.0  # the largest value that went into the mean

    def add(self, lines: Array) -> None:
        for span in spans(len(lines), max(1, VALUES_AT_ONCE // self._total.size)):
            usable = self._calibration.usable(lines[span])
            self._total += lines[span].sum(0, np.float64, where=usable)
            self._count += usable.sum(0)
            self.highest = max(self.highest, float(lines[span].max(where=usable, initial=0)))

    @cached_property
    def mean(self) -> Array:
        """The float64 (samples, bands) mean, with NaN where no line had a usable value.

        It is cached, so read it only after all lines have been added.
        """
        return np.asarray(self._total / np.where(self._count, self._count, np.nan))


class ReferenceFile:
    """A file of dark or white lines. It is read before the camera's saturation level is known.

    If `lines` is given, it stands for the file's contents, and `path` is only a name.
    """

    def __init__(self, path: Path, lines: Array | None = None) -> None:
        self.path, self._lines = path, lines
        self._averages: dict[float | None, ReferenceAverage] = {None: self._read(None)}

    def mean(self, saturation: float | None = None) -> Array:
        """Return the mean without saturated values.

        The file is read again only if it has a value that reaches `saturation`.
        """
        if saturation is not None and saturation > self._averages[None].highest:
            saturation = None
        if saturation not in self._averages:
            self._averages[saturation] = self._read(saturation)
        return self._averages[saturation].mean

    def _read(self, saturation: float | None) -> ReferenceAverage:
        if self._lines is None:
            file = open_raster(self.path, (3, 2))
        else:
            file = array_scene(self.path, self._lines, (3, 2))
        lines, stated = file.cube, file.calibration
        if lines.shape[2] == 1 and not file.storage.startswith("ENVI"):
            lines = lines.transpose(2, 0, 1)  # a 2-D array is one line of (samples, bands)
        if len(lines) == 1 and lines.dtype.kind == "f":
            # One line of floats is already a mean. It may have been scaled above the saturation
            # level, as for a grey panel, so higher values are kept.
            calibration = replace(stated, ignore=stated.ignore or saturation)
        else:
            calibration = replace(stated, saturation=saturation or stated.saturation)
        average = ReferenceAverage(lines.shape[1], lines.shape[2], calibration)
        average.add(lines)
        return average
