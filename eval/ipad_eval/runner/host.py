"""Keep a run and the Python program that calls it from changing each other."""

import importlib
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import ExtensionFileLoader
from pathlib import Path

import numpy as np

from ipad_eval.runner.planner_files import is_standard, library_of
from ipad_eval.runner.planners import PlannerSpec
from ipad_sim.core.errors import InputError


@contextmanager
def keeping_random_state() -> Iterator[None]:
    """A run seeds the global generators. A training loop around it must not repeat itself."""
    with ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            undo.callback(torch.set_rng_state, torch.get_rng_state())
            if torch.cuda.is_initialized():
                undo.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
        else:
            undo.callback(_unseed_torch)
        yield


def _unseed_torch() -> None:
    """The run may have imported it."""
    if torch := sys.modules.get("torch"):
        torch.seed()


@contextmanager
def from_its_files(name: str, pairs: list[str]) -> Iterator[PlannerSpec]:
    """A named planner, whose modules are imported anew within the block.

    Its hash is of its files. A copy that the caller imported may be older, or changed in memory.
    """
    importlib.invalidate_caches()
    spec = PlannerSpec.resolve(name, pairs)
    if spec.is_class and not spec.sources and name.partition(":")[0] in sys.modules:
        raise InputError(
            f"Planner {name} is in no file that a run can import. Give the planner object itself."
        )
    own = {file for file in map(Path, spec.hashed) if not (library_of(file) or is_standard(file))}
    packages = {
        name.partition(".")[0]
        for name, module in list(sys.modules.items())
        if name != "__main__" and Path(getattr(module, "__dict__", {}).get("__file__") or "") in own
    }
    callers = {name: sys.modules.pop(name) for name in _python_modules_of(packages)}
    try:
        yield spec
    finally:
        for name in _python_modules_of(packages):
            del sys.modules[name]
        sys.modules.update(callers)


def _python_modules_of(packages: set[str]) -> list[str]:
    """Compiled modules cannot be loaded twice."""
    return [
        name
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] in packages
        and not isinstance(getattr(module, "__loader__", None), ExtensionFileLoader)
    ]
