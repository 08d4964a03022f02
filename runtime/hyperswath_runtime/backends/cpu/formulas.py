"""The student's arithmetic on single values. Each works on a number or on vectors."""

from typing import Any

import numpy as np

from hyperswath_core.calibration import LARGEST_VALUE
from hyperswath_core.student import NORM_EPSILON
from hyperswath_runtime.simd.jit import step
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


@step
def gelu(x: Any) -> Any:
    """x Phi(x) = relu(x) - t Phi(-t) with t = |x|, to within 2e-7.

    Phi(-t) is the fourth power of a polynomial, a minimax fit for t up to 5.5; past that the
    term is under 1e-7.
    """
    t = absolute(x)
    t = if_less(t, 5.5, t, 5.5)
    root = fma(fma(fma(-3.239438e-06, t, 5.57732092e-05), t, -0.000289875403), t, -9.60591788e-05)
    root = fma(fma(fma(root, t, 0.0039143092), t, 0.00451907609), t, -0.0501207449)
    root = fma(fma(root, t, -0.167755276), t, 0.840898395)
    root = multiply(root, root)
    return fma(negate(t), multiply(root, root), if_less(0.0, x, x, 0.0))


@step
def screen(raw: Any, low: Any, high: Any, ignore: float) -> tuple[Any, Any, Any]:
    """`raw` with NaN where it is to be ignored, and the pixel's range so far, which starts at 0."""
    kept = if_equal(raw, ignore, np.nan, raw)
    return kept, if_less(raw, low, raw, low), if_less(high, raw, raw, high)


@step
def validity(low: Any, high: Any, saturation: float) -> Any:
    """1, or NaN for a pixel whose range shows it to be all zero, saturated or fill."""
    in_range = if_less(high, saturation, if_less(-LARGEST_VALUE, low, 1.0, np.nan), np.nan)
    return if_less(low, high, in_range, np.nan)


@step
def norm_scale(squares: Any, units: int) -> Any:
    """LayerNorm's factor from the sum of squares; its mean is folded into the weights."""
    return divide(1.0, square_root(fma(squares, 1.0 / units, NORM_EPSILON)))


@step
def if_valid(score: Any, factor: Any) -> Any:
    """`score` where LayerNorm's factor times `validity` is positive, else NaN.

    A NaN input or an overflow reaches that factor, whereas `gelu` would swallow it.
    """
    return if_less(0.0, factor, score, np.nan)
