"""Why a plan lost score: the rule, the time, and the agent or corner."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ipad_sim.core.errors import InputError
from ipad_sim.core.scene import Scene
from ipad_sim.replay import rules as names
from ipad_sim.replay.comfort import NAVSIM_BOUNDS, SIMPLE_BOUNDS
from ipad_sim.replay.results import BatchScores, Replay
from ipad_sim.replay.scorer import score_proposals

CORNER_NAMES = ("front-left", "rear-left", "rear-right", "front-right")
_EVENTS = {
    names.DRIVING_DIRECTION: "The ego has driven too far outside the route's lanes",
    names.TRAFFIC_LIGHTS: "The ego runs a red light",
    names.STOP_SIGNS: "The ego runs a stop sign",
    names.LANE_KEEPING: "The ego has been over 0.5 m from the centreline for 2 s",
    names.EXTENDED_COMFORT: "The plan differs too much from the one in the preceding scene",
    names.PATH_KEEPING: "The plan strays from the expert's path",
}


@dataclass(frozen=True)
class Failure:
    """One sub-score below 1.

    Attributes:
        rule: The sub-score's name.
        value: What it scored.
        message: A sentence that says what happened.
        step: When, as an index into the simulated states; None if it concerns the whole plan.
        time_s: The same moment, from the present.
        track: The other object, as an index into the scene's tracks.
        corner: The ego's corner that is off the road, as an index into `CORNER_NAMES`.
    """

    rule: str
    value: float
    message: str
    step: int | None = None
    time_s: float | None = None
    track: int | None = None
    corner: int | None = None


def explain(
    scene: Scene, result: Replay | BatchScores, index: int | tuple[int, int] = 0
) -> list[Failure]:
    """Every sub-score that one proposal fell short on, with the score's multipliers first.

    Args:
        index: Which of the scene's proposals. For a batch it may also be (scene, proposal).

    Raises:
        InputError: If the result is not of this scene, or has no such proposal.
    """
    if not isinstance(scene, Scene):
        raise InputError("explain takes one scene. For a batch, give it scenes[b] and (b, n).")
    if isinstance(result, BatchScores):
        proposal = result.proposals[_place_in_batch(scene, result, index)]
        replayed = score_proposals(scene, proposal[None], dt_s=result.dt_s, rules=result.rules)
        return explain(scene, replayed)
    if (result.token, result.timestamp_us) != (scene.token, scene.timestamp_us):
        raise InputError(f"This result is of the scene {result.token!r}, not of {scene!r}.")
    index = _checked_index(index, len(result.score), "proposal")
    rules, failures = result.rules, []
    for rule in sorted(rules.sub_scores, key=lambda name: name not in rules.multipliers):
        value = float(result.sub_scores[rule][index])
        if not value < 1:
            continue
        message, facts = _what_happened(scene, result, index, rule)
        if "step" in facts:
            facts["time_s"] = round(facts["step"] * rules.step_s, 6)
            message += f" at {facts['time_s']:g} s"
        failures.append(Failure(rule, value, f"{message}.", **facts))
    return failures


def _checked_index(index: Any, count: int, what: str) -> int:
    try:
        return range(count)[operator.index(index)]
    except (IndexError, TypeError):
        raise InputError(f"There is no {what} {index!r} among {count}.") from None


def _place_in_batch(scene: Scene, batch: BatchScores, index: Any) -> tuple[int, int]:
    key, (scenes, proposals) = (scene.token, scene.timestamp_us), batch.score.shape
    rows = [row for row, other in enumerate(batch.scene_keys) if other == key]
    if isinstance(index, tuple) and len(index) == 2:
        row, index = _checked_index(index[0], scenes, "scene"), index[1]
        if row not in rows:
            raise InputError(f"Scene {row} of the batch is not {scene!r}.")
    elif len(rows) == 1:
        (row,) = rows
    else:
        raise InputError(
            f"{scene!r} is in the batch {len(rows)} times. Give scenes[b] and the index (b, n)."
        )
    return row, _checked_index(index, proposals, "proposal")


def _what_happened(
    scene: Scene, result: Replay, index: int, rule: str
) -> tuple[str, dict[str, Any]]:
    if rule == names.NO_COLLISIONS:
        first_step, first_track, step, track = result.collision[index].tolist()
        if track < 0:
            step, track = first_step, first_track
        return f"The ego hits {_describe(scene, track)}", {"step": step, "track": track}
    if rule == names.TIME_TO_COLLISION:
        step, track, lookahead = result.near_collision[index].tolist()
        gap = f"{lookahead * result.rules.step_s:g} s from hitting" if lookahead else "touching"
        return f"The ego is {gap} {_describe(scene, track)}", {"step": step, "track": track}
    if rule == names.DRIVABLE_AREA:
        off_road = np.argwhere(~result.corners_on_road[index])
        if not len(off_road):
            return "The ego does not keep to the ground that the expert drives on", {}
        step, corner = off_road[0].tolist()
        return f"The {CORNER_NAMES[corner]} corner is off the road", {
            "step": step,
            "corner": corner,
        }
    if rule in (names.COMFORT, names.HISTORY_COMFORT):
        steps = result.comfort_steps[index].tolist()
        bounds = NAVSIM_BOUNDS if len(steps) == len(NAVSIM_BOUNDS) else SIMPLE_BOUNDS
        step, bound = min((step, bound) for step, bound in zip(steps, bounds) if step >= 0)
        limits = f"{bound.low:g} to {bound.high:g} {bound.unit}"
        return f"The {bound.name} is outside {limits}", {"step": step}
    if rule == names.PROGRESS:
        return _progress_message(result, index), {}
    steps_of_rule = result.failure_steps.get(rule)
    return _EVENTS[rule], {} if steps_of_rule is None else {"step": int(steps_of_rule[index])}


def _progress_message(result: Replay, index: int) -> str:
    message = f"The ego advances {result.raw_progress_m[index]:.1f} m"
    if result.reference_progress_m is not None:
        message += f", against the reference's {result.reference_progress_m[index]:.1f} m"
    discounts = result.rules.definitions in (
        names.Definitions.NAVSIM_V1,
        names.Definitions.BENCH2DRIVE,
    )
    if discounts and any(result.sub_scores[name][index] < 1 for name in result.rules.multipliers):
        message += "; a collision or leaving the road discounts progress"
    return message


def _describe(scene: Scene, track: int) -> str:
    kind = "agent" if scene.tracks.is_agent[track] else "static object"
    return f"{kind} {scene.tracks.name(track)}"
