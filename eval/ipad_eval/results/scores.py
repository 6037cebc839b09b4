"""A stored run of `ipad score` as scores: what spans scenes is worked out here."""

import json
import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ipad_eval.report.content import Incident
from ipad_eval.results.navsim_csv import SCORE, ScoreTable, Values, write_scores
from ipad_eval.runner.job import Failure
from ipad_eval.runner.store import Record, Run
from ipad_sim.io.files import write_text
from ipad_sim.replay.comfort import MAX_PREVIOUS_INTERVAL_S, extended_comfort
from ipad_sim.replay.rules import EXTENDED_COMFORT, PROGRESS, Rules, rules_named

SCORES = "scores.csv"
SUMMARY = "summary.json"
FORMAT_VERSION = 1

_FAIR_PROGRESS = 0.5


class Proposals(NamedTuple):
    """What a planner had on offer. These scores leave out extended comfort.

    Attributes:
        offered: How many proposals there were.
        better: The index of the best one, if it beats the chosen plan.
    """

    offered: int
    chosen_score: float
    best_score: float
    better: int | None


@dataclass(frozen=True, slots=True)
class SceneResult:
    """One requested scene.

    Attributes:
        values: Its row of `scores.csv`, or None if it has no valid result.
        problem: Why not.
        incidents: The rules that the plan broke.
        pictures: Paths within the run's folder.
    """

    token: str
    values: Values | None
    attempts: tuple[Failure, ...]
    problem: str = ""
    incidents: tuple[Incident, ...] = ()
    proposals: Proposals | None = None
    pictures: tuple[str, ...] = ()
    warning: str = ""


@dataclass(frozen=True)
class Results:
    """Every scene of a run, finished or not."""

    run: Run
    rules: Rules
    scenes: list[SceneResult]

    @classmethod
    def of(cls, run: Run) -> "Results":
        rules = rules_named(run.identity["metric"])
        comforts = _extended_comforts(run) if EXTENDED_COMFORT in rules.sub_scores else {}
        scenes = [_scene(record, rules, comforts.get(record.id)) for record in run.records()]
        return cls(run, rules, scenes)

    @property
    def table(self) -> ScoreTable:
        return ScoreTable(self.rules, {scene.token: scene.values for scene in self.scenes})

    @property
    def failed(self) -> dict[str, str]:
        """Why each scene without a valid result has none."""
        return {scene.token: scene.problem for scene in self.scenes if scene.values is None}

    @property
    def best_of_n(self) -> dict[str, float] | None:
        """The mean scores of the chosen plans and the best proposals; None without proposals."""
        offers = [scene.proposals for scene in self.scenes if scene.proposals]
        if not offers:
            return None
        alone = sum(s.values[SCORE] for s in self.scenes if s.values and not s.proposals)
        return {
            "n": max(offer.offered for offer in offers),
            "chosen": (alone + sum(offer.chosen_score for offer in offers)) / len(self.scenes),
            "best": (alone + sum(offer.best_score for offer in offers)) / len(self.scenes),
        }

    def write(self) -> None:
        """Write `scores.csv`, and `summary.json` with what NAVSIM's columns cannot say."""
        table, failed = self.table, self.failed
        write_scores(self.run.folder / SCORES, table)
        summary = {
            "format_version": FORMAT_VERSION,
            **{name.replace(" ", "_"): value for name, value in self.run.identity.items()},
            "libraries": self.run.details["libraries"],
            "expected": len(self.scenes),
            "complete": not failed,
            "means": table.means(),
            "best_of_n": self.best_of_n,
            "failed": failed,
        }
        write_text(self.run.folder / SUMMARY, json.dumps(summary, indent=1))


def is_clean(values: Values) -> bool:
    """Whether a plan broke no rule and made fair progress. Few make full progress."""
    return values[PROGRESS] >= _FAIR_PROGRESS and not any(
        value < 1 for name, value in values.items() if name not in (PROGRESS, SCORE)
    )


def _scene(record: Record, rules: Rules, comfort: float | None) -> SceneResult:
    if record.result is None:
        return SceneResult(record.id, None, record.failures, record.problem)
    known = {
        **record.result["sub_scores"],
        EXTENDED_COMFORT: math.nan if comfort is None else comfort,
    }
    values = {name: known[name] for name in rules.sub_scores}
    values[SCORE] = float(rules.total(values))
    incidents = [Incident(**incident) for incident in record.result["incidents"]]
    if comfort == 0:
        message = "The plan's acceleration or turning departs from that of the scene before."
        incidents.append(Incident(EXTENDED_COMFORT, message))
    offer = record.result.get("proposals")
    return SceneResult(
        record.id,
        values,
        record.failures,
        incidents=tuple(incidents),
        proposals=Proposals(**offer) if offer else None,
        pictures=record.files,
        warning=record.result["warning"],
    )


def _extended_comforts(run: Run) -> dict[str, float]:
    """By token, for each scored scene that closely follows another of its log."""
    timeline = sorted(
        (record.result["log"], record.result["timestamp_us"], index)
        for index, record in enumerate(run.records())
        if record.result
    )
    comforts = {}
    for (earlier_log, earlier_us, earlier), (log, time_us, index) in pairwise(timeline):
        interval_s = (time_us - earlier_us) * 1e-6
        if log == earlier_log and interval_s < MAX_PREVIOUS_INTERVAL_S:
            records = run.record(index), run.record(earlier)
            now, before = (np.array([r.result["states"]]) for r in records if r.result)
            comforts[run.ids[index]] = float(extended_comfort(now, before, interval_s)[0])
    return comforts
