"""The scorer's findings on a plan, as a scene's incidents in plain words."""

import math

import numpy as np

from ipad_eval.results.scenes import SceneCause, SceneIncident, failing_causes
from ipad_sim.core.geometry import HEADING
from ipad_sim.core.scene import VX, Scene, Tracks
from ipad_sim.core.surroundings import ObjectKind
from ipad_sim.replay.explain import CORNER_NAMES, Failure, explain
from ipad_sim.replay.results import Replay
from ipad_sim.replay.rules import PDMS
from ipad_sim.replay.scorer import tracks_seen

_MOVING_MPS = 0.5
_NOUNS = {
    ObjectKind.VEHICLE: "vehicle",
    ObjectKind.PEDESTRIAN: "pedestrian",
    ObjectKind.BICYCLE: "bicycle",
    ObjectKind.TRAFFIC_CONE: "traffic cone",
    ObjectKind.BARRIER: "barrier",
    ObjectKind.CZONE_SIGN: "construction sign",
    ObjectKind.GENERIC_OBJECT: "static object",
}


def find_incidents(scene: Scene, replay: Replay) -> dict[SceneIncident, Failure]:
    """Of the replay's first candidate: the gravest kinds first, and among those the earliest."""
    rules = replay.rules

    def order(failure: Failure) -> tuple[bool, bool, float]:
        return (
            failure.rule not in rules.multipliers,
            SceneCause(failure.rule) not in failing_causes(rules),
            math.inf if failure.step is None else failure.step,
        )

    failures = sorted(explain(scene, replay, 0), key=order)
    involves_others = any(failure.track is not None for failure in failures)
    tracks = tracks_seen(scene, replay, 0) if involves_others else scene.tracks
    return {_incident(failure, replay, tracks): failure for failure in failures}


def _incident(failure: Failure, replay: Replay, tracks: Tracks) -> SceneIncident:
    actor = None
    if failure.track is not None:
        actor = tracks.name(failure.track)
    elif failure.corner is not None:
        actor = f"{CORNER_NAMES[failure.corner]} corner"
    return SceneIncident(
        cause=SceneCause(failure.rule),
        message=_sentence(failure, replay, tracks),
        time_s=failure.time_s,
        actor=actor,
    )


def _sentence(failure: Failure, replay: Replay, tracks: Tracks) -> str:
    cause = SceneCause(failure.rule)
    if cause is SceneCause.PROGRESS:
        return _progress(replay)
    if failure.step is None:
        return failure.message
    when = f"{failure.time_s:.1f} s"
    if failure.corner is not None:
        return f"Left the road at {when}, {CORNER_NAMES[failure.corner]} corner first."
    if failure.track is not None:
        other = _noun(tracks, failure.track, failure.step, replay.rules.step_s)
        if cause is SceneCause.COLLISION:
            speed_mps = abs(replay.states[0, failure.step, VX])
            return f"Hit {other} at {when}, doing {speed_mps:.1f} m/s."
        if lookahead := replay.near_collision[0, -1]:
            return f"Was {lookahead * replay.rules.step_s:.1f} s from hitting {other} at {when}."
        return f"Touched {other} at {when}."
    sentences = {
        SceneCause.WRONG_DIRECTION: f"Drove outside the route's lanes at {when}.",
        SceneCause.RED_LIGHT: f"Ran a red light at {when}.",
        SceneCause.LANE_KEEPING: f"Was over 0.5 m off the lane's centre too long, at {when}.",
    }
    return sentences.get(cause, failure.message)


def _progress(replay: Replay) -> str:
    assert replay.reference_progress_m is not None
    advanced = f"Advanced {replay.raw_progress_m[0]:.1f} m"
    if replay.rules == PDMS and np.any(replay.rules.multiplier(replay.sub_scores) < 1):
        return f"{advanced}, which counts for less after a failure."
    return f"{advanced}, against {replay.reference_progress_m[0]:.1f} m for the reference planner."


def _noun(tracks: Tracks, track: int, step: int, step_s: float) -> str:
    """Such as "a stopped vehicle"."""
    assert tracks.kinds is not None
    kind = ObjectKind(tracks.kinds[track])
    moves = np.diff(tracks.poses[track, max(step - 1, 0) : step + 2, :HEADING], axis=0)
    speeds_mps = np.linalg.norm(moves, axis=1) / step_s
    if kind is not ObjectKind.VEHICLE or np.isnan(speeds_mps).all():
        return f"a {_NOUNS[kind]}"
    return "a moving vehicle" if np.nanmax(speeds_mps) > _MOVING_MPS else "a stopped vehicle"
