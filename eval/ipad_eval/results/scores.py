"""A stored run of `ipad score` as scores: what spans scenes is worked out here."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from pydantic import ValidationError

from ipad_eval.results.navsim_csv import ScoreTable, write_scores
from ipad_eval.results.scene_metrics import metric_label, metric_of
from ipad_eval.results.scenes import SCORE, SceneCause, SceneIncident, SceneResult
from ipad_eval.results.slices import Aspect, Slice, slices_of
from ipad_eval.results.two_stage import StageTotals, weigh
from ipad_eval.runner.store import Record, Run
from ipad_sim.core.cameras import ImageSource
from ipad_sim.core.errors import InputError
from ipad_sim.core.surroundings import SIGHTS
from ipad_sim.datasets.navsim.splits import Group
from ipad_sim.io.files import write_text
from ipad_sim.replay.comfort import MAX_PREVIOUS_INTERVAL_S, extended_comfort
from ipad_sim.replay.rules import EXTENDED_COMFORT, Rules

SCORES = "scores.csv"
SUMMARY = "summary.json"
FORMAT_VERSION = 1

_UNLIKE_THE_PLAN_BEFORE = SceneIncident(
    cause=SceneCause.EXTENDED_COMFORT,
    message="The plans in this scene and its neighbour differ in acceleration or turning.",
)


@dataclass(frozen=True)
class Results:
    """Every scene of a run, finished or not, and the totals of two stages if there are two."""

    run: Run
    rules: Rules
    scenes: list[SceneResult]
    totals: StageTotals | None = None

    @classmethod
    def of(cls, run: Run) -> "Results":
        rules = metric_of(run.identity)
        scenes = {record.id: _scene(run, record) for record in run.records()}
        groups = [Group(*group) for group in run.details.get("groups", ())]
        if EXTENDED_COMFORT in rules.sub_scores:
            for token, other in _partners(groups) if groups else _neighbours(scenes.values()):
                if scenes[token].valid and scenes[other].states is not None:
                    scenes[token] = with_comfort(scenes[token], scenes[other])
        scenes = {t: scene.judged(rules) if scene.valid else scene for t, scene in scenes.items()}
        if not groups:
            return cls(run, rules, list(scenes.values()))
        return cls(run, rules, *weigh(groups, scenes, (*rules.sub_scores, SCORE)))

    @cached_property
    def table(self) -> ScoreTable:
        rows = {scene.token: scene.values for scene in self.scenes}
        stages = {scene.token: scene.stage for scene in self.scenes if scene.valid and scene.stage}
        return ScoreTable(self.rules, rows, stages, self.totals)

    @cached_property
    def slices(self) -> dict[Aspect, dict[str, Slice]]:
        return slices_of(self.scenes)

    @property
    def metric(self) -> str:
        """The metric's name and version. Scores under different ones are not comparable."""
        return metric_label(self.rules)

    @property
    def failed(self) -> dict[str, str]:
        """Why each scene without a valid result has none."""
        return {scene.token: scene.problem for scene in self.scenes if not scene.valid}

    @property
    def images(self) -> ImageSource | None:
        """What made the planner's images; None if it saw none, or nobody knows."""
        return next((scene.images for scene in self.scenes if scene.images), None)

    @property
    def given(self) -> tuple[str, ...]:
        """What the planner declared, and so was given."""
        return next((scene.given for scene in self.scenes if scene.given), ())

    @property
    def warnings(self) -> list[str]:
        """All that a reader should know before trusting the scores."""
        warnings = sorted({scene.warning for scene in self.scenes} - {""})
        if self.images is ImageSource.RENDERED:
            warnings.append(
                "Cameras were rendered from boxes and the map. This is no benchmark score."
            )
        if told := [name for name in self.given if name in SIGHTS]:
            warnings.append(
                f"The planner was given what leaderboard agents are not: {', '.join(told)}."
            )
        if self.run.identity["plans extended"]:
            warnings.append("Plans that end before 4 s were continued at their last velocity.")
        return [*warnings, *self.run.details.get("warnings", ())]

    @property
    def best_of_n(self) -> dict[str, float] | None:
        """The mean scores of the chosen plans and the best proposals; None without proposals."""
        offers = [scene.proposals for scene in self.scenes if scene.proposals]
        if not offers:
            return None
        alone = sum(scene.score for scene in self.scenes if not scene.proposals)
        return {
            "n": max(offer.offered for offer in offers),
            "chosen": (alone + sum(offer.chosen_score for offer in offers)) / len(self.scenes),
            "best": (alone + sum(offer.best_score for offer in offers)) / len(self.scenes),
        }

    @property
    def failures_by_offer(self) -> dict[str, int] | None:
        """How many failed scenes had no proposal that passes, and how many had one."""
        offers = [(s.passed, s.proposals.passing) for s in self.scenes if s.proposals]
        if not offers or any(passing is None for _, passing in offers):
            return None
        had_one = [bool(passing) for passed, passing in offers if not passed]
        return {"never_proposed": had_one.count(False), "not_chosen": had_one.count(True)}

    def write(self) -> None:
        """Write `scores.csv`, and `summary.json` with what NAVSIM's columns cannot say."""
        failed = self.failed
        write_scores(self.run.folder / SCORES, self.table)
        summary = {
            "format_version": FORMAT_VERSION,
            **{name.replace(" ", "_"): value for name, value in self.run.identity.items()},
            "planner": self.run.planner_hash,
            "images_seen": self.images,
            "given": self.given,
            "warnings": self.warnings,
            "libraries": self.run.details["libraries"],
            "expected": len(self.scenes),
            "passed": sum(scene.passed for scene in self.scenes),
            "complete": not failed,
            "means": self.table.means(),
            "best_of_n": self.best_of_n,
            "failures_by_offer": self.failures_by_offer,
            "failed": failed,
            "slices": {
                aspect.value: {label: each._asdict() for label, each in slices.items()}
                for aspect, slices in self.slices.items()
            },
        }
        if self.totals is not None:
            summary["stages"] = self.totals._asdict()
        write_text(self.run.folder / SUMMARY, json.dumps(summary, indent=1))


def with_comfort(scene: SceneResult, neighbour: SceneResult) -> SceneResult:
    """With extended comfort: whether its plan agrees with that of a scene about 0.5 s away."""
    earlier, later = sorted((scene, neighbour), key=lambda each: each.timestamp_us)
    assert earlier.states is not None and later.states is not None
    interval_s = (later.timestamp_us - earlier.timestamp_us) * 1e-6
    try:
        comfort = float(extended_comfort(later.states[None], earlier.states[None], interval_s)[0])
    except InputError as error:
        problem = f"It cannot be paired with {neighbour.token}. {error}"
        return scene.model_copy(update={"sub_scores": {}, "problem": problem})
    changes = {
        "sub_scores": {**scene.sub_scores, EXTENDED_COMFORT: comfort},
        "incidents": scene.incidents if comfort else (*scene.incidents, _UNLIKE_THE_PLAN_BEFORE),
        "follows": neighbour.token,
    }
    return scene.model_copy(update=changes)


def _scene(run: Run, record: Record) -> SceneResult:
    known = {"token": record.id, "problem": record.problem, "files": record.files}
    # Runs of 0.1.0 do not say whether the planner had cameras, only whether they were rendered.
    images = run.identity["images"] if record.result and run.identity["planner"] else None
    try:
        return SceneResult.model_validate(
            {"images": images, **(record.result or {}), **known, "attempts": record.failures}
        )
    except ValidationError as error:
        raise InputError(f"{run.folder}: the record of scene {record.id} is damaged.") from error


def _partners(groups: Iterable[Group]) -> Iterator[tuple[str, str]]:
    """In two stages, both members of a pair get the pair's extended comfort."""
    for group in groups:
        for now, previous in ((group.now, group.previous), *group.pairs):
            yield from ((now, previous), (previous, now))


def _neighbours(scenes: Iterable[SceneResult]) -> Iterator[tuple[str, str]]:
    """Each scene that still lacks extended comfort, with the one just before it in its log."""
    timeline = sorted((s for s in scenes if s.valid), key=lambda s: (s.log, s.timestamp_us))
    for earlier, scene in pairwise(timeline):
        interval_s = (scene.timestamp_us - earlier.timestamp_us) * 1e-6
        is_next = scene.log == earlier.log and interval_s < MAX_PREVIOUS_INTERVAL_S
        if is_next and EXTENDED_COMFORT not in scene.sub_scores:
            yield scene.token, earlier.token
