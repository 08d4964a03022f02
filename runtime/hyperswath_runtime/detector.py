"""A model made ready to score."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.calibration import Calibration
from hyperswath_core.errors import InputError
from hyperswath_core.model import Model
from hyperswath_core.model_file import load_model
from hyperswath_runtime.backends import backend_class, choose_backend
from hyperswath_runtime.context import ContextMode


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Detector:
    """Scores are float32 log-odds, one per class; NaN marks a pixel that was not valid."""

    def __init__(
        self,
        model: Model,
        calibration: Calibration | None = None,
        backend: str = "auto",
        threads: int | None = None,
    ) -> None:
        if threads is not None and threads < 1:
            raise InputError(f"The number of threads must be at least 1, not {threads}.")
        self.model, self.calibration = model, calibration or Calibration()
        self.threads = threads or available_cores()
        self.calibration.check(model.student.bands, model.student.used)
        self.backend = choose_backend(backend, model)
        self._engine = backend_class(self.backend)(model.student, self.calibration, self.threads)
        self._spectrum_shape = None if self.calibration.samples else (model.student.bands,)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        backend: str = "auto",
        threads: int | None = None,
        dark: Array | None = None,
        white: Array | None = None,
        saturation: float | None = None,
    ) -> "Detector":
        """With `dark` and `white`, each (samples, bands), the cubes to come hold raw counts."""
        dark, white = (None if x is None else np.array(x, np.float64) for x in (dark, white))
        calibration = Calibration(dark, white, saturation=saturation)
        return cls(load_model(Path(path)), calibration, backend, threads)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.model.classes

    def score(self, cube: Any) -> Array:
        """Pixel Mode: (lines, samples, bands), (samples, bands) or (bands,) to (..., classes)."""
        cube = np.asarray(cube)
        if cube.shape == self._spectrum_shape and cube.dtype.kind in "fiu":
            return self._engine.score_spectrum(cube)
        if cube.ndim == 2:
            return np.asarray(self.score_parts([cube[None]])[0])
        return self.score_parts([cube])

    def score_parts(self, parts: Sequence[Array]) -> Array:
        """Pixel Mode on consecutive runs of lines of one width and type, without joining them."""
        for part in parts:
            self.check(part.shape, part.dtype)
        if len({(part.shape[1], part.dtype) for part in parts}) != 1:
            raise InputError("The runs of lines must share one width and one type.")
        if filled := [part for part in parts if part.size]:
            return self._engine.score(filled)
        return np.empty((sum(map(len, parts)), parts[0].shape[1], len(self.classes)), np.float32)

    def context(self, cube: Any, lines: slice = slice(None)) -> Array:
        """Context Mode: (lines, samples, bands) to (lines, samples, classes), or those `lines`."""
        cube = np.asarray(cube)
        self.check(cube.shape, cube.dtype)
        start, stop, step = lines.indices(len(cube))
        if step != 1:
            raise InputError("Context Mode takes consecutive lines.")
        return self._context.score(cube, self.calibration, slice(start, max(start, stop)))

    def check(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        """Raise InputError unless a cube of this shape and type can be scored."""
        bands, samples = self.model.student.bands, self.calibration.samples
        if dtype.kind not in "fiu":
            raise InputError(f"The data must be real numbers, not {dtype}.")
        if shape and shape[-1] != bands:
            raise InputError(f"The model takes {bands} bands and the data has {shape[-1]}.")
        if len(shape) != 3:
            why = ", because dark and white belong to whole lines" if samples else ""
            raise InputError(f"Expected (lines, samples, bands){why}; got the shape {shape}.")
        if samples not in (None, shape[1]):
            raise InputError(f"Dark and white have {samples} samples and the data has {shape[1]}.")

    @cached_property
    def _context(self) -> ContextMode:
        mode = ContextMode(self.model.teacher, self._engine)
        mode.prove(self.model.vectors["context"])
        return mode
