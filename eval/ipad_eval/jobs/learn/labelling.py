"""One recorded drive, in which the expert labels every state whoever is at the wheel.

An expert that drives alone shows no recoveries, so it is pushed off its line now and then. A
student drives until it is about to go badly wrong, and the expert takes over for a moment. In some
drives the expert only helps a student that is stuck, so that the data shows what comes of mistakes.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ipad_eval.jobs.learn.recorder import Frame, LabelledFrame
from ipad_sim.core.arrays import Floats
from ipad_sim.core.geometry import HEADING, X, Y, to_local, to_world
from ipad_sim.core.planning import Observation, Plan, Planner, require_plan
from ipad_sim.datasets.episodes import FRAME_S, PATH_POSES, PATH_SPACING_M
from ipad_sim.drivers.course import WorldDriver, sample
from ipad_sim.drivers.expert.driver import Expert
from ipad_sim.drivers.expert.path import ALONG_M
from ipad_sim.drivers.loop import Observer, drive
from ipad_sim.episode.episode import Episode
from ipad_sim.scenarios.hesitation import Hesitation
from ipad_sim.sensors.disguise import Disguise

MAX_DRIVE_S = 70.0

_PUSH_EVERY_S = 5.0
_PUSH_S = 1.25
_TAKE_OVER_S = 1.0
_STUCK_FRAMES = 7
"""In one wait, in which the expert would have set off and the student did not."""
_UNGUARDED_SHARE = 0.4
_PATH_M = PATH_SPACING_M * np.arange(PATH_POSES)
_AFTER_1_S, _AFTER_2_S = 1, 3


class LabellingDriver(WorldDriver):
    """Keeps `frames` and `moments` of its drive. `disguise` is the observer's."""

    replan_period_s = FRAME_S

    def __init__(
        self,
        episode: Episode,
        observer: Observer,
        teacher: Expert,
        student: Planner | None,
        disguise: Disguise | None,
    ) -> None:
        self.frames: list[Frame] = []
        self.moments: list[LabelledFrame] = []
        self._expert, self._student = teacher, student
        self._episode, self._observer, self._disguise = episode, observer, disguise
        self._rng = np.random.default_rng(episode.seed)
        self._guarded = self._rng.random() >= _UNGUARDED_SHARE
        self._stuck = 0
        self._until_s = 0.0
        self._push = 0.0, 1.0

    def run(self, hesitation: Hesitation | None = None) -> None:
        """Drive until the route ends, something is hit or time is up."""
        episode = self._episode
        for step in drive(episode, self):
            if step.replanned and (episode.time_s > MAX_DRIVE_S or episode.touched_ids):
                break
            if hesitation:
                hesitation.step()

    def attach(self, episode: Episode) -> None:
        self._expert.attach(episode)
        self._attached = self._expert.attached

    def reset(self, seed: int) -> None:
        if self._student is not None:
            self._student.reset(seed)

    def plan(self, observation: Observation) -> Plan:
        episode, _ = self.attached
        frame, speed_mps = len(self.frames), episode.state.ego.speed_mps
        shown = episode.state
        if self._disguise:
            shown = replace(shown, actors=self._disguise(shown.actors))
        pending = ~episode.route_signals.stops_honoured
        self.frames.append(Frame(shown, pending, episode.actor_heeds_ego))
        right, way = self._expert.plan_and_path()
        path = to_local(sample(way, _PATH_M, ALONG_M), shown.ego.pose)
        seen = self._observer.observe()
        if self._student is None:
            self.moments.append(LabelledFrame(frame, seen, right.poses, path, 0.0))
            return self._pushed(right, episode.time_s)
        answer = self._student.plan(self._with_history(seen, self._student.history_s))
        own = require_plan(answer, "recording an episode")
        poses = own.poses_at(right.times_s[: _AFTER_2_S + 1])
        errors_m = np.hypot(*(poses - right.poses[: len(poses)])[:, :HEADING].T)
        self.moments.append(LabelledFrame(frame, seen, right.poses, path, float(errors_m.mean())))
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
        wants_to_go = max(own_m, speed_mps) < 0.5 < right_m
        self._stuck = self._stuck + wants_to_go if speed_mps < 2.0 else 0
        must_brake = right_m < max(speed_mps - 2.5, 0.3) and own_m > right_m + 1.2
        off_line = abs(own[_AFTER_1_S, Y] - right[_AFTER_1_S, Y]) > 1.3
        stuck = wants_to_go and self._stuck >= _STUCK_FRAMES
        return bool(stuck or (self._guarded and (must_brake or off_line)))
