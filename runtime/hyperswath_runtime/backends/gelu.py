"""The polynomial with which the Numba and Triton kernels compute GELU, to within 2e-7.

GELU is x Phi(x) = relu(x) - t Phi(-t), with t = |x|. The polynomial's fourth power is a minimax
fit of Phi(-t) for t up to GELU_LIMIT. Past that limit, the term t Phi(-t) is under 1e-7.
"""

GELU_LIMIT = 5.5
GELU_COEFFICIENTS = (  # from the highest power down
    *(-3.239438e-06, 5.57732092e-05, -0.000289875403, -9.60591788e-05, 0.0039143092),
    *(0.00451907609, -0.0501207449, -0.167755276, 0.840898395),
)
