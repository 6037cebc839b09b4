"""The jobs of ipad-drive: the `ipad` command, and the Python calls that it is made of."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ipad_eval.jobs.calls.comparing import ComparisonResult, compare
    from ipad_eval.jobs.calls.driving import drive
    from ipad_eval.jobs.calls.runs import RunResult, load_run
    from ipad_eval.jobs.calls.scoring import score

__all__ = ["ComparisonResult", "RunResult", "compare", "drive", "load_run", "score"]

# Each is imported when it is first used, since the command's help imports this package too.
_MODULE_OF = {
    "ComparisonResult": "comparing",
    "RunResult": "runs",
    "compare": "comparing",
    "drive": "driving",
    "load_run": "runs",
    "score": "scoring",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.jobs.calls.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
