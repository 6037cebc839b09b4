"""How the scorer's inner loops are compiled, beyond `core.arrays.compiled`."""

from __future__ import annotations

import math
from typing import Any, Callable, TypeVar, cast

import numba
import numpy as np

from ipad_sim.core.arrays import Floats

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_HELPER_OPTIONS = {**_OPTIONS, "no_cpython_wrapper": True}

LANES = 32
"""How many proposals go through a loop side by side, in the processor's vector registers."""


def helper(function: _Function) -> _Function:
    """Compile a function that only compiled code calls, and that makes no arrays.

    It needs no entry point for Python, which shortens compiling, and it counts no references to
    the arrays that it is given, which would take longer than most of these functions do.
    Python must never call it.
    """
    return cast("_Function", numba.njit(**_HELPER_OPTIONS)(function))


def inlined(function: _Function) -> _Function:
    """As `helper`, for a small function that must become part of its caller's loop."""
    return cast("_Function", numba.njit(forceinline=True, **_HELPER_OPTIONS)(function))


def kernel(function: _Function) -> _Function:
    """As `compiled`, for a function that makes no arrays and so need not count references."""
    return cast("_Function", numba.njit(cache=True, nogil=True, **_OPTIONS)(function))


# Pi / 2 in two parts, of which the first has so few bits that its multiples are exact.
_QUARTER_TURN, _QUARTER_TURN_REST = 1.5707963267341256, 6.077100506506192e-11
# Taylor's series in the angle's square, highest power first. Within 45° they are off by 1e-16.
_SIN_TERMS = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(7, 0, -1))
_COS_TERMS = tuple((-1) ** k / math.factorial(2 * k) for k in range(8, 0, -1))


@inlined
def cos_sin(angle_rad: float) -> tuple[float, float]:
    """Cosine and sine, within 1e-15. Unlike the C library's, a loop of these can be vectorised."""
    quarters = np.rint(angle_rad * (2 / math.pi))
    rest = angle_rad - quarters * _QUARTER_TURN - quarters * _QUARTER_TURN_REST
    square = rest * rest
    s0, s1, s2, s3, s4, s5, s6 = _SIN_TERMS
    c0, c1, c2, c3, c4, c5, c6, c7 = _COS_TERMS
    sin = (((s0 * square + s1) * square + s2) * square + s3) * square + s4
    sin = rest + rest * square * ((sin * square + s5) * square + s6)
    cos = (((c0 * square + c1) * square + c2) * square + c3) * square + c4
    cos = 1.0 + square * (((cos * square + c5) * square + c6) * square + c7)
    quarters -= 4 * np.rint(quarters / 4)  # From -2 to 2.
    turn_cos, turn_sin = 1 - abs(quarters), quarters * (2 - abs(quarters))
    return turn_cos * cos - turn_sin * sin, turn_sin * cos + turn_cos * sin


@inlined
def weighted_sum(weights: Floats, rows: Floats, count: int, sums: Floats) -> None:
    """Set the first `count` sums (LANES,) to weights (K,) times rows (K or more, LANES)."""
    for n in range(count):
        sums[n] = 0.0
    for k in range(len(weights) // 4):  # Four at a time, to load and store the sums less often.
        a, b, c, d = weights[4 * k], weights[4 * k + 1], weights[4 * k + 2], weights[4 * k + 3]
        four = rows[4 * k :]
        for n in range(count):
            sums[n] += (a * four[0, n] + b * four[1, n]) + (c * four[2, n] + d * four[3, n])
    for k in range(len(weights) // 4 * 4, len(weights)):
        weight, row = weights[k], rows[k]
        for n in range(count):
            sums[n] += weight * row[n]
