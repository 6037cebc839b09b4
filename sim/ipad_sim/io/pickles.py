"""Other people's pickles, read as data: nothing that a file names is imported or called.

Plain containers, NumPy arrays and scalars come back as themselves. Classes that the caller lists
come back as inert `Record`s, and any other name is refused.
"""

from __future__ import annotations

import io
import lzma
import math
import pickle
import pickletools
import re
from collections.abc import Collection
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ipad_sim.core.errors import InputError
from ipad_sim.io.files import read_bytes

MAX_BYTES = 1 << 30
_MAX_XZ_WINDOW_BYTES = 128 << 20
_MAX_DEPTH = 100
_MAX_LONG_NUMBERS = 1000
_MAX_EMPTY_CELLS = 1024
_PLAIN_DTYPE = re.compile(r"[biufcOSU]\d{1,6}")


class Record:
    """Stands in for an object of a listed class, or for a call of a listed function.

    The object's attributes are this one's.

    Attributes:
        args: The arguments, if it was pickled as a call.
    """

    args: tuple[Any, ...] = ()

    def __init__(self, *args: Any) -> None:
        self.args = args

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


@lru_cache(maxsize=256)
def _plain_dtype(code: str, byte_order: str) -> np.dtype[Any]:
    if not _PLAIN_DTYPE.fullmatch(code):
        raise pickle.UnpicklingError(f"arrays of type {code!r} are not supported")
    return np.dtype(code).newbyteorder(byte_order)  # type: ignore[arg-type]


class _Dtype:
    """NumPy's own would let a file pass bytes off as object pointers."""

    def __init__(self, code: str, *_: object) -> None:
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = _plain_dtype(self.code, state[1])


def _check_shape(shape: tuple[int, ...], kind: _Dtype, content: Any) -> None:
    """An array without content could still have more rows than anything can walk."""
    cell_size = 1 if kind.dtype.hasobject else kind.dtype.itemsize
    hollow = not len(content) and math.prod(filter(None, shape)) > _MAX_EMPTY_CELLS
    if hollow or math.prod(shape) * cell_size != len(content):
        raise pickle.UnpicklingError("an array's content does not fill its shape")


class _Array(np.ndarray):
    """An array that takes its type from a `_Dtype`, and is an ordinary one from then on."""

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        version, shape, kind, fortran, content = state
        _check_shape(shape, kind, content)
        super().__setstate__((version, shape, kind.dtype, fortran, content))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = array.view(np.ndarray)
        return plain if plain.ndim else plain[()]

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.view(np.ndarray).__reduce_ex__(protocol)


def _empty_array(*_: object) -> _Array:
    return _Array(0)


def _array_from_buffer(content: bytes, kind: _Dtype, shape: Any, order: Any) -> NDArray[Any]:
    _check_shape(shape, kind, content)
    return np.frombuffer(content, kind.dtype).reshape(shape, order=order)


def _scalar(kind: _Dtype, content: bytes) -> Any:
    return np.frombuffer(content, kind.dtype)[0] if content else kind.dtype.type()


def _latin1_bytes(text: str = "", _encoding: str = "latin1") -> bytes:
    """How protocol 2 spells bytes."""
    return text.encode("latin1")


_BUILDERS: dict[str, Any] = {
    "_codecs.encode": _latin1_bytes,
    "__builtin__.bytes": _latin1_bytes,
    "collections.OrderedDict": lambda: {},  # Its items follow.
    "numpy.dtype": _Dtype,
    "numpy.ndarray": None,  # Only ever an argument of `_reconstruct`.
    **{
        f"numpy.{core}.{name}": builder
        for core in ("core", "_core")
        for name, builder in (
            ("multiarray._reconstruct", _empty_array),
            ("multiarray.scalar", _scalar),
            ("numeric._frombuffer", _array_from_buffer),
        )
    },
}


@cache
def _record_class(dotted: str) -> type:
    return type(dotted.rpartition(".")[2], (Record,), {})


class _Unpickler(pickle.Unpickler):
    def __init__(self, content: bytes, records: Collection[str]) -> None:
        super().__init__(io.BytesIO(content))
        self._records = records

    def find_class(self, module: str, name: str) -> Any:
        dotted = f"{module}.{name}"
        if dotted in self._records:
            return _record_class(dotted)
        if dotted in _BUILDERS:
            return _BUILDERS[dotted]
        raise pickle.UnpicklingError(f"it names {dotted}, which is not allowed in such a file")


def read_pickle(
    path: Path,
    what: str,
    *,
    records: Collection[str] = (),
    xz: bool = False,
    max_bytes: int = MAX_BYTES,
    audit: bool = False,
) -> Any:
    """Read a pickle without running any of its code.

    Args:
        path: The file.
        what: Its kind, for messages, such as "a NAVSIM log".
        records: Dotted names of the classes and functions that may appear.
        xz: Whether the file is compressed.
        max_bytes: The most that the pickle may take, uncompressed.
        audit: For files from strangers: refuse one that is built to take far more time or memory
            than its size. This takes several times as long as loading.
    """
    content = read_bytes(path, max_bytes)
    try:
        if xz:
            decompressor = lzma.LZMADecompressor(memlimit=_MAX_XZ_WINDOW_BYTES)
            content = decompressor.decompress(content, max_bytes)
            if not decompressor.eof:
                raise EOFError(f"it ends early, or is over the limit of {max_bytes >> 20:,} MiB")
        if audit:
            _audit(content)
        return _Unpickler(content, records).load()
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise InputError(
            f"{path} cannot be read as {what}: {str(error).rstrip('.') or type(error).__name__}. "
            "If it is damaged or incomplete, fetch or build it again."
        ) from error


def _audit(content: bytes) -> None:
    """Follow the opcodes with each value's size and depth, counting a reference as a copy."""
    stack: list[list[int]] = []
    memo: dict[int, list[int]] = {}
    marks, longs, limit = [], 0, (1 << 20) + 100 * len(content)
    for opcode, argument, _ in pickletools.genops(content):
        name, before = opcode.name, opcode.stack_before
        if name == "MARK":
            marks.append(len(stack))
        elif name.endswith(("PUT", "MEMOIZE")):
            if (argument or 0) > len(memo):  # The loader would allocate a table up to there.
                raise pickle.UnpicklingError("its references are out of order")
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif name.endswith("GET"):
            stack.append(memo[argument or 0])
        elif opcode.stack_after:
            fills = name.startswith(("APPEND", "SETITEM", "ADDITEMS", "BUILD"))
            marked = pickletools.markobject in before
            first = marks.pop() if marked else len(stack) - len(before) + fills
            parts, stack[first:] = stack[first:], [] if fills else [[len(str(argument)), 0]]
            stack[-1][0] += sum(size for size, _ in parts)
            stack[-1][1] = max([stack[-1][1], *(depth + 1 for _, depth in parts)])
            longs += name.startswith("LONG")  # As keys, they can be chosen to have one hash.
            if stack[-1][0] > limit or stack[-1][1] > _MAX_DEPTH or longs > _MAX_LONG_NUMBERS:
                raise pickle.UnpicklingError("loaded, it would be far too large or too deep")
