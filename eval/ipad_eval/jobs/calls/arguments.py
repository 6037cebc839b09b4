"""What the shell and the command line's parser do for a command, done for a call."""

import functools
import inspect
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ParamSpec, TypeVar

from pydantic import Field, PlainValidator, SkipValidation, ValidationError, validate_call

from ipad_agent.loading import parse_arguments
from ipad_eval.runner.host import from_its_files, keeping_random_state
from ipad_eval.runner.job import Execution
from ipad_eval.runner.planner_objects import lent
from ipad_eval.runner.planners import PlannerSpec
from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import Planner

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def _place(value: Any) -> str:
    if not isinstance(value, (str, os.PathLike)) or value == "":
        raise ValueError("it must be a name or a path")
    return os.path.expanduser(os.fspath(value))  # noqa: PTH111 - a name must stay as it is


def _words(value: Any) -> tuple[str, ...]:
    is_several = isinstance(value, Iterable) and not isinstance(value, str)
    return tuple(map(str, value if is_several else [value]))


Place = Annotated[str | os.PathLike[str], PlainValidator(_place)]
"""A path, or the name of something bundled."""
Words = Annotated[Iterable[str], PlainValidator(_words)]
"""One name, or any collection of them, such as a column of a table."""
AnyPlanner = Annotated[str | os.PathLike[str] | Planner | PlannerSpec, SkipValidation]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Workers = Annotated[int, Field(ge=0)]
Seconds = Annotated[float, Field(ge=0.1)]


def checked(call: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Hold a call's arguments to its annotations."""
    validated = validate_call(config={"arbitrary_types_allowed": True})(call)
    signature = inspect.signature(call)

    @functools.wraps(call)
    def checking(*positional: _Parameters.args, **named: _Parameters.kwargs) -> _Result:
        given = signature.bind(*positional, **named)
        by_name = {**dict(zip(signature.parameters, given.args, strict=False)), **given.kwargs}
        try:
            return validated(**by_name)  # type: ignore[call-arg]
        except ValidationError as error:
            if not _names_arguments(error, by_name):
                raise
            first = error.errors()[0]
            cause = first["msg"].removeprefix("Value error, ")
            if first["type"] == "extra_forbidden":
                raise TypeError(f"{call.__name__}() has no parameter {first['loc'][0]!r}") from None
            raise InputError(f"{first['loc'][0]}={first['input']!r:.80}: {cause}.") from None

    return checking


def _names_arguments(error: ValidationError, arguments: Mapping[str, Any]) -> bool:
    return all(each["loc"] and each["loc"][0] in arguments for each in error.errors())


def path_of(place: Place | None) -> Path | None:
    return None if place is None else Path(place)


def some(words: Words | None, name: str) -> tuple[str, ...]:
    """An empty selection, as a filter of a table may give, must not stand for everything."""
    chosen = () if words is None else tuple(words)
    if words is not None and not chosen:
        raise InputError(f"{name} is empty. Leave it out to run everything.")
    return chosen


@contextmanager
def planner_for_run(
    planner: AnyPlanner, arguments: Mapping[str, Any] | None, out: Path, execution: Execution
) -> Iterator[tuple[PlannerSpec, Execution]]:
    """The planner as a run takes it, and where that run can be. Run it within the block."""
    source: Any
    if isinstance(planner, Planner):
        if execution.workers or execution.address is not None:
            raise InputError(
                "A planner object runs in this process, with workers=0. For more workers or a "
                "cluster, name a checkpoint file or module:Class."
            )
        if arguments:
            raise InputError("planner_args go with a planner's name. An object is made already.")
        source, execution = lent(planner, out), replace(execution, workers=0, lent_planner=True)
    elif isinstance(planner, PlannerSpec):
        source = nullcontext(planner)
    elif isinstance(planner, (str, os.PathLike)):
        source = from_its_files(_place(planner), _pairs(arguments or {}))
    elif isinstance(planner, type) and issubclass(planner, Planner):
        raise InputError(f"planner is a class. Give an object of it: {planner.__name__}().")
    else:
        raise InputError(
            "planner must be a name, or an object of a subclass of ipad_sim.Planner, "
            f"not {type(planner).__name__}."
        )
    with keeping_random_state(), source as spec:
        yield spec, execution


def _pairs(arguments: Mapping[str, Any]) -> list[str]:
    """As `--planner-arg` takes them, so that the command can resume the run or repeat a row."""
    pairs = []
    for key, value in arguments.items():
        try:
            text = json.dumps(value, default=_plain)
        except (TypeError, ValueError):
            raise InputError(
                f"planner_args: {key} must hold numbers, text, paths, lists or dicts. "
                "For anything else, make the planner and give the object."
            ) from None
        bare = f"{key}={json.loads(text)}"
        is_plain_text = text.startswith('"') and parse_arguments([bare]) == {key: json.loads(text)}
        pairs.append(bare if is_plain_text else f"{key}={text}")
    return pairs


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return _place(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError
