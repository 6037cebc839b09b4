"""A worker's way from a logged scene to a plan."""

import math
import zlib
from dataclasses import replace

import numpy as np

from ipad_agent.navsim_planner import LoggedObservation, NavsimPlanner, Window
from ipad_eval.jobs.score.request import HUMAN, SceneRequest
from ipad_eval.jobs.score.tasks import Logs, Task, sensor_digest
from ipad_eval.results.scenes import SceneInputs
from ipad_eval.runner.planners import PlannerSpec
from ipad_eval.runner.worker import Worker
from ipad_sim.core.arrays import Floats
from ipad_sim.core.cameras import ImageSource
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import HEADING, to_local
from ipad_sim.core.planning import (
    Observation,
    Plan,
    declared_inputs,
    image_notices,
    refuse_extra_inputs,
    require_plan,
)
from ipad_sim.core.scene import Scene
from ipad_sim.core.surroundings import SIGHTS
from ipad_sim.datasets.navsim.logs import FRAME_PERIOD_S, Moment
from ipad_sim.datasets.navsim.lookout import LogLookout
from ipad_sim.datasets.navsim.observations import (
    check_camera_names,
    frames_back,
    image_name,
    observe,
)
from ipad_sim.datasets.navsim.rendering import LogRenderer
from ipad_sim.io.jpeg import check_jpeg

_MOST_POSES = 4000


class LogPlanner:
    """A planner, once it is known that the logs can meet its needs.

    Attributes:
        warning: What a reader of its results should know; empty if nothing.
        is_privileged: Whether it reads the annotations, as a NAVSIM agent may.
    """

    def __init__(self, worker: Worker, spec: PlannerSpec, request: SceneRequest, logs: Logs | None):
        self._planner = planner = worker.load_planner(spec)
        self._seed, self._logs = request.seed, logs
        self._cameras = [camera.name for camera in planner.cameras]
        self._renderer = None
        self._images: ImageSource | None = None
        self.warning = ""
        self.is_privileged = isinstance(planner, NavsimPlanner) and planner.requires_scene
        refuse_extra_inputs(planner, "on NAVSIM's logs", but=SIGHTS)
        if planner.needs_target_point:
            raise InputError(f"Planner {spec.label} needs a target point, and NAVSIM has none.")
        if logs is None:
            # A metric cache holds the ego's motion but no route command, which a planner may read.
            if request.observes or planner.sees:
                raise InputError(f"Planner {spec.label} needs the logs: add --data and --split.")
            return
        self._back = frames_back(planner.history_s, logs.history_frames)
        if not self._cameras:
            return
        if not request.render_cameras:
            check_camera_names(self._cameras)
            for example in logs.examples:
                example.log.check_images_folder()
        elif planner.only_on_logs:
            raise InputError(f"--render-cameras draws only images. {planner.only_on_logs}")
        else:
            self._renderer = LogRenderer(logs.dataset, planner.cameras)
        self._images = ImageSource.RENDERED if request.render_cameras else ImageSource.REAL
        self.warning = " ".join(image_notices(planner, self._images))

    def inputs(self, task: Task) -> SceneInputs:
        """What the task's plans will be made from. Ask first, in case a file changes meanwhile."""
        moments = [each.moment for each in (task, task.previous) if each and each.moment]
        files = [name for moment in moments for name in self._sensor_files(moment)]
        return SceneInputs(
            source=task.source,
            sensor_files=tuple(files),
            sensor_digest=sensor_digest(task, files),
            images=self._images,
            given=declared_inputs(self._planner),
            warning=self.warning,
        )

    def observe(self, task: Task) -> Observation:
        assert task.moment is not None
        if not isinstance(self._planner, NavsimPlanner) or self._renderer is not None:
            seen = observe(task.moment, self._cameras, back=self._back, renderer=self._renderer)
            return self._with_sights(seen, task.moment) if self._planner.sees else seen
        for name in self._sensor_files(task.moment):  # So that the agent is not blamed for them.
            path = task.moment.log.images_folder / name
            if path.suffix == ".jpg":
                check_jpeg(path)
            elif not path.is_file():
                raise InputError(f"The agent asks for lidar, and {path} is no file. Fetch it.")
        seen = observe(task.moment, (), back=self._back)
        return LoggedObservation(**vars(seen), window=self._window(task.moment))

    def plan(self, token: str, observation: Observation) -> Plan:
        """The seed depends on the scene alone, not on what the worker did before."""
        self._planner.reset(zlib.crc32(f"{self._seed} {token}".encode()))
        return require_plan(self._planner.plan(observation), "NAVSIM")

    def _with_sights(self, seen: Observation, moment: Moment) -> Observation:
        assert self._logs is not None
        history = tuple(
            self._with_sights(earlier, moment._replace(frame=moment.frame - count))
            for earlier, count in zip(seen.history, self._back, strict=False)
        )
        sights = LogLookout(self._logs.dataset, moment).read(self._planner.sees)
        return replace(seen, history=history, **sights)

    def _window(self, moment: Moment) -> Window:
        logs = self._logs
        assert logs is not None
        return Window(moment, logs.history_frames, logs.future_frames, logs.dataset.maps_root)

    def _sensor_files(self, moment: Moment) -> list[str]:
        if self._renderer is not None:
            return []
        if isinstance(self._planner, NavsimPlanner):
            return self._planner.sensor_files(self._window(moment))
        return [
            image_name(moment._replace(frame=moment.frame - count), camera)
            for count in (0, *self._back)
            for camera in self._cameras
        ]


def privileged_plan(name: str, scene: Scene) -> Plan:
    """What the human did or PDM-Closed would do, as NAVSIM's agents give it: every 0.5 s."""
    if name == HUMAN:
        if scene.expert_poses is None:
            raise InputError("A v1.1 metric cache lacks the human's drive: add --data and --split.")
        return Plan(scene.expert_poses, scene.expert_dt_s)
    assert scene.reference_poses is not None
    stride = round(FRAME_PERIOD_S / scene.step_s)
    poses = scene.reference_poses[stride::stride]
    return Plan(to_local(poses, scene.ego_state[: HEADING + 1]), FRAME_PERIOD_S)


def covering(plan: Plan, horizon_s: float, *, extend: bool) -> Plan:
    """The plan if it reaches the horizon. A shorter one is refused, or extended on request."""
    needed = math.ceil(horizon_s / plan.dt_s - 1e-6)
    if len(plan.poses) >= needed:
        return plan
    if not extend or needed > _MOST_POSES:
        raise InputError(
            f"The plan's {len(plan.poses)} poses, {plan.dt_s:g} s apart, end at "
            f"{len(plan.poses) * plan.dt_s:g} s, but {horizon_s:g} s are scored. "
            "--extend-plans continues short plans at their last velocity."
        )
    proposals = None if plan.proposals is None else _extended(plan.proposals, needed)
    return replace(plan, poses=_extended(plan.poses, needed), proposals=proposals)


def _extended(poses: Floats, count: int) -> Floats:
    last = poses[..., -1:, :]
    step = np.diff(poses, axis=-2, prepend=0.0)[..., -1:, :] * [1.0, 1.0, 0.0]
    beyond = np.arange(1, count - poses.shape[-2] + 1)[:, None]
    return np.concatenate([poses, last + beyond * step], axis=-2)
