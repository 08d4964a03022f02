"""Fill Numba's cache, so that a container takes its first line without compiling."""

import numpy as np

from hyperswath import stim_descriptors
from hyperswath_core.model.student import Student
from hyperswath_core.scenes.background import BackgroundStats
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.backends.choice import backend_class
from hyperswath_runtime.backends.cpu.picking import PixelPicker
from hyperswath_runtime.detections.joiner import DetectionJoiner
from hyperswath_runtime.matrices.algebra import scatter
from hyperswath_runtime.matrices.likeness import Likeness
from hyperswath_runtime.matrices.whitening import Whitening

# The kernels are compiled for no size in particular, so the least will do.
vector, matrix = np.ones(1, np.float32), np.ones((1, 1), np.float32)
student = Student(1, np.arange(1), vector, matrix, *[vector] * 3, *[matrix, vector] * 2)
backend_class("numba")(student, Calibration(), 1).score([matrix[None]])
PixelPicker(Calibration(), student.used)([matrix[None]], student.used, student.used)
stim_descriptors(np.random.default_rng(0).random((16, 16, 8), np.float32))
Likeness(Whitening.of(BackgroundStats(np.ones(1), np.eye(1)), 1), matrix, np.zeros(1))(matrix)
scatter(matrix)
DetectionJoiner(["target"])
