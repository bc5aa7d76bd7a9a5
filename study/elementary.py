"""`exp` and `log` as series. A call into the C library would keep a loop from using SIMD.

They are inlined before compiling, so they round by the rules of the kernel that calls them.
"""

import math

import numpy as np

from study.compiled import compiled

_inlined = compiled(inline="always")
_FRACTION_BITS, _BIAS = 52, 1023


@_inlined
def decay(distance: float) -> float:
    """exp(-distance) to rounding, for a distance from 0 to 700, beyond which it stays as it is there."""
    power = min(distance, 700.0) * (-1 / math.log(2))
    whole = np.rint(power)
    rest, value = (power - whole) * math.log(2), 1.0
    for order in range(12, 0, -1):
        value = 1.0 + value * (rest * (1.0 / order))
    return value * np.int64((np.int32(whole) + _BIAS) << _FRACTION_BITS).view(np.float64)


@_inlined
def log1p(small: float) -> float:
    """log(1 + small) for `small` in [0, 1], by the series of 2 artanh(small / (2 + small))."""
    ratio = small / (2.0 + small)
    value = 0.0
    for order in range(31, 0, -2):
        value = 2.0 / order + value * (ratio * ratio)
    return ratio * value


@_inlined
def log(positive: float) -> float:
    """The logarithm of a normal, finite number, to within 1e-15 plus rounding."""
    bits = np.float64(positive).view(np.int64)
    power = (bits >> _FRACTION_BITS) - _BIAS
    fraction = np.int64(bits - (power << _FRACTION_BITS)).view(np.float64)
    return np.int32(power) * math.log(2) + log1p(fraction - 1.0)
