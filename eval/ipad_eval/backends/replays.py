"""Videos of a drive, drawn afterwards from the states that were scored."""

import tempfile
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ipad_eval.results.drive_causes import Mishap, foremost
from ipad_eval.results.stored_drives import STEPS_PER_FRAME
from ipad_sim.core.arrays import Image
from ipad_sim.core.cameras import Camera
from ipad_sim.core.vehicle import STEP_S
from ipad_sim.episode.episode import Episode
from ipad_sim.episode.stored.recorder import Recorder
from ipad_sim.sensors.frames import ReplayFrames
from ipad_sim.sensors.town_cameras import CameraRenderer
from ipad_sim.sensors.video import write_video

BEFORE_FAILURE_S = 3.0
AFTER_FAILURE_S = 0.6

_CAPTION_LASTS_S = 2.0


class Film:
    """A finished drive. Images were not kept: a state renders alike twice."""

    def __init__(
        self,
        episode: Episode,
        recorder: Recorder,
        mishaps: Sequence[Mishap],
        cameras: Sequence[Camera],
        *,
        blank_cameras: bool,
    ) -> None:
        self._episode, self._recorder, self._mishaps = episode, recorder, list(mishaps)
        self._cameras, self._blank_cameras = cameras, blank_cameras

    def whole(self) -> list[int]:
        """The steps to film of the route from start to end."""
        last = len(self._recorder.states) - 1
        return [*range(0, last, STEPS_PER_FRAME), last]

    def around_failures(self) -> list[int]:
        """Those of the seconds around the moments that the plain cause names."""
        moments_s = [max(each.time_s or 0.0, BEFORE_FAILURE_S) for each in foremost(self._mishaps)]
        return [
            step
            for step in self.whole()
            if any(-BEFORE_FAILURE_S <= step * STEP_S - at <= AFTER_FAILURE_S for at in moments_s)
        ]

    def video(self, steps: Sequence[int]) -> bytes:
        """An MP4 with a frame for each step."""
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch) / "replay.mp4"
            write_video(path, self._frames(steps), frames_per_s=1 / (STEPS_PER_FRAME * STEP_S))
            return path.read_bytes()

    def _frames(self, steps: Sequence[int]) -> Iterator[Image]:
        episode, states, plans = self._episode, self._recorder.states, self._recorder.plans
        town, route, seed = episode.town, episode.route, episode.seed
        frames = ReplayFrames(town, episode.plan, weather=route.weather, seed=seed)
        renderer = None
        if self._cameras and not self._blank_cameras:
            renderer = CameraRenderer(town, self._cameras, route.weather, seed=seed)
        images = {c.name: np.zeros((c.height, c.width, 3), np.uint8) for c in self._cameras}
        planned = list(plans)
        for step in steps:
            if renderer:
                renderer.set_weather(route.weather_at(self._recorder.route_percents[step]))
                images = renderer.render(states[step])
            latest = planned[bisect_right(planned, step) - 1]
            yield frames.draw(
                states[step],
                images=images,
                plan=plans[latest],
                planned_at=states[latest].ego.pose,
                caption=self._caption(step * STEP_S),
            )

    def _caption(self, time_s: float) -> str:
        recent = [
            each.words
            for each in self._mishaps
            if each.time_s is not None
            and each.time_s <= time_s <= (each.until_s or each.time_s) + _CAPTION_LASTS_S
        ]
        return recent[-1] if recent else f"route {self._episode.route.id}"
