"""The student's elementwise formulas. Each works on a number or on SIMD vectors."""

from typing import Any

import numpy as np

from hyperswath_core.model.student import NORM_EPSILON
from hyperswath_core.sensor.calibration import LARGEST_VALUE
from hyperswath_runtime.backends.gelu import GELU_COEFFICIENTS, GELU_LIMIT
from hyperswath_runtime.simd.jit import inlined
from hyperswath_runtime.simd.vectors import (
    absolute,
    divide,
    fma,
    if_equal,
    if_less,
    multiply,
    negate,
    square_root,
)


@inlined
def gelu(x: Any) -> Any:
    """Compute GELU with the polynomial of `backends/gelu.py`, unrolled to stay in registers."""
    t, c = absolute(x), GELU_COEFFICIENTS
    t = if_less(t, GELU_LIMIT, t, GELU_LIMIT)
    root = fma(fma(fma(fma(c[0], t, c[1]), t, c[2]), t, c[3]), t, c[4])
    root = fma(fma(fma(fma(root, t, c[5]), t, c[6]), t, c[7]), t, c[8])
    root = multiply(root, root)
    return fma(negate(t), multiply(root, root), if_less(0.0, x, x, 0.0))


@inlined
def screen(raw: Any, low: Any, high: Any, ignore: float) -> tuple[Any, Any, Any]:
    """Return `raw` with the `ignore` value replaced by NaN, and the updated `low` and `high`.

    `low` and `high` track the range of the pixel's values. The caller starts both at 0.
    """
    kept = raw if np.isnan(ignore) else if_equal(raw, ignore, np.nan, raw)
    return kept, if_less(raw, low, raw, low), if_less(high, raw, raw, high)


@inlined
def validity(low: Any, high: Any, saturation: float) -> Any:
    """Return 1, or NaN if the pixel's range shows it to be all zero, saturated or a fill value."""
    in_range = if_less(high, saturation, if_less(-LARGEST_VALUE, low, 1.0, np.nan), np.nan)
    return if_less(low, high, in_range, np.nan)


@inlined
def norm_scale(squares: Any, units: int) -> Any:
    """Return LayerNorm's scale factor from the sum of squares of its inputs.

    The inputs already have a mean of zero, because subtracting it is folded into the weights.
    """
    return divide(1.0, square_root(fma(squares, 1.0 / units, NORM_EPSILON)))


@inlined
def if_valid(score: Any, factor: Any) -> Any:
    """Return `score` where `factor` is positive, and NaN elsewhere.

    `factor` is LayerNorm's scale factor times `validity`. A NaN input or an overflow shows up in
    that factor, whereas `gelu` would hide it in the score.
    """
    return if_less(0.0, factor, score, np.nan)
