"""One recorded drive, in which the expert labels every state whoever is at the wheel.

An expert that drives alone shows no recoveries, so it is pushed off its line now and then. A
student drives until it is about to go badly wrong, and the expert takes over for a moment.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ipad_eval.jobs.learn.recorder import Frame, LabelledFrame, record
from ipad_sim.core.arrays import Floats
from ipad_sim.core.geometry import HEADING, X, Y, to_local, to_world
from ipad_sim.core.planning import Observation, Plan, Planner, require_plan
from ipad_sim.datasets.episodes import FRAME_S, Recording
from ipad_sim.drivers.course import WorldDriver
from ipad_sim.drivers.expert.driver import Expert
from ipad_sim.drivers.loop import Observer, drive
from ipad_sim.episode.episode import Episode

MAX_DRIVE_S = 70.0

_PUSH_EVERY_S = 5.0
_PUSH_S = 1.25
_TAKE_OVER_S = 1.0
_STUCK_FRAMES = 5
_AFTER_1_S, _AFTER_2_S = 1, 3


class _LabellingDriver(WorldDriver):
    replan_period_s = FRAME_S

    def __init__(self, episode: Episode, observer: Observer, student: Planner | None) -> None:
        self.frames: list[Frame] = []
        self.moments: list[LabelledFrame] = []
        self._expert, self._student = Expert(), student
        self._observer = observer
        self._rng = np.random.default_rng(episode.seed)
        self._stuck = 0
        self._until_s = 0.0
        self._push = 0.0, 1.0

    def attach(self, episode: Episode) -> None:
        self._expert.attach(episode)
        self._attached = self._expert.attached

    def reset(self, seed: int) -> None:
        if self._student is not None:
            self._student.reset(seed)

    def plan(self, observation: Observation) -> Plan:
        episode, _ = self.attached
        frame, speed_mps = len(self.frames), episode.state.ego.speed_mps
        self.frames.append(Frame(episode.state, ~episode.route_signals.stops_honoured))
        right = self._expert.plan(observation)
        seen = self._observer.observe()
        if self._student is None:
            self.moments.append(LabelledFrame(frame, seen, right.poses, 0.0))
            return self._pushed(right, episode.time_s)
        answer = self._student.plan(self._with_history(seen, self._student.history_s))
        own = require_plan(answer, "recording an episode")
        poses = own.poses_at(right.times_s[: _AFTER_2_S + 1])
        errors_m = np.hypot(*(poses - right.poses[: len(poses)])[:, :HEADING].T)
        self.moments.append(LabelledFrame(frame, seen, right.poses, float(errors_m.mean())))
        if self._goes_wrong(poses, right.poses, speed_mps):
            self._until_s = episode.time_s + _TAKE_OVER_S
        return right if episode.time_s < self._until_s else own

    def _with_history(self, seen: Observation, history_s: Sequence[float]) -> Observation:
        views = [*(moment.observation for moment in self.moments), seen]
        frames = [max(len(views) - 1 - round(age_s / FRAME_S), 0) for age_s in history_s]
        present = self.frames[-1].state.ego.pose
        history = tuple(
            replace(views[frame], pose=to_local(self.frames[frame].state.ego.pose, present))
            for frame in frames
        )
        return replace(seen, history=history)

    def _pushed(self, plan: Plan, time_s: float) -> Plan:
        """The plan, at times turned aside or slowed. The car then has to recover."""
        if time_s >= self._until_s and self._rng.random() < FRAME_S / _PUSH_EVERY_S:
            self._until_s = time_s + _PUSH_S * self._rng.uniform(0.5, 1.5)
            turn_rad = self._rng.uniform(0.04, 0.2) * self._rng.choice((-1, 1))
            self._push = turn_rad, self._rng.choice((1.0, 1.0, 1.15, 0.6, 0.0))
        if time_s >= self._until_s:
            return plan
        turn_rad, pace = self._push
        slowed = plan.poses_at(plan.times_s * pace)
        return Plan(to_world(slowed, np.array([0.0, 0.0, turn_rad])), plan.dt_s)

    def _goes_wrong(self, own: Floats, right: Floats, speed_mps: float) -> bool:
        """Whether the student is stuck, is not braking when it must, or is far off the line."""
        own_m, right_m = own[_AFTER_1_S, X], right[_AFTER_1_S, X]
        self._stuck = self._stuck + 1 if max(own_m, speed_mps) < 0.5 < right_m else 0
        must_brake = right_m < max(speed_mps - 2.5, 0.3) and own_m > right_m + 1.2
        off_line = abs(own[_AFTER_1_S, Y] - right[_AFTER_1_S, Y]) > 1.3
        return bool(self._stuck >= _STUCK_FRAMES or must_brake or off_line)


def record_drive(
    episode: Episode, observer: Observer, student: Planner | None
) -> tuple[Recording, list[Observation]]:
    """Drive until the route ends, something is hit or time is up. Also gives the views."""
    driver = _LabellingDriver(episode, observer, student)
    for step in drive(episode, driver):
        if step.replanned and (episode.time_s > MAX_DRIVE_S or episode.touched_ids):
            break
    recording = record(episode, driver.attached[1], driver.frames, driver.moments)
    return recording, [moment.observation for moment in driver.moments]
