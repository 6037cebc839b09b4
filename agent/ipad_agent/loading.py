"""From the name that a user gives to a planner. Only checkpoints import torch."""

import importlib
import inspect
import json
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import Planner

DEFAULT_CHECKPOINT = Path(__file__).with_name("default.safetensors")

_CHECKPOINT_SWITCHES = ("cuda_graph", "portable")
_NAVSIM_PREFIX = "navsim:"
_CLASS_NAME = re.compile(r"(?P<module>[^\W\d]\w*(\.\w+)*):(?P<attribute>[^\W\d]\w*)")


def load_planner(
    name: str | Path = "default",
    *,
    arguments: Mapping[str, Any] | None = None,
    device: str = "cpu",
) -> Planner:
    """Load `default`, a checkpoint file, `module:Class`, `navsim:AGENT` or a baseline.

    Args:
        name: Modules are looked for among installed packages, then in the working folder.
        arguments: Keyword arguments for a class or an agent. A checkpoint takes the switches
            `cuda_graph` and `portable`.
        device: Where a checkpoint runs: `cpu`, `cuda` or `cuda:N`.
    """
    if is_navsim_agent(name):
        from ipad_agent.navsim_planner import NavsimPlanner

        return NavsimPlanner(str(name).removeprefix(_NAVSIM_PREFIX), arguments or {})
    if match := _CLASS_NAME.fullmatch(str(name)):
        return _instantiate(match["module"], match["attribute"], arguments or {})
    path, switches = checkpoint_path(name), arguments or {}
    for key, value in switches.items():
        if not (path and key in _CHECKPOINT_SWITCHES and isinstance(value, bool)):
            takes = "only the argument cuda_graph=true or portable=true" if path else "no arguments"
            raise InputError(f"The planner {name} takes {takes}.")
    if path:
        from ipad_agent.planner import IpadPlanner

        return IpadPlanner.load(path, device=device, **switches)
    from ipad_sim.drivers import baseline

    return baseline(str(name))


def is_navsim_agent(name: str | Path) -> bool:
    return str(name).startswith(_NAVSIM_PREFIX)


def checkpoint_path(name: str | Path) -> Path | None:
    """The file that a planner's name stands for; None for a class or a baseline."""
    if name == "default":
        return DEFAULT_CHECKPOINT
    if _CLASS_NAME.fullmatch(str(name)) or is_navsim_agent(name):
        return None
    path = Path(name).expanduser()
    return path if path.suffix or len(path.parts) > 1 or path.is_file() else None


def parse_arguments(pairs: Iterable[str] | None) -> dict[str, Any]:
    """Read `KEY=VALUE` texts. A value is JSON, such as 3, 0.5, true or [1, 2], or else text."""
    arguments = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not equals or not all(part.isidentifier() for part in key.lstrip("+").split(".")):
            raise InputError(f"A planner argument must look like KEY=VALUE, not {pair!r}.")
        if key in arguments:
            raise InputError(f"The planner argument {key} is given twice.")
        try:
            arguments[key] = json.loads(value)
        except (ValueError, RecursionError):
            arguments[key] = value
    return arguments


def _instantiate(module_name: str, attribute: str, arguments: Mapping[str, Any]) -> Planner:
    name = f"{module_name}:{attribute}"
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        module = importlib.import_module(module_name)
    except (ImportError, SyntaxError) as error:
        raise InputError(
            f"Planner {name} cannot be imported: {error}. "
            "The module must be installed, on PYTHONPATH or in the working folder."
        ) from error
    kind = getattr(module, attribute, None)
    if kind is None:
        raise InputError(f"Planner {name}: {module_name} has nothing called {attribute}.")
    if not (isinstance(kind, type) and issubclass(kind, Planner)) or inspect.isabstract(kind):
        raise InputError(f"Planner {name} must subclass ipad_sim.Planner and define plan().")
    signature = inspect.signature(kind)
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise InputError(f"Planner {name} takes {signature}: {error}.") from None
    return kind(**arguments)
