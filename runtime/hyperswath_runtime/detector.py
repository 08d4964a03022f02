"""A model made ready to score."""

import logging
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.model.model import Model
from hyperswath_core.model.model_file import load_model
from hyperswath_core.sensor.bands import Bands
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_core.sensor.level import LIMITS_OF_FEW, USUAL_LEVELS, LevelCheck, sample_pixels
from hyperswath_core.sensor.resampling import find_resampling
from hyperswath_runtime.backends.choice import backend_class, choose_backend
from hyperswath_runtime.context_mode import ContextMode
from hyperswath_runtime.threads import thread_count

log = logging.getLogger(__name__)

ALL = slice(None)
NDARRAY = np.ndarray  # looking it up in `np` shows in the time of one spectrum


class Detector:
    """Scores are float32 log-odds, one per class; NaN marks a pixel that was not valid.

    Given the data's `bands`, it takes spectra in those: `student` is the model's, refitted to them.
    """

    def __init__(
        self,
        model: Model,
        calibration: Calibration | None = None,
        backend: str = "auto",
        threads: int | None = None,
        bands: Bands | None = None,
    ) -> None:
        self.model, self.calibration = model, calibration or Calibration()
        self.threads = thread_count(threads)
        student, typical = model.student, model.typical
        self.resampling = find_resampling(
            model.bands, student.bands, student.used, bands or Bands()
        )
        if self.resampling:
            student, typical = (
                student.resampled(self.resampling),
                self.resampling.spread_back(typical),
            )
            log.warning(
                "The data's bands differ from the model's, so %d of its %d are resampled to the "
                "model's %d. The false-alarm rate may differ from the one asked for.",
                *(len(student.used), student.bands, len(model.student.used)),
            )
        self.student = student
        self.calibration.check(student.bands, student.used)
        self.backend = choose_backend(backend, model)
        self._engine = backend_class(self.backend)(student, self.calibration, self.threads)
        self._spectrum_shape = None if self.calibration.samples else (student.bands,)
        self._score_spectrum = self._engine.score_spectrum
        self._level = LevelCheck(typical)
        # One stored value of the brightest band nearly always shows that the units are right.
        self._band = int(student.used[typical.argmax()])
        self._low, self._high = self._stored(typical.max() * np.array(LIMITS_OF_FEW[0]))
        self._usual = self._stored(typical.max() * np.array(USUAL_LEVELS))

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        backend: str = "auto",
        threads: int | None = None,
        dark: Array | None = None,
        white: Array | None = None,
        saturation: float | None = None,
        scale: float = 1.0,
        wavelength_nm: Array | None = None,
        fwhm_nm: Array | None = None,
    ) -> "Detector":
        """With `dark` and `white`, each (samples, bands), the cubes to come hold raw counts.

        Without them, values are divided by `scale`. Give `wavelength_nm` where the cubes' band
        centres may differ from the model's.
        """
        dark, white, wavelength_nm, fwhm_nm = (
            None if x is None else np.array(x, np.float64)
            for x in (dark, white, wavelength_nm, fwhm_nm)
        )
        calibration = Calibration(dark, white, scale, saturation=saturation)
        bands = Bands(wavelength_nm, fwhm_nm)
        return cls(load_model(Path(path)), calibration, backend, threads, bands)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.model.classes

    def score(self, cube: Any) -> Array:
        """Pixel Mode: (lines, samples, bands), (samples, bands) or (bands,) to (..., classes)."""
        if type(cube) is not NDARRAY:
            cube = np.asarray(cube)
        if cube.shape == self._spectrum_shape:
            value = cube.item(self._band)
            try:
                if self._low < value < self._high or self._low < -value < self._high:
                    return self._score_spectrum(cube)
            except TypeError:  # not a real number, which the check puts into words
                pass
            self.check_level(cube[None, None])
            return self._score_spectrum(cube)
        lines = cube[None] if cube.ndim == 2 else cube
        self._glance(lines)
        scores = self.score_parts([lines])
        return np.asarray(scores[0]) if cube.ndim == 2 else scores

    def score_parts(self, parts: Sequence[Array]) -> Array:
        """Pixel Mode on consecutive runs of lines of one width and type, without joining them.

        Their level is left to `check_level`.
        """
        for part in parts:
            self.check(part.shape, part.dtype)
        if len({(part.shape[1], part.dtype) for part in parts}) != 1:
            raise InputError("The runs of lines must share one width and one type.")
        if filled := [part for part in parts if part.size]:
            return self._engine.score(filled)
        return np.empty((sum(map(len, parts)), parts[0].shape[1], len(self.classes)), np.float32)

    def context(self, cube: Any, lines: slice = ALL, samples: slice = ALL) -> Array:
        """Context Mode: (lines, samples, bands) to (lines, samples, classes), or that part."""
        cube = np.asarray(cube)
        self._glance(cube)
        part = range(len(cube))[lines], range(cube.shape[1])[samples]
        if any(span.step != 1 for span in part):
            raise InputError("Context Mode takes consecutive lines and samples.")
        down, across = (slice(span.start, span.start + len(span)) for span in part)
        return self._context.score(cube, self.calibration, down, across)

    def check(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        """Raise InputError unless a cube of this shape and type can be scored."""
        bands, samples = self.student.bands, self.calibration.samples
        if dtype.kind not in "fiu":
            raise InputError(f"The data must be real numbers, not {dtype}.")
        if shape and shape[-1] != bands:
            raise InputError(
                f"The model takes {bands} bands and the data has {shape[-1]}. Other bands are "
                "resampled only where the wavelengths of both are known."
            )
        if len(shape) != 3:
            why = ", because dark and white belong to whole lines" if samples else ""
            raise InputError(f"Expected (lines, samples, bands){why}; got the shape {shape}.")
        if samples not in (None, shape[1]):
            raise InputError(f"Dark and white have {samples} samples and the data has {shape[1]}.")

    def check_level(self, lines: Array) -> bool:
        """Raise InputError if a sample of these lines is in other units than the training data.

        False means that the sample held no valid pixel to judge by.
        """
        self.check(lines.shape, lines.dtype)
        pixels = sample_pixels(lines, self.calibration, self.student.used)
        self._level(pixels)
        return bool(len(pixels))

    def _glance(self, lines: Array) -> None:
        """`check_level`, unless one value in the middle shows that there is no need."""
        self.check(lines.shape, lines.dtype)
        middle = len(lines) // 2, lines.shape[1] // 2, self._band
        if lines.size and not self._usual[0] < lines.item(middle) < self._usual[1]:
            self.check_level(lines)

    def _stored(self, values: Array) -> list[float]:
        """What the middle sample stores for these values of the brightest band."""
        gain, offset = self.calibration.affine(np.array([self._band]))
        return list(map(float, (values - offset[len(gain) // 2]) / gain[len(gain) // 2]))

    @cached_property
    def _context(self) -> ContextMode:
        mode = ContextMode(self.model.teacher, self._engine, self.resampling)
        mode.prove(self.model.vectors["context"])
        return mode
