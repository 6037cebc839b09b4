"""Minimal pairs: one scene twice, with one target moved and all else fixed."""

from enum import IntEnum

import numpy as np

from ipad_eval.jobs.probe.projection import project
from ipad_eval.jobs.probe.staging import (
    SOLIDS,
    VEHICLES,
    Obstacle,
    Stage,
    X,
    Y,
    Z,
    random_body,
    random_look,
)
from ipad_sim.core.arrays import Floats
from ipad_sim.core.cameras import Camera
from ipad_sim.core.errors import InputError

_LANES = 3
_AHEAD_M = (9.0, 18.0)
_ASIDE_M = 2.5
_SHIFT_M = (1.5, 3.0)
_LIFT_M = (0.6, 1.5)
_LOWEST_FLOAT_M = (0.0, 0.4)
_DISTANCE_RATIO = (1.3, 1.7)
_ATTEMPTS = 200


class Move(IntEnum):
    """Where the target goes from the first render to the second. The first six are `Category`."""

    LEFT = 0
    RIGHT = 1
    UP = 2
    DOWN = 3
    FARTHER_ON_GROUND = 4
    CLOSER_ON_GROUND = 5
    FARTHER_AT_EQUAL_HEIGHT = 6
    CLOSER_AT_EQUAL_HEIGHT = 7


def move_of(number: int) -> Move:
    """Pairs take the moves in turn, which balances them."""
    return Move(number % len(Move))


def make_pair(camera: Camera, move: Move, rng: np.random.Generator) -> tuple[Stage, Stage]:
    """Two scenes in which the whole target is in the camera's view."""
    look = random_look(rng)
    canonical = Move(move - move % 2)
    floating = canonical in (Move.UP, Move.FARTHER_AT_EQUAL_HEIGHT)
    for _ in range(_ATTEMPTS):
        body = random_body(rng, VEHICLES | SOLIDS)
        places = _places(camera, canonical, body.size_m[Z] / 2, rng)
        first, second = (
            Obstacle(body, place) for place in places[:: 1 if move == canonical else -1]
        )
        if project(camera, np.stack([first.corners_m, second.corners_m])).in_view.all():
            scenes = [
                Stage(look, _LANES, (target,), floating=floating) for target in (first, second)
            ]
            return scenes[0], scenes[1]
    raise InputError(
        f"The camera {camera.name} cannot see a whole target on the road {_AHEAD_M[0]:g} to "
        f"{_AHEAD_M[1]:g} m ahead of it, so no pairs can be made."
    )


def _places(
    camera: Camera, move: Move, half_height_m: float, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The target's centre before and after one of the canonical moves."""
    _, down, forward, eye = camera.ego_from_camera[:3].T
    ahead_m, ratio = rng.uniform(*_AHEAD_M), rng.uniform(*_DISTANCE_RATIO)
    start = np.array([eye[X] + ahead_m, rng.uniform(-_ASIDE_M, _ASIDE_M), half_height_m])
    if move == Move.LEFT:
        level_left = np.array([-forward[Y], forward[X], 0.0]) / np.hypot(forward[X], forward[Y])
        half_shift = level_left * rng.uniform(*_SHIFT_M) / 2
        return start - half_shift, start + half_shift
    if move == Move.UP:
        start[Z] += rng.uniform(*_LOWEST_FLOAT_M)
        return start, start - down * rng.uniform(*_LIFT_M)
    farther = start + np.array([(ratio - 1) * ahead_m, 0.0, 0.0])
    if move == Move.FARTHER_ON_GROUND:
        return start, farther
    # Lines of sight rise as often as they fall, so that true height says nothing of this move.
    eye_level_m = max(eye[Z], half_height_m)
    farther[Z] = eye_level_m + rng.uniform(-1, 1) * (eye_level_m - half_height_m)
    return eye + (farther - eye) / ratio, farther
