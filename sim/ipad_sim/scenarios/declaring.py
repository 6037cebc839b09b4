"""How a scenario type states its parameters, and where it can take place."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Callable, Union

from ipad_sim.core.errors import InputError
from ipad_sim.episode.hazard import FaultyScript, SetupError
from ipad_sim.episode.stage import Script, Stage
from ipad_sim.io.yaml_files import suggest
from ipad_sim.maps import ScenarioSpec
from ipad_sim.plugins import blame

TEST_TOWN = "Longbrook"
STREET_TOWN = "Millbrook"

_SHORTEST_M, _LONGEST_M = 30, 20_000
_TURNS = ("left", "straight", "right")
_CONTROLS = (None, "lights", "sign", "none")


@dataclass(frozen=True)
class Number:
    """A parameter that runs from `low` to `high`, both included."""

    default: float
    low: float
    high: float
    unit: str
    about: str = ""

    def __post_init__(self) -> None:
        if not -math.inf < self.low <= self.default <= self.high < math.inf:
            raise InputError(f"A Number's default must lie in a finite range, unlike {self}.")

    def read(self, name: str, given: object) -> float:
        try:
            value = float(given)  # type: ignore[arg-type]
        except (TypeError, ValueError):
            raise InputError(f"{name} takes a number, not {given!r}.") from None
        if not self.low <= value <= self.high:
            span = f"{self.low:g} to {self.high:g} {self.unit}".strip()
            raise InputError(f"{name} runs from {span}, and cannot be {given}.")
        return value


@dataclass(frozen=True)
class Choice:
    """A parameter that is one of some words."""

    default: str
    choices: Sequence[str]
    about: str = ""

    def __post_init__(self) -> None:
        words = not isinstance(self.choices, str) and all(isinstance(c, str) for c in self.choices)
        if not words or self.default not in self.choices:
            raise InputError(f"A Choice takes a list of words with its default in it, not {self}.")

    def read(self, name: str, given: object) -> str:
        if not isinstance(given, str) or given not in self.choices:
            raise InputError(f"{name} cannot be {given!r}. {suggest(str(given), self.choices)}")
        return given


Declared = Union[Number, Choice]


@dataclass(frozen=True)
class OnRoad:
    """A route along one lane with no junction. The scenario is triggered at its start.

    Attributes:
        lane_left: With a lane of the same direction to the left; likewise `lane_right`.
        oncoming: With oncoming traffic directly to the left.
        sidewalk: In the outermost lane, with a sidewalk to the right.
        fastest: Only where the speed limit is the highest among the town's roads that suit.
    """

    length_m: float = 200
    lane_left: bool = False
    lane_right: bool = False
    oncoming: bool = False
    sidewalk: bool = False
    fastest: bool = False

    def __post_init__(self) -> None:
        if not _SHORTEST_M <= self.length_m <= _LONGEST_M:
            raise InputError(f"OnRoad's length_m runs from {_SHORTEST_M} to {_LONGEST_M:,}.")


@dataclass(frozen=True)
class AtJunction:
    """A route across one junction. The scenario is triggered at its start, about 55 m before.

    Attributes:
        turns: Those allowed, of `left`, `straight` and `right`.
        control: `lights`, `sign` or `none`; by default any.
    """

    turns: Sequence[str] = _TURNS
    control: str | None = None

    def __post_init__(self) -> None:
        if not self.turns or not set(self.turns) <= set(_TURNS):
            raise InputError(f"AtJunction's turns must be a list from: {', '.join(_TURNS)}.")
        if self.control not in _CONTROLS:
            raise InputError("AtJunction's control must be lights, sign or none.")


@dataclass(frozen=True)
class ScenarioType:
    """A script that takes a `Stage` and, by name, the value of each parameter."""

    name: str
    script: Callable[..., Script]
    where: OnRoad | AtJunction
    parameters: Mapping[str, Declared]

    @property
    def town(self) -> str:
        """The bundled town in which its routes are generated, unless another is asked for."""
        return TEST_TOWN if isinstance(self.where, OnRoad) else STREET_TOWN

    def values(self, spec: ScenarioSpec) -> dict[str, float | str]:
        return {
            name: declared.read(name, spec.parameters.get(name, declared.default))
            for name, declared in self.parameters.items()
        }

    def play(self, stage: Stage) -> Script:
        values = self.values(stage.spec)
        try:
            with closing(self.script(stage, **values)) as script:
                for yielded in script:
                    if yielded is not None:  # It would wait for one step only.
                        script.throw(InputError("write `yield from` to wait for something."))
                    yield
        except SetupError:
            raise
        except (Exception, SystemExit) as error:
            raise FaultyScript(blame(error, self.script.__module__)) from error
