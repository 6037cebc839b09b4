"""Videos of a drive, drawn afterwards from the states that were scored."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ipad_eval.results.causes import CAUSES
from ipad_sim.core.arrays import Floats, Image
from ipad_sim.core.cameras import Camera
from ipad_sim.core.planning import Plan
from ipad_sim.core.vehicle import STEP_S
from ipad_sim.drivers.loop import Step
from ipad_sim.episode.episode import Episode
from ipad_sim.episode.records import DriveResult, Infraction
from ipad_sim.sensors.frames import ReplayFrames
from ipad_sim.sensors.town_cameras import CameraRenderer
from ipad_sim.sensors.video import write_video
from ipad_sim.world.state import WorldState

BEFORE_FAILURE_S = 3.0
AFTER_FAILURE_S = 0.6
MAX_FAILURES_FILMED = 2

_STEPS_PER_FRAME = 4
_CAPTION_LASTS_S = 2.0
_MOVING_MPS = 0.5


class _Moment(NamedTuple):
    state: WorldState
    plan: Plan | None
    planned_at: Floats


class Film:
    """Remembers a drive's states and plans. Images are not kept: a state renders alike twice."""

    def __init__(self, world: Episode, cameras: Sequence[Camera], *, blank_cameras: bool) -> None:
        self._world, self._cameras, self._blank_cameras = world, cameras, blank_cameras
        self._moments: list[_Moment] = []
        self._planned_at = world.state.ego.pose

    def add(self, step: Step) -> None:
        if step.replanned:
            self._planned_at = step.state.ego.pose
        if round(step.state.time_s / STEP_S) % _STEPS_PER_FRAME == 0:
            self._moments.append(_Moment(step.state, step.plan, self._planned_at))

    def whole(self, record: DriveResult) -> bytes | None:
        """An MP4 of the route from start to end; None if it never began."""
        return self._encode(self._moments, self._failures(record))

    def around_failures(self, record: DriveResult) -> bytes | None:
        """An MP4 of the seconds around the first failures; None if there were none."""
        failures = self._failures(record)
        moments = [
            moment
            for moment in self._moments
            if any(
                -BEFORE_FAILURE_S <= moment.state.time_s - time_s <= AFTER_FAILURE_S
                for time_s, _ in failures[:MAX_FAILURES_FILMED]
            )
        ]
        return self._encode(moments, failures)

    def _failures(self, record: DriveResult) -> list[tuple[float, str]]:
        """When each one happened, and its name. Getting stuck happens where the ego last moved."""
        failures = [
            (event.time_s, CAUSES[event.kind].value)
            for event in record.events
            if event.time_s is not None and event.kind is not Infraction.BLOCKED
        ]
        if not record.completed:
            moving = [m.state.time_s for m in self._moments if m.state.ego.speed_mps > _MOVING_MPS]
            failures.append((max(moving, default=BEFORE_FAILURE_S), record.status_text))
        return sorted(failures)

    def _encode(self, moments: list[_Moment], failures: list[tuple[float, str]]) -> bytes | None:
        if not moments:
            return None
        if moments[-1] is self._moments[-1]:  # A route may end with its failure.
            moments = [*moments, moments[-1]._replace(state=self._world.state)]
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch) / "replay.mp4"
            frames_per_s = 1 / (_STEPS_PER_FRAME * STEP_S)
            write_video(path, self._frames(moments, failures), frames_per_s=frames_per_s)
            return path.read_bytes()

    def _frames(self, moments: list[_Moment], failures: list[tuple[float, str]]) -> Iterator[Image]:
        town, route, seed = self._world.town, self._world.route, self._world.seed
        frames = ReplayFrames(town, self._world.plan, weather=route.weather, seed=seed)
        renderer = None
        if self._cameras and not self._blank_cameras:
            renderer = CameraRenderer(town, self._cameras, route.weather, seed=seed)
        black = {c.name: np.zeros((c.height, c.width, 3), np.uint8) for c in self._cameras}
        for state, plan, planned_at in moments:
            recent = [
                name for at_s, name in failures if 0 <= state.time_s - at_s < _CAPTION_LASTS_S
            ]
            yield frames.draw(
                state,
                images=renderer.render(state) if renderer else black,
                plan=plan,
                planned_at=planned_at,
                caption="  |  ".join([f"route {route.id}", *recent]),
            )
