"""The trained per-pixel network, as plain arrays."""

from dataclasses import dataclass, replace

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.sensor.resampling import Resampling

NORM_EPSILON = 1e-5


@dataclass(frozen=True, eq=False)
class Student:
    """The per-pixel network that Pixel Mode runs.

    Weights are float32 (outputs, inputs), and all linear preprocessing is folded into `weight1`:

        hidden = gelu(layer_norm(weight1 @ (spectrum[used] - mean) + bias1) * gain + shift)
        score = weight3 @ gelu(weight2 @ hidden + bias2) + bias3

    The mean is not folded into `bias1`: whitening makes the weights large, and FP32 would lose
    the small differences from the mean that they amplify.
    """

    bands: int  # the number of bands in an input spectrum
    used: Array  # the indices of the bands that the network reads, ascending
    mean: Array
    weight1: Array
    bias1: Array
    gain: Array
    shift: Array
    weight2: Array
    bias2: Array
    weight3: Array
    bias3: Array

    def __post_init__(self) -> None:
        # The kernels access raw memory with these shapes and indices, and check no bounds.
        units1, units2 = len(self.bias1), len(self.bias2)
        shapes = [
            (self.mean, (len(self.used),)),
            (self.weight1, (units1, len(self.used))),
            *((vector, (units1,)) for vector in (self.bias1, self.gain, self.shift)),
            (self.weight2, (units2, units1)),
            (self.weight3, (self.classes, units2)),
        ]
        in_order = (np.diff(self.used, prepend=-1, append=self.bands) > 0).all()
        if not in_order or any(array.shape != shape or not array.size for array, shape in shapes):
            raise ValueError("the student's layers do not fit together")

    @property
    def classes(self) -> int:
        return len(self.bias3)

    def for_used_bands(self) -> "Student":
        """Return this network for spectra that hold only the used bands."""
        return replace(self, bands=len(self.used), used=np.arange(len(self.used)))

    def with_gains(self, gains: Array) -> "Student":
        """Return the network that scores a spectrum as this one scores `spectrum * gains`."""
        return replace(self, mean=self.mean / gains, weight1=self.weight1 * gains)

    def resampled(self, resampling: Resampling) -> "Student":
        """Return this network adapted to another sensor, by resampling in its first layer."""
        matrix, mean = resampling.matrix, resampling.approximate_inverse(self.mean)
        bias = self.bias1 + self.weight1 @ (matrix @ mean - self.mean)
        weight1, bias1 = (x.astype(np.float32) for x in (self.weight1 @ matrix, bias))
        bands, used = resampling.bands, resampling.used
        return replace(self, bands=bands, used=used, mean=mean, weight1=weight1, bias1=bias1)
