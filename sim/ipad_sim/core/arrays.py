"""Array type names, and the one way in which hot loops are compiled."""

from __future__ import annotations

from typing import Any, Callable, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Image = NDArray[np.uint8]
"""(height, width, 3), RGB."""

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(function: _Function) -> _Function:
    """Compile with Numba: cached on disk, GIL released, and no bounds checks.

    Callers validate what they pass in.
    """
    import numba

    return cast("_Function", numba.njit(cache=True, nogil=True, error_model="numpy")(function))
