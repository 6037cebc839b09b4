"""What a closed-loop run is asked to do, and what a simulator must offer to do it."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ipad_eval.runner.job import Execution, Job
from ipad_eval.runner.planners import PlannerSpec
from ipad_eval.runner.plugins import Plugins
from ipad_eval.runner.store import file_stem
from ipad_sim.core.geometry import arc_lengths
from ipad_sim.maps import Route

_DEFINITION_DECIMALS = 6


@dataclass(frozen=True)
class Trial:
    """One route with one seed: the payload of an item.

    Attributes:
        source: The route file or bundled suite that holds the route, as `ipad drive` takes it.
        repetition: The seed's place among the route's seeds.
    """

    route: Route
    source: str
    seed: int = 0
    repetition: int = 0


@dataclass(frozen=True)
class Request:
    """Who drives what.

    Attributes:
        title: What the routes are called.
        towns: The folder of OpenDRIVE files.
        video: Film every route from start to end.
        replays: Otherwise, film the seconds around each failure.
        files: To put in the run's folder first, by name.
        own_sources: The trials' sources that are among these files.
        plugins: By default, the installed ones.
        route_options: The words of a command line that made the routes differ from their source.
    """

    title: str
    planner: PlannerSpec
    trials: Sequence[Trial]
    towns: Path | None = None
    blank_cameras: bool = False
    video: bool = False
    replays: bool = True
    files: Mapping[str, bytes] = field(default_factory=dict)
    own_sources: Sequence[str] = ()
    plugins: Plugins = field(default_factory=Plugins.load)
    route_options: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.plugins.check_apart_from(self.planner)


class Backend(ABC):
    """A simulator.

    Its job does items whose payload is a `Trial`. A result is a `stored` `DriveResult`.

    Attributes:
        simulator: As in `DriveResult.simulator`.
        deadline_s: Wall time for one route.
    """

    simulator: str
    deadline_s: float

    @abstractmethod
    def prepare(self, request: Request, execution: Execution) -> tuple[Job, Execution]:
        """Check everything that can be checked early. Return the job, and where it should run."""

    def cost(self, request: Request, trial: Trial) -> float:
        """As in `Item.cost`: by default the route's length."""
        return float(arc_lengths(trial.route.keypoints)[-1]) + 1

    def identity(self, request: Request) -> Mapping[str, Any]:
        """What decides results besides planner, routes and seeds, once `prepare` has run."""
        return {}

    def options(self) -> list[str]:
        """The words that choose this simulator on a command line."""
        return []

    @abstractmethod
    def rehearse(self, request: Request, execution: Execution) -> Iterator[str]:
        """Make every check, and give lines that say what a run would do."""


def video_path(item_id: str) -> str:
    """Of the whole route, within the run's folder."""
    return f"videos/{file_stem(item_id)}.mp4"


def definition(route: Route) -> str:
    """A short hash of everything that a route's file says about it, short of random choices."""
    left_out = {"warnings", "variant_of", *(() if route.conditions.unusual else ["conditions"])}
    text = json.dumps(
        {name: value for name, value in asdict(route).items() if name not in left_out},
        default=lambda array: (np.round(array, _DEFINITION_DECIMALS) + 0.0).tolist(),
        sort_keys=True,
    )
    return hashlib.sha256(text.encode()).hexdigest()[:12]
