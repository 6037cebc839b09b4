"""The audit of recorded data: how often is the farther object higher, and does the score care?"""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ipad_eval.jobs.probe.projection import Case, classify, front_camera, project
from ipad_eval.jobs.probe.summary import Json, by_case
from ipad_eval.jobs.score.planning import LogPlanner, covering
from ipad_eval.jobs.score.request import SceneRequest
from ipad_eval.jobs.score.tasks import Logs, list_scenes
from ipad_eval.results import statistics
from ipad_eval.runner.job import Item
from ipad_eval.runner.planners import PlannerSpec
from ipad_eval.runner.store import Record
from ipad_eval.runner.worker import Worker
from ipad_sim.core.arrays import Floats
from ipad_sim.core.cameras import Camera
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import HEADING, to_local
from ipad_sim.core.planning import Plan, refuse_extra_inputs, require_plan
from ipad_sim.core.scene import Scene
from ipad_sim.datasets.episode_source import EpisodeSource, is_episode_folder
from ipad_sim.datasets.episodes import Recording
from ipad_sim.datasets.navsim.dataset import LOGS_FOLDER
from ipad_sim.datasets.navsim.logs import Moment
from ipad_sim.datasets.navsim.observations import logged_camera
from ipad_sim.replay.rules import EMBEDDED, PDMS, Rules
from ipad_sim.replay.scorer import score_proposals
from ipad_sim.sensors.renderer import Viewpoint
from ipad_sim.world.state import ActorKind

RANGE_M = 60.0
LEAST_SEPARATION_M = 2.0
_NO_PAIR = -1

Judge = Callable[[Any], Json]
"""From an item's payload to its `case`, its `score`, and its log or episode as `cluster`."""


class Audit(ABC):
    """One data set. It travels to the workers, which read its files where they lie."""

    root: Path
    rules: Rules

    @property
    def identity(self) -> str:
        """What must not change when a run resumes, besides the scenes' names."""
        return str(self.root)

    @abstractmethod
    def items(self) -> list[Item]:
        """One for each of its scenes."""

    @abstractmethod
    def start(self, worker: Worker, spec: PlannerSpec) -> Judge:
        """Refuse a planner whose needs the data cannot meet, or else return its judge."""


def open_audits(
    roots: Sequence[Path], split: str | None, spec: PlannerSpec, *, render_cameras: bool
) -> list[Audit]:
    """An audit for each folder of episodes or of NAVSIM's logs."""
    audits: list[Audit] = []
    for root in roots:
        if is_episode_folder(root):
            audits.append(_Episodes(root.absolute()))
        elif not (root / LOGS_FOLDER).is_dir():
            raise InputError(
                f"{root} holds no NAVSIM logs ({LOGS_FOLDER}/) or episodes from `ipad collect`."
            )
        else:
            request = SceneRequest(spec, data=root, split=split, render_cameras=render_cameras)
            audits.append(_Navsim(root.absolute(), request))
    if (split or render_cameras) and not any(isinstance(audit, _Navsim) for audit in audits):
        raise InputError("--split and --render-cameras need NAVSIM logs: name them with --data.")
    return audits


def case_among(camera: Camera, centres_m: Floats) -> Case | None:
    """Of the nearest road user in view and the next that is clearly farther, if there are such.

    `centres_m` is (A, 3) in the ego frame, with NaN for those that are absent.
    """
    seen = project(camera, centres_m)
    order = np.argsort(seen.depth_m)
    order = order[(seen.in_view & (seen.depth_m < RANGE_M))[order]]
    beyond = order[seen.depth_m[order] >= seen.depth_m[order[:1]] + LEAST_SEPARATION_M]
    return classify(camera, centres_m[[order[0], beyond[0]]]) if len(beyond) else None


def episode_centres(recording: Recording, row: int) -> Floats:
    """(A, 3), the road users of one sample, in the frame of the ego's pitched body."""
    users, frame = recording.actor_kinds <= ActorKind.WALKER, recording.frames[row]
    heights_m = recording.actor_elevations_m[users, frame] + recording.actor_sizes_m[users, 2] / 2
    world_m = np.column_stack([recording.actor_poses[users, frame, :HEADING], heights_m])
    ego = Viewpoint(
        recording.ego_poses[row], recording.ego_elevations_m[row], recording.ego_pitches_rad[row]
    )
    return np.asarray((world_m - ego.position) @ ego.world_from_body[:3, :3])


def logged_centres(moment: Moment) -> Floats:
    """(A, 3), the road users of a logged frame, in its ego frame."""
    annotations = moment.log.annotations(moment.frame)
    pose = moment.log.frames().ego_states[moment.frame, : HEADING + 1]
    ground_m = to_local(annotations.objects.poses[:, :HEADING], pose)
    return np.column_stack([ground_m, annotations.centre_heights_m])[annotations.objects.is_agent]


def describe_audit(audit: Audit, records: Sequence[Record]) -> Json:
    """Shares are of the scenes that have a pair. Intervals resample whole logs or episodes."""
    results = [record.result for record in records if record.result is not None]
    cases = np.array([result["case"] for result in results], int)
    scores = np.array([result["score"] for result in results], float)
    clusters = np.unique([result["cluster"] for result in results], return_inverse=True)[1]
    paired = cases != _NO_PAIR
    return {
        "data": str(audit.root),
        "rules": audit.rules.name,
        "scenes": len(records),
        "failed": len(records) - len(results),
        "without_pair": int((~paired).sum()),
        "shares": {
            case.name.lower(): float((cases[paired] == case).mean()) if paired.any() else None
            for case in Case
        },
        "score": by_case(scores, cases, statistics.draw_clusters(clusters)),
        "notices": list(dict.fromkeys(text for result in results for text in result["notices"])),
    }


@dataclass(frozen=True)
class _Episodes(Audit):
    root: Path
    rules: Rules = EMBEDDED

    def items(self) -> list[Item]:
        places = [
            (f"{episode.path.name}, sample {row}", number, row)
            for number, episode in enumerate(EpisodeSource(self.root).episodes)
            for row in range(len(episode))
        ]
        return [Item(name, (index, *place)) for index, (name, *place) in enumerate(places)]

    def start(self, worker: Worker, spec: PlannerSpec) -> Judge:
        source, planner = EpisodeSource(self.root), worker.load_planner(spec)
        refuse_extra_inputs(planner, "from recorded episodes")
        names = [camera.name for camera in planner.cameras]
        if lacking := set(names) - {camera.name for camera in source.cameras}:
            raise InputError(f"{self.root} has no camera {min(lacking)}, which {spec.label} needs.")
        source.use_history(planner.history_s)
        camera = next(c for c in source.cameras if c.name == front_camera(planner.cameras).name)

        def judge(payload: tuple[int, int, int]) -> Json:
            index, number, row = payload
            sample, episode = source.sample(index, names), source.episodes[number]
            planner.reset(zlib.crc32(f"{episode.path.name} {row}".encode()))
            plan = require_plan(planner.plan(sample.observation), "the probe")
            case = case_among(camera, episode_centres(episode.recording, row))
            return _verdict(case, sample.scene, plan, self.rules, episode.path.name, [])

        return judge


@dataclass
class _Navsim(Audit):
    root: Path
    request: SceneRequest
    rules: Rules = PDMS
    logs: Logs | None = None

    @property
    def identity(self) -> str:
        return f"{self.root}{', rendered' * self.request.render_cameras}"

    def items(self) -> list[Item]:
        listing = list_scenes(self.request, for_scoring=True)
        self.logs = listing.logs
        return listing.items

    def start(self, worker: Worker, spec: PlannerSpec) -> Judge:
        assert self.logs is not None
        dataset = self.logs.dataset
        planner = LogPlanner(worker, spec, replace(self.request, planner=spec), self.logs)
        notices = [planner.warning] if planner.warning else []
        if self.request.render_cameras:
            notices.append("The stand-in images show level ground, whatever the logged heights.")

        def judge(task: Any) -> Json:
            if task.problem:
                raise InputError(task.problem)
            moment = task.moment
            plan = planner.plan(moment.token, planner.observe(task))
            case = case_among(logged_camera(moment, "front"), logged_centres(moment))
            scene = dataset.scene(moment, self.rules)
            return _verdict(case, scene, plan, self.rules, moment.log.path.name, notices)

        return judge


def _verdict(
    case: Case | None, scene: Scene, plan: Plan, rules: Rules, cluster: str, notices: list[str]
) -> Json:
    whole = covering(plan, rules.horizon_s, extend=True)
    if whole is not plan:
        notices = [
            *notices,
            f"Plans were continued to {rules.horizon_s:g} s at their last velocity.",
        ]
    replay = score_proposals(scene, whole.poses[None], dt_s=whole.dt_s, rules=rules)
    return {
        "case": _NO_PAIR if case is None else int(case),
        "score": float(replay.score[0]),
        "cluster": cluster,
        "notices": notices,
    }
