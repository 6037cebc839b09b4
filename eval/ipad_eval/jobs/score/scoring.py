"""The job behind `ipad score`: plan, replay and explain each scene."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ipad_eval.jobs.score.camera_view import draw_camera_view
from ipad_eval.jobs.score.incidents import find_incidents
from ipad_eval.jobs.score.pictures import Subject, draw_from_above
from ipad_eval.jobs.score.planning import LogPlanner, covering, privileged_plan
from ipad_eval.jobs.score.proposals import score_offer
from ipad_eval.jobs.score.request import HUMAN, PDM_CLOSED, SceneRequest
from ipad_eval.jobs.score.tasks import Logs, SceneJob, Task, check_version, list_scenes
from ipad_eval.report.page import write_report
from ipad_eval.report.scores import describe
from ipad_eval.results.scene_causes import pictured
from ipad_eval.results.scenes import SceneInputs, SceneResult
from ipad_eval.results.scores import Results, with_comfort
from ipad_eval.runner.dispatch import run_job
from ipad_eval.runner.job import Execution, Item, Outcome
from ipad_eval.runner.store import file_stem
from ipad_eval.runner.worker import Worker
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import HEADING, to_world
from ipad_sim.core.planning import Command, Observation, Plan
from ipad_sim.core.scene import VX, VY, Scene
from ipad_sim.datasets.metric_cache import load_metric_cache
from ipad_sim.datasets.navsim.observations import ego_status
from ipad_sim.replay.explain import Failure
from ipad_sim.replay.results import Replay
from ipad_sim.replay.rules import EXTENDED_COMFORT, PDMS, PROGRESS
from ipad_sim.replay.scorer import score_proposals, tracks_seen
from ipad_sim.replay.self_check import check_numerics

_FAIR_PROGRESS = 0.5


def score_scenes(request: SceneRequest, out: Path, execution: Execution) -> Results:
    """Score what `out` still lacks, then write `scores.csv`, `summary.json` and `report.html`."""
    listing = list_scenes(request, for_scoring=True)
    details = {
        "label": request.label,
        "split": request.split or str(request.metric_cache),
        "options": request.options(),
        "libraries": check_numerics(),
        "warnings": listing.warnings,
        "groups": listing.groups,
    }
    with run_job(
        _ScoreJob(request, listing.logs, listing.maps, listing.submitted),
        listing.items,
        out,
        execution=execution,
        kind="score",
        identity=request.identity(),
        details=details,
    ) as run:
        results = Results.of(run)
        results.write()
        write_report(describe(results), out)
        return results


@dataclass(frozen=True)
class _ScoreJob(SceneJob):
    request: SceneRequest
    logs: Logs | None
    maps: Path | None
    submitted: SceneInputs

    def inputs(self) -> Sequence[Path]:
        return self.request.planner.inputs if self.request.planner else ()

    def start(self, worker: Worker) -> Callable[[Item], Outcome]:
        check_numerics()
        spec, planner = self.request.planner, None
        if spec is not None and spec.name not in (HUMAN, PDM_CLOSED):
            planner = LogPlanner(worker, spec, self.request, self.logs)
        return lambda item: self._score(item.payload, planner)

    def _score(self, task: Task, planner: LogPlanner | None) -> Outcome:
        if task.problem:
            raise InputError(task.problem)
        inputs = planner.inputs(task) if planner else self.submitted
        scene, plan, replay, seen = self._replay(task, planner)
        failures = find_incidents(scene, replay)
        result = _result(task, scene, plan, replay)
        result = result.model_copy(
            update={**dict(inputs), "source": task.source, "incidents": tuple(failures)}
        )
        if task.previous is not None:
            earlier = _result(task.previous, *self._replay(task.previous, planner)[:3])
            result = with_comfort(result, earlier)

        files, stem = {}, file_stem(task.token)
        if offer := score_offer(scene, plan, replay):
            result = result.model_copy(update={"proposals": offer.summary})
            files[f"proposals/{stem}.npz"] = offer.content
        if self.request.pictures and (
            task.token in self.request.tokens or any(map(_is_worth_a_picture, failures.values()))
        ):
            shown = pictured(list(failures))
            subject = Subject(
                scene=replace(scene, tracks=tracks_seen(scene, replay, 0)),
                replay=replay,
                plan=plan.poses,
                offer=offer,
                failure=failures[shown] if shown else None,
                words=shown.message if shown else "No rule was broken.",
            )
            files[f"pictures/{stem}.png"] = draw_from_above(subject)
            if task.moment and (view := draw_camera_view(subject, task.moment, seen)):
                files[f"pictures/{stem}.jpg"] = view
        return Outcome(result.stored(), files)

    def _replay(
        self, task: Task, planner: LogPlanner | None
    ) -> tuple[Scene, Plan, Replay, Observation | None]:
        request, scene, observation = self.request, self._scene(task), None
        if planner is not None:
            if task.moment is None:
                observation = ego_status(scene.ego_state, Command.UNKNOWN)
            else:
                observation = planner.observe(task)
            plan = planner.plan(task.token, observation)
        elif request.planner is not None:
            plan = privileged_plan(request.planner.name, scene)
        else:
            assert task.plan is not None
            plan = task.plan
        plan = covering(plan, request.rules.horizon_s, extend=request.extend_plans)
        replay = score_proposals(scene, plan.poses[None], dt_s=plan.dt_s, rules=request.rules)
        return scene, plan, replay, observation

    def _scene(self, task: Task) -> Scene:
        if task.metric_cache is None:
            assert self.logs is not None and task.moment is not None
            return self.logs.dataset.scene(task.moment, self.request.rules)
        scene = load_metric_cache(task.metric_cache, maps=self.maps)
        check_version(scene, task.metric_cache, self.request.rules)
        if self.request.rules == PDMS and task.moment is not None:
            return replace(scene, expert_poses=task.moment.log.frames().driven(task.moment.frame))
        return scene


def _result(task: Task, scene: Scene, plan: Plan, replay: Replay) -> SceneResult:
    pose, moment = scene.ego_state[: HEADING + 1], task.moment
    return SceneResult(
        token=task.token,
        sub_scores={
            name: values[0]
            for name, values in replay.sub_scores.items()
            if name != EXTENDED_COMFORT
        },
        log=task.log_name,
        city=moment.location if moment else "",
        command=Command(moment.log.frames().commands[moment.frame]) if moment else None,
        speed_mps=np.hypot(scene.ego_state[VX], scene.ego_state[VY]),
        timestamp_us=scene.timestamp_us,
        start_m=tuple(pose[:HEADING]),
        end_m=tuple(to_world(plan.poses[-1, :HEADING], pose)),
        poses=plan.poses,
        dt_s=plan.dt_s,
        states=replay.states[0] if EXTENDED_COMFORT in replay.sub_scores else None,
    )


def _is_worth_a_picture(failure: Failure) -> bool:
    """Few plans make full progress."""
    return failure.rule != PROGRESS or failure.value < _FAIR_PROGRESS
