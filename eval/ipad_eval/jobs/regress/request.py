"""What `ipad regress` was asked for, and a suite's first pass."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ipad_eval.backends.request import Backend
from ipad_eval.jobs.regress.repeats import REPEATS, Again
from ipad_eval.results.baselines import ResultSet
from ipad_eval.runner.planners import PlannerSpec


@dataclass(frozen=True)
class Regression:
    """`towns` and `data` override the suite's."""

    suite: Path
    planner: PlannerSpec
    backend: Backend
    baseline: Path | None = None
    update_baseline: bool = False
    repeats: int = REPEATS
    towns: Path | None = None
    data: Path | None = None
    video: bool = False
    replays: bool = True


@dataclass(frozen=True)
class FirstPass:
    """A suite that has been run once.

    Attributes:
        expectations: In words, by scenario.
        lacking: The baseline's scenarios that the suite still lists, and that were not run.
    """

    found: ResultSet
    expectations: Mapping[str, Sequence[str]]
    again: Again
    lacking: frozenset[str] = frozenset()


def repeats_folder(out: Path, asked: object) -> Path:
    """Named for what is run there, so that the same command resumes it and finds the same."""
    return out / "run/repeats" / hashlib.sha256(repr(asked).encode()).hexdigest()[:12]
