"""Plugins: other people's modules, which register scenario types and expectations on import."""

from __future__ import annotations

import sys
import traceback
from functools import lru_cache
from importlib import import_module, metadata
from typing import Any, Callable, TypeVar

from ipad_sim.core.errors import InputError

ENTRY_POINT_GROUP = "ipad_drive.plugins"

_Entry = TypeVar("_Entry")
_registries: list[Registry[Any]] = []


class Registry(dict[str, _Entry]):
    """What plugins have registered, by name. An entry goes when its plugin is unloaded."""

    def __init__(self) -> None:
        super().__init__()
        self._functions: dict[str, Callable[..., Any]] = {}
        _registries.append(self)

    def add(self, name: str, entry: _Entry, function: Callable[..., Any]) -> None:
        """The same function may come again, as when a notebook's cell is run twice."""
        known = self._functions.get(name, function)
        origin = f"{known.__module__}.{known.__qualname__}"
        if origin != f"{function.__module__}.{function.__qualname__}":
            raise InputError(f"The name {name!r} is taken by {origin}. Rename one of them.")
        self[name], self._functions[name] = entry, function

    def forget(self, module: str) -> None:
        for name, function in list(self._functions.items()):
            if function.__module__ == module:
                del self[name], self._functions[name]


def registered() -> list[tuple[str, Any, Callable[..., Any]]]:
    """The name, the entry and the function of all that has been registered."""
    return [(name, each[name], each._functions[name]) for each in _registries for name in each]


@lru_cache(maxsize=1)
def installed_plugins() -> tuple[str, ...]:
    """The modules that installed packages name as their entry points."""
    points = metadata.entry_points(group=ENTRY_POINT_GROUP)
    return tuple(sorted({point.module for point in points}))


def load_installed() -> None:
    for module in installed_plugins():
        load_plugin(module)


def load_plugin(module: str) -> None:
    try:
        import_module(module)
    except (Exception, SystemExit) as error:  # Its sys.exit(0) must not pass a gate.
        unload_plugin(module)
        raise InputError(f"Plugin {module} could not be loaded: {blame(error, module)}") from error


def unload_plugin(module: str) -> None:
    sys.modules.pop(module, None)
    for registry in _registries:
        registry.forget(module)


def blame(error: BaseException, module: str) -> str:
    """An error in words, with the last line of a module's package that it came through."""
    package, where = module.partition(".")[0], ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__", "").partition(".")[0] == package:
            where = f"{frame.f_code.co_filename}:{line}: "
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    return f"{where}{kind}{error}"
