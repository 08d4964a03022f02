"""`Detector`, which binds a model to a calibration and a back end so that it can score data.

Pixel Mode scores each pixel alone with the student, the model's small network. Context Mode
uses the neighbours too. The data's level is its overall brightness; a level far
from the training data's shows that the data is in other units.
"""

import logging
import os
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.model.model import Model, TeacherGraph
from hyperswath_core.model.model_file import load_model
from hyperswath_core.model.parity import ModelTestVectors
from hyperswath_core.sensor.bands import Bands
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_core.sensor.level import (
    LEVEL_LIMITS_FEW_PIXELS,
    PLAUSIBLE_LEVELS,
    LevelCheck,
    sample_pixels,
)
from hyperswath_core.sensor.resampling import find_resampling
from hyperswath_runtime.backends.base import Backend
from hyperswath_runtime.backends.choice import CPU_ORDER, backend_class, choose_backend
from hyperswath_runtime.backends.cpu.backend import NumbaBackend
from hyperswath_runtime.backends.cpu.picking import PixelPicker
from hyperswath_runtime.context.scored_tiles import frozen_tiles
from hyperswath_runtime.context.tiling import ContextMode, TileScorer
from hyperswath_runtime.threads import thread_count

log = logging.getLogger(__name__)

ALL = slice(None)
# See `NumbaBackend.score_and_pick`.
FirstStage = Callable[[Sequence[Array]], tuple[Array, tuple[Array, Array] | None]]
# Looking up `np.ndarray` on each call would add measurably to the time to score one spectrum.
NDARRAY = np.ndarray


class Detector:
    """Scores spectra and cubes with a model as it was trained. A `Flight` makes it adapt.

    Scores are float32 log-odds, one per class; NaN marks a pixel that was not valid. If the data's
    `bands` are given, the detector takes spectra in those bands, and `student` is the model's
    student refitted to them.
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
        student, typical = model.student, model.band_rms
        self.resampling = find_resampling(
            model.bands, student.bands, student.used, bands or Bands()
        )
        if self.resampling:
            student, typical = (
                student.resampled(self.resampling),
                self.resampling.approximate_inverse(typical),
            )
            log.warning(
                "The data's bands differ from the model's, so %d of its %d are resampled to the "
                "model's %d.",
                *(len(student.used), student.bands, len(model.student.used)),
            )
        self.student = student
        self.calibration.check(student.bands, student.used)
        self.backend = choose_backend(backend, model)
        self._engine = backend_class(self.backend)(student, self.calibration, self.threads)
        self._spectrum_shape = None if self.calibration.samples else (student.bands,)
        self._score_spectrum = self._engine.score_spectrum
        self._level_check = LevelCheck(typical)
        # One uncalibrated value of the brightest band is nearly always enough to show that the
        # units are right. The full level check runs only if that value is outside these bounds:
        # `_low` and `_high` for a single spectrum, and `_usual_range` for a cube.
        self._brightest_band = int(student.used[typical.argmax()])
        self._low, self._high = self._raw_values(
            typical.max() * np.array(LEVEL_LIMITS_FEW_PIXELS[0])
        )
        self._usual_range = self._raw_values(typical.max() * np.array(PLAUSIBLE_LEVELS))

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
        """Load a model file and return a detector for it.

        If `dark` and `white` are given, each (samples, bands), the cubes to be scored must hold raw
        counts. Without them, values are divided by `scale`. Give `wavelength_nm` where the cubes'
        band centres may differ from the model's.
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
        """Score a cube, a line or a spectrum in Pixel Mode.

        The input is (lines, samples, bands), (samples, bands) or (bands,). The result has classes
        in place of bands.
        """
        if type(cube) is not NDARRAY:
            cube = np.asarray(cube)
        if cube.shape == self._spectrum_shape:
            value = cube.item(self._brightest_band)
            try:
                if self._low < value < self._high or self._low < -value < self._high:
                    return self._score_spectrum(cube)
            except TypeError:  # not a real number; `check_level` raises a clearer error
                pass
            self.check_level(cube[None, None])
            return self._score_spectrum(cube)
        lines = cube[None] if cube.ndim == 2 else cube
        self._check_quickly(lines)
        scores = self.score_parts([lines])
        return np.asarray(scores[0]) if cube.ndim == 2 else scores

    def score_parts(self, parts: Sequence[Array]) -> Array:
        """Score consecutive blocks of lines in Pixel Mode, without copying them into one array.

        The blocks must have the same width and type. This does not check their level; call
        `check_level` for that.
        """
        for part in parts:
            self.check(part.shape, part.dtype)
        if len({(part.shape[1], part.dtype) for part in parts}) != 1:
            raise InputError("The blocks of lines must share one width and one type.")
        if filled := [part for part in parts if part.size]:
            return self._engine.score(filled)
        return np.empty((sum(map(len, parts)), parts[0].shape[1], len(self.classes)), np.float32)

    def with_gains(self, gains: Array) -> Callable[[Sequence[Array]], Array]:
        """Return a back end's `score` that first multiplies the model's used bands by `gains`."""
        engine, own_gains = self._engine_for(gains)
        return partial(engine.score, gains=own_gains)

    def first_stage(self, gains: Array, gate: Array) -> FirstStage:
        """Return `with_gains`, made to also pick the pixels that score over `gate` if it can."""
        engine, own_gains = self._engine_for(gains)
        if isinstance(engine, NumbaBackend):
            return partial(engine.score_and_pick, gains=own_gains, gate=gate, picker=self._picker)
        return lambda parts: (engine.score(parts, own_gains), None)

    def _engine_for(self, gains: Array) -> tuple[Backend, Array | None]:
        """Return a back end, and the gains to give it so that these are applied."""
        if not self.resampling:
            return self._engine, gains
        # The gains come after resampling, so they change the weights, which a GPU engine holds.
        backend = backend_class(self.backend if self.backend in CPU_ORDER else CPU_ORDER[0])
        student = self.model.student.with_gains(gains).resampled(self.resampling)
        return backend(student, self.calibration, self.threads), None

    def pick(self, parts: Sequence[Array], lines: Array, samples: Array) -> Array:
        """Return some pixels of consecutive blocks of lines as `calibrated` does."""
        return self.in_model_bands(self._picker(parts, lines, samples))

    def calibrated(self, raw: Array, samples: slice | Array = ALL) -> Array:
        """Return raw spectra from these samples of a line as the model's used bands, or as NaN."""
        return self.in_model_bands(self.calibration.apply(raw, self.student.used, samples))

    def in_model_bands(self, values: Array) -> Array:
        return self.resampling(values) if self.resampling else values

    def context(self, cube: Any, lines: slice = ALL, samples: slice = ALL) -> Array:
        """Score a (lines, samples, bands) cube in Context Mode, as (lines, samples, classes).

        `lines` and `samples` select a part of the cube to score.
        """
        cube = np.asarray(cube)
        self._check_quickly(cube)
        part = range(len(cube))[lines], range(cube.shape[1])[samples]
        if any(span.step != 1 for span in part):
            raise InputError("Context Mode takes consecutive lines and samples.")
        down, across = (slice(span.start, span.start + len(span)) for span in part)
        return self.context_part(cube, down, across)

    def context_part(self, cube: Array, lines: slice, samples: slice) -> Array:
        """Do what `context` does, with no checks. The slices must give both their ends."""
        return self.context_mode.score(cube, self.pick, lines, samples, self._frozen_tiles)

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
        """Raise InputError if pixels sampled from the lines are not in the training data's units.

        Returns False if the sample held no valid pixel to judge by.
        """
        self.check(lines.shape, lines.dtype)
        pixels = sample_pixels(lines, self.calibration, self.student.used)
        self._level_check(pixels)
        return bool(len(pixels))

    def _check_quickly(self, lines: Array) -> None:
        """Check the shape and type, and the level too unless the middle pixel looks usual."""
        self.check(lines.shape, lines.dtype)
        middle = len(lines) // 2, lines.shape[1] // 2, self._brightest_band
        if lines.size and not self._usual_range[0] < lines.item(middle) < self._usual_range[1]:
            self.check_level(lines)

    def _raw_values(self, values: Array) -> list[float]:
        """Convert calibrated values of the brightest band to raw ones, for the middle sample."""
        gain, offset = self.calibration.affine(np.array([self._brightest_band]))
        return list(map(float, (values - offset[len(gain) // 2]) / gain[len(gain) // 2]))

    @cached_property
    def _picker(self) -> PixelPicker:
        return PixelPicker(self.calibration, self.student.used)

    @cached_property
    def _frozen_tiles(self) -> TileScorer:
        return frozen_tiles(self.model, self.context_mode)

    @cached_property
    def context_mode(self) -> ContextMode:
        return self._checked_context(self.model.teacher, self.model.vectors["context"])

    @cached_property
    def adapted_context_mode(self) -> ContextMode:
        """The teacher that takes adapted pixel scores, for a model that can adapt."""
        prior = self.model.adaptation
        assert prior
        return self._checked_context(prior.teacher, prior.teacher_vectors)

    def _checked_context(self, teacher: TeacherGraph, vectors: ModelTestVectors) -> ContextMode:
        mode = ContextMode(teacher, self._engine)
        mode.check_scores(vectors)
        return mode
