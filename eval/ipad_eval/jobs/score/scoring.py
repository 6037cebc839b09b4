"""The job behind `ipad score`: plan, replay and explain each scene."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ipad_eval.jobs.score.pictures import draw_scene
from ipad_eval.jobs.score.planning import LogPlanner, covering, privileged_plan
from ipad_eval.jobs.score.request import (
    HUMAN,
    PDM_CLOSED,
    Logs,
    Request,
    Task,
    check_version,
    list_scenes,
    run_scenes,
)
from ipad_eval.report.content import Incident
from ipad_eval.report.page import write_report
from ipad_eval.report.scores import describe
from ipad_eval.results.scores import Results, is_clean
from ipad_eval.runner.job import Execution, Item, Job, Outcome
from ipad_eval.runner.store import file_stem
from ipad_eval.runner.worker import Worker
from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import Command, Plan
from ipad_sim.core.scene import MAX_MAGNITUDE, Scene
from ipad_sim.datasets.metric_cache import load_metric_cache
from ipad_sim.datasets.navsim.observations import ego_status
from ipad_sim.replay.explain import CORNER_NAMES, Failure, explain
from ipad_sim.replay.rules import EXTENDED_COMFORT
from ipad_sim.replay.scorer import score_proposals
from ipad_sim.replay.self_check import check_numerics


def score_scenes(request: Request, out: Path, execution: Execution) -> Results:
    """Score what `out` still lacks, then write `scores.csv`, `summary.json` and `report.html`."""
    items, logs = list_scenes(request, for_scoring=True)
    details = {
        "label": request.label,
        "split": request.split or str(request.metric_cache),
        "options": request.options(),
        "libraries": check_numerics(),
    }
    with run_scenes(
        _ScoreJob(request, logs),
        items,
        out,
        execution,
        kind="score",
        identity=request.identity(),
        details=details,
    ) as run:
        results = Results.of(run)
        results.write()
        write_report(describe(results), out)
        return results


@dataclass(frozen=True)
class _ScoreJob(Job):
    request: Request
    logs: Logs | None

    def inputs(self) -> Sequence[Path]:
        return self.request.planner.inputs if self.request.planner else ()

    def start(self, worker: Worker) -> Callable[[Item], Outcome]:
        check_numerics()
        spec, planner = self.request.planner, None
        if spec is not None and spec.name not in (HUMAN, PDM_CLOSED):
            planner = LogPlanner(worker, spec, self.request, self.logs)

        def score(item: Item) -> Outcome:
            task: Task = item.payload
            if task.problem:
                raise InputError(task.problem)
            scene = self._scene(task)
            if planner is not None:
                if task.moment is None:
                    observation = ego_status(scene.ego_state, Command.UNKNOWN)
                else:
                    observation = planner.observe(task)
                plan = planner.plan(item.id, observation)
            elif spec is not None:
                plan = privileged_plan(spec.name, scene)
            else:
                assert task.plan is not None
                plan = task.plan
            return self._judge(item, scene, plan, planner.warning if planner else "")

        return score

    def _scene(self, task: Task) -> Scene:
        if task.metric_cache is None:
            assert self.logs is not None and task.moment is not None
            return self.logs.dataset.scene(task.moment, self.request.rules)
        scene = load_metric_cache(task.metric_cache)
        check_version(scene, task.metric_cache, self.request.rules)
        if scene.expert_poses is None and task.moment is not None:
            return replace(scene, expert_poses=task.moment.log.frames().driven(task.moment.frame))
        return scene

    def _judge(self, item: Item, scene: Scene, plan: Plan, warning: str) -> Outcome:
        request, task = self.request, item.payload
        plan = covering(plan, request.rules.horizon_s, extend=request.extend_plans)
        proposals = np.empty((0, *plan.poses.shape)) if plan.proposals is None else plan.proposals
        finite = np.flatnonzero((np.abs(proposals) < MAX_MAGNITUDE).all(axis=(1, 2)))
        candidates = np.concatenate([plan.poses[None], proposals[finite]])
        replay = score_proposals(scene, candidates, dt_s=plan.dt_s, rules=request.rules)
        failures = explain(scene, replay, 0)
        result: dict[str, Any] = {
            "log": task.moment.log.path.stem if task.moment else task.metric_cache.parents[2].name,
            "source": task.source,
            "timestamp_us": scene.timestamp_us,
            "poses": plan.poses,
            "dt_s": plan.dt_s,
            "sub_scores": {
                name: values[0]
                for name, values in replay.sub_scores.items()
                if name != EXTENDED_COMFORT
            },
            "incidents": [asdict(_incident(scene, failure)) for failure in failures],
            "warning": warning,
        }
        if EXTENDED_COMFORT in request.rules.sub_scores:
            result["states"] = replay.states[0]
        best = int(np.argmax(replay.score))
        if len(finite):
            result["proposals"] = {
                "offered": len(proposals),
                "chosen_score": replay.score[0],
                "best_score": replay.score[best],
                "better": finite[best - 1] if best else None,
            }
        if not request.pictures or (is_clean(result["sub_scores"]) and not request.tokens):
            return Outcome(result)
        picture = draw_scene(scene, replay, plan.poses, failures, best)
        return Outcome(result, {f"pictures/{file_stem(item.id)}.png": picture})


def _incident(scene: Scene, failure: Failure) -> Incident:
    actor = None
    if failure.track is not None:
        actor = scene.tracks.name(failure.track)
    elif failure.corner is not None:
        actor = f"{CORNER_NAMES[failure.corner]} corner"
    return Incident(failure.rule, failure.message, failure.time_s, actor)
