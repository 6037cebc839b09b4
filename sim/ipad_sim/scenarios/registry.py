"""The scenario types that declare themselves: the bundled parametric ones, and plugins'."""

from __future__ import annotations

import inspect
import re
from dataclasses import fields
from typing import Callable, TypeVar

from ipad_sim.core.errors import InputError
from ipad_sim.episode.stage import Script
from ipad_sim.maps import Conditions, Weather
from ipad_sim.plugins import Registry
from ipad_sim.scenarios.declaring import AtJunction, Choice, Declared, Number, OnRoad, ScenarioType

DECLARED: Registry[ScenarioType] = Registry()
RESERVED: set[str] = set()
"""The names of Bench2Drive's types, which the catalogue fills in."""

_Script = TypeVar("_Script", bound=Callable[..., Script])
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,39}")
_SETTINGS = {"trigger_point", *(field.name for field in (*fields(Weather), *fields(Conditions)))}


def scenario(
    name: str, /, *, where: OnRoad | AtJunction, **parameters: Declared
) -> Callable[[_Script], _Script]:
    """Register a generator function as a scenario type. It gets a `Stage` and the parameters."""
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise InputError(f"A scenario type's name is up to 40 letters and digits, not {name!r}.")
    if not isinstance(where, (OnRoad, AtJunction)):
        raise InputError(f"{name}: `where` must be an OnRoad(...) or an AtJunction(...).")
    for key, declared in parameters.items():
        if not isinstance(declared, (Number, Choice)):
            raise InputError(f"{name}: its parameter {key} must be a Number(...) or a Choice(...).")
        if key in _SETTINGS or not _NAME.fullmatch(key):
            raise InputError(f"{name}: a parameter cannot be called {key}. Rename it.")

    def register(script: _Script) -> _Script:
        if not inspect.isgeneratorfunction(script):
            raise InputError(f"{name}: its function must `yield from stage.until_triggered()`.")
        try:
            inspect.signature(script).bind(None, **parameters)
        except TypeError as error:
            raise InputError(
                f"{name}: its function does not fit its parameters: {error}."
            ) from None
        if name in RESERVED:
            raise InputError(f"{name} is one of Bench2Drive's scenario types. Rename yours.")
        DECLARED.add(name, ScenarioType(name, script, where, parameters), script)
        return script

    return register
