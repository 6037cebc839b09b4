"""A digest of what a Python object holds and does: its values, its weights and its own code.

Pickle's bytes would not serve. They name a notebook's classes without their code, leave out the
globals that the code reads, and differ between equal objects.
"""

import copyreg
import dis
import hashlib
import io
import logging
import os
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePath
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from ipad_eval.runner.planner_files import WEIGHTS, is_standard, library_of
from ipad_sim.core.planning import Planner
from ipad_sim.io.files import file_hash

_ATOMS = (type(None), bool, int, float, complex, str, bytes, type(...))
_BYSTANDERS = (logging.Logger, type(threading.Lock()), type(threading.RLock()))
"""They decide no plan."""
_LENT_BY_THE_WORLD = ("ipad_sim.episode.episode.Episode", "ipad_sim.drivers.course.Course")
"""A baseline holds on to those of its last route, and is given new ones for the next."""
_CACHED_FUNCTION = type(lru_cache(len))
_PICKLE_PROTOCOL = 4


class Unreadable(Exception):
    """The object holds something whose content Python cannot see. The message is its type."""


def digest_of_contents(root: object) -> str:
    """Equal for objects that hold equal values and run the same code, also in another process.

    Installed libraries' code counts by its name and version.
    """
    digest, waiting = hashlib.sha256(), [root]
    met: dict[int, tuple[int, object]] = {}  # It keeps each one alive, so that no id is reused.
    while waiting:
        value = waiting.pop()
        if type(value) is memoryview:
            digest.update(b"%d:" % value.nbytes)
            digest.update(value)
        elif type(value) in _ATOMS:
            digest.update(f"{value!a}{_weights_named(value)},".encode())
        elif id(value) in met:
            digest.update(b"again %d," % met[id(value)][0])
        else:
            if type(value) not in (tuple, frozenset):  # Python shares equal ones as it pleases.
                met[id(value)] = len(met), value
            parts = list(_parts(value))
            digest.update(f"{_name(type(value))} of {len(parts)},".encode())
            waiting += reversed(parts)
    return digest.hexdigest()


def _parts(value: Any) -> Iterable[object]:
    kind = type(value)
    if kind in (tuple, list):
        return list(value)
    if kind in (set, frozenset):
        return sorted(value, key=repr)
    if kind in (dict, MappingProxyType):
        return list(value.items())
    if isinstance(value, _BYSTANDERS) or _name(kind) in _LENT_BY_THE_WORLD or _is_a_log(value):
        return ()
    if isinstance(value, PurePath):
        return [str(value)]
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        flat = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
        return [str(value.dtype), value.shape, flat.data, _attributes(value)]
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return _tensor_parts(value, torch)
    if isinstance(value, weakref.ref):
        return [value()]
    code = _code_parts(value)
    return _instance_parts(value) if code is None else code


def _tensor_parts(tensor: Any, torch: ModuleType) -> list[object]:
    try:
        flat = tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
    except Exception as error:  # It is sparse, quantised or sharded.
        raise Unreadable(f"{_name(type(tensor))} ({tensor.dtype}, {tensor.layout})") from error
    return [str(tensor.dtype), tuple(tensor.shape), flat.data]


def _code_parts(value: Any) -> list[object] | None:
    """Of a module, a class or anything that stands for a function; else None."""
    if isinstance(value, ModuleType):
        return [_library(value.__name__) or _members(value), value.__name__]
    if isinstance(value, type):
        library = _library(value.__module__)
        if library and not issubclass(value, Planner):  # Its class attributes are its settings.
            return [_name(value), library]
        return [value.__name__, value.__bases__, _members(value)]
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
    if isinstance(value, CellType):
        with suppress(ValueError):  # It is empty.
            return [value.cell_contents]
        return []
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, BuiltinFunctionType):
        return [value.__qualname__, getattr(value, "__self__", None)]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, (staticmethod, classmethod, _CACHED_FUNCTION)):
        return [value.__wrapped__]
    if type(value).__module__.startswith("numba.") and hasattr(value, "py_func"):
        return [value.py_func]
    return None


def _function_parts(function: FunctionType) -> list[object]:
    """A library's decorator holds the user's function in its closure."""
    if library := _library(function.__globals__.get("__name__")):
        return [function.__qualname__, library, function.__closure__]
    known = function.__globals__
    read = {name: known[name] for name in _globals_in(function.__code__) if name in known}
    defaults = function.__defaults__, function.__kwdefaults__
    return [function.__code__, defaults, function.__closure__, read, vars(function)]


def _globals_in(code: CodeType) -> Iterator[str]:
    """`co_names` also has attributes, which a notebook's other variables may be named like."""
    steps = dis.get_instructions(code)
    yield from (step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals_in(constant)


def _members(namespace: type | ModuleType) -> dict[str, object]:
    """Less what Python itself keeps there."""
    return {
        name: member
        for name, member in vars(namespace).items()
        if isinstance(member, FunctionType) or not (name.startswith("__") or name == "_abc_impl")
    }


def _instance_parts(value: Any) -> list[object]:
    """What pickle would take, and the attributes, which a `__getstate__` may have left out."""
    reduce = copyreg.dispatch_table.get(type(value))
    try:
        reduced = reduce(value) if reduce else value.__reduce_ex__(_PICKLE_PROTOCOL)
    except Exception as error:  # Compiled libraries refuse with errors of all kinds.
        raise Unreadable(_name(type(value))) from error
    if isinstance(reduced, str):
        return [reduced, _attributes(value)]
    how, items = reduced[:3], [list(each or ()) for each in reduced[3:5]]
    return [type(value), how, items, _attributes(value)]


def _attributes(value: Any) -> dict[str, object]:
    slots = {
        name: getattr(value, name, None)
        for kind in type(value).__mro__
        if "__slots__" in vars(kind)
        for name, member in vars(kind).items()
        if isinstance(member, MemberDescriptorType)
    }
    return {**slots, **getattr(value, "__dict__", {})}


def _library(module_name: str | None) -> str:
    """An installed module's package and version; empty for the user's own code."""
    top = (module_name or "").partition(".")[0]
    file = getattr(sys.modules.get(module_name or ""), "__file__", None)
    file = file or getattr(sys.modules.get(top), "__file__", None)
    if not (top in sys.builtin_module_names or (file and _is_installed(file))) or top == "__main__":
        return ""
    return f"{top} {getattr(sys.modules.get(top), '__version__', '')}"


@lru_cache(maxsize=4096)
def _is_installed(file: str) -> bool:
    return bool(library_of(Path(file))) or is_standard(Path(file))


def _is_a_log(value: object) -> bool:
    return isinstance(value, io.IOBase) and (value.closed or not value.readable())


def _weights_named(value: object) -> str:
    """A compiled library may open them later, unseen."""
    names_weights = isinstance(value, str) and value.endswith(tuple(WEIGHTS))
    return file_hash(Path(str(value))) if names_weights and os.path.isfile(str(value)) else ""  # noqa: PTH113 - copes with text that is no path


def _name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"
