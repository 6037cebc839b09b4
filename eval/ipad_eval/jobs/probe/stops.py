"""A stopped vehicle in the ego's only lane, and the same scene with one cue to distance changed.

Each cue has a shot that looks nearer and one that looks farther. They differ by as much as a real
move of the vehicle does, in its wheels' row or in its size, so the responses can be compared.
"""

import math
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from ipad_eval.jobs.probe.projection import project
from ipad_eval.jobs.probe.staging import (
    SLOPE_START_M,
    VEHICLES,
    Obstacle,
    Stage,
    X,
    Y,
    Z,
    elevation_m,
    random_body,
    random_look,
)
from ipad_sim.core.arrays import Floats
from ipad_sim.core.cameras import Camera, rotation_matrix
from ipad_sim.world.actors import Body

RUNGS = 8
EDGES_M = np.geomspace(8.0, 30.0, RUNGS + 1)
"""Of the rungs: from the rear axle to the vehicle's rear."""
RATIO = 1.4
"""The farther shot's distance from the camera over the nearer's, in truth or in seeming."""
SPEED_MPS = 4.0
LENGTHS_M = np.arange(3.0, 25.0, 3.0)
"""Of the straight candidates that a `rate` method chooses among."""
LEVEL = 0
"""The shot in which nothing is changed."""

_ASIDE_M = 0.3
_HORIZON_M = 1000.0
_MOST_PITCH_RAD = 0.5


class Cue(IntEnum):
    DISTANCE = 0
    """The vehicle really moves, and so all the cues change."""
    ROW = 1
    """It is lifted. Neither shot has a shadow."""
    SIZE = 2
    """It shrinks where it stands."""
    PITCH = 3
    """The ego's nose dips, and the calibration does not know."""
    GRADE = 4
    """The road ahead climbs."""

    @property
    def shots(self) -> list[int]:
        """The one that looks nearer, and the one that looks farther."""
        return [2 * self + 1, 2 * self + 2]


HEIGHT_CUES = (Cue.ROW, Cue.PITCH, Cue.GRADE)
SLOPE_CUES = (Cue.PITCH, Cue.GRADE)


class Approach(NamedTuple):
    """One vehicle's shots: `LEVEL`, then those of each `Cue`.

    Attributes:
        amounts: (cues,), from each cue's nearer shot to its farther: in metres, pixels, tenths of
            the size, degrees and percent of grade.
    """

    stages: list[Stage]
    amounts: Floats

    @property
    def distances_m(self) -> Floats:
        """(shots,), to the vehicle's rear."""
        return np.array([foot_m(stage.obstacles[0])[X] for stage in self.stages])


def make_approach(camera: Camera, rung: int, rng: np.random.Generator) -> Approach:
    look, body = random_look(rng), random_body(rng, VEHICLES)
    ahead_m = math.exp(rng.uniform(*np.log(EDGES_M[rung : rung + 2])))
    left_m = rng.uniform(-_ASIDE_M, _ASIDE_M)
    eye_m = camera.ego_from_camera[:3, 3]
    factors = np.array([RATIO**-0.5, RATIO**0.5])
    near_m, far_m = seeming_m = eye_m[X] + (ahead_m - eye_m[X]) * factors

    def stage(at_m: float, *, scale: float = 1.0, lift_m: float = 0.0, grade: float = 0.0) -> Stage:
        length, width, height = (scale * side for side in body.size_m)
        foot = np.array([at_m, left_m, elevation_m(at_m, grade) + lift_m])
        vehicle = _on_foot(body._replace(size_m=(length, width, height)), foot, math.atan(grade))
        return Stage(look, 1, (vehicle,), (grade, grade), speed_mps=SPEED_MPS)

    level = stage(ahead_m)
    lifts_m = 0.0, eye_m[Z] * (1 - 1 / RATIO)
    grades = eye_m[Z] * (1 - 1 / factors) / (ahead_m - SLOPE_START_M)
    pitches_rad = [_pitch_that_shows(level, camera, at_m) for at_m in seeming_m]
    stages = [
        level,
        *(stage(at_m) for at_m in seeming_m),
        *(replace(stage(near_m, lift_m=lift_m), floating=True) for lift_m in lifts_m),
        *(stage(ahead_m, scale=1 / factor) for factor in factors),
        *(replace(level, pitch_rad=pitch_rad) for pitch_rad in pitches_rad),
        *(stage(ahead_m, grade=grade) for grade in grades),
    ]
    rows = camera.height * project(camera, np.outer(seeming_m, [1, 0, 0])).down
    amounts = [far_m - near_m, np.ptp(rows), 10 * np.ptp(1 / factors)]
    amounts += [math.degrees(np.ptp(pitches_rad)), 100 * np.ptp(grades)]
    return Approach(stages, np.array(amounts))


def foot_m(vehicle: Obstacle) -> Floats:
    """(3,), the middle of its box's lower rear edge."""
    along = rotation_matrix(0.0, vehicle.pitch_rad)[:, X]
    return np.asarray(vehicle.underside_m - along * vehicle.body.size_m[X] / 2)


def ground_ahead_m(camera: Camera, down: float) -> float:
    """How far ahead level ground is at a row, which runs from 0 to 1 down the image."""
    matrix = camera.image_from_ego[:3]
    on_row = matrix[Y] - down * camera.height * matrix[Z]
    if down <= project(camera, np.array([_HORIZON_M, 0.0, 0.0])).down:
        return _HORIZON_M
    return float(-on_row[3] / on_row[X])


def straight(length_m: float, poses: int) -> Floats:
    """(T, 3): straight ahead at a steady speed."""
    return np.outer(np.arange(1, poses + 1) / poses, [length_m, 0.0, 0.0])


def candidates(poses: int) -> Floats:
    """(N, T, 3), one of each of `LENGTHS_M`."""
    return np.stack([straight(length_m, poses) for length_m in LENGTHS_M])


def _on_foot(body: Body, foot: Floats, pitch_rad: float) -> Obstacle:
    length_m, _, height_m = body.size_m
    to_centre = rotation_matrix(0.0, pitch_rad) @ [length_m / 2, 0.0, height_m / 2]
    return Obstacle(body, foot + to_centre, pitch_rad)


def _pitch_that_shows(level: Stage, camera: Camera, seeming_m: float) -> float:
    """The ego's pitch that puts the vehicle's wheels on the row of level ground so far ahead."""
    foot = foot_m(level.obstacles[0])
    wanted = project(camera, np.array([seeming_m, foot[Y], 0.0])).down

    def missed(pitch_rad: float) -> float:
        pitched = replace(level, pitch_rad=pitch_rad).pitched(camera)
        return float(project(pitched, foot).down - wanted)

    return float(brentq(missed, -_MOST_PITCH_RAD, _MOST_PITCH_RAD, xtol=1e-6))
