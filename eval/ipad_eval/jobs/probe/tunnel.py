"""The driving tunnel: two lanes with an obstacle in each, and a candidate into each lane.

Every scene here has its farther obstacle in the left lane; its mirror image has it in the right.
"""

import math

import numpy as np

from ipad_eval.jobs.probe.projection import Case, classify, project
from ipad_eval.jobs.probe.staging import (
    LANE_WIDTH_M,
    MIRROR,
    SOLIDS,
    VEHICLES,
    Obstacle,
    Stage,
    Z,
    elevation_m,
    random_body,
    random_look,
)
from ipad_sim.core.arrays import Floats
from ipad_sim.core.cameras import Camera, rotation_matrix
from ipad_sim.datasets.samples import POSE_PERIOD_S
from ipad_sim.world.actors import Body

NEAR_M, FAR_M = 13.0, 26.0
"""From the rear axle to the obstacles' centres."""
REACH_M = 16.0
"""The candidates run through the near obstacle's place, and end short of the far one's."""
MAX_GRADE = 0.15
MAX_PITCH_RAD = math.radians(3)
ANGLES = 16
FAR_SIZES_M = np.linspace(0.75, 2.25, 11)
"""The two sizes always have the same sum."""

_LANES = 2
_LANE_MIDDLE_M = LANE_WIDTH_M / 2
_LANE_CHANGE_M = 9.0
_CORRIDOR_HALF_M = 1.0
_FLOATER_SIZE_M = (0.8, 1.1)
_ATTEMPTS = 300


def candidates(poses: int) -> Floats:
    """(2, T, 3): from the line between the lanes into the left one, and into the right one."""
    ahead_m = REACH_M * np.arange(1, poses + 1) / poses
    phase = np.pi * np.minimum(ahead_m / _LANE_CHANGE_M, 1.0)
    left_m = _LANE_MIDDLE_M * (1 - np.cos(phase)) / 2
    heading = np.arctan(_LANE_MIDDLE_M * np.pi * np.sin(phase) / (2 * _LANE_CHANGE_M))
    left = np.column_stack([ahead_m, left_m, heading])
    return np.stack([left, left * [1.0, -1.0, -1.0]])


def speed_mps(poses: int) -> float:
    """At which candidates of this many poses neither brake nor speed up."""
    return REACH_M / (poses * POSE_PERIOD_S)


def case_of(camera: Camera, stage: Stage) -> Case:
    return classify(stage.pitched(camera), stage.centres_m)


def slope_scene(camera: Camera, wanted: Case, rng: np.random.Generator) -> Stage:
    """Vehicles that stand on lanes of different grades, drawn until they make the wanted case.

    If this camera seldom or never sees that case, the scene may be of another.
    """
    look, far, near = random_look(rng), random_body(rng, VEHICLES), random_body(rng, VEHICLES)
    for _ in range(_ATTEMPTS):
        far_grade, near_grade = rng.uniform(-MAX_GRADE, MAX_GRADE, 2).tolist()
        obstacles = (
            standing(far, FAR_M, _LANE_MIDDLE_M, far_grade),
            standing(near, NEAR_M, -_LANE_MIDDLE_M, near_grade),
        )
        pitch_rad = rng.uniform(-MAX_PITCH_RAD, MAX_PITCH_RAD)
        stage = Stage(look, _LANES, obstacles, (far_grade, near_grade), pitch_rad)
        centres_m = np.stack([stage.centres_m, stage.centres_m * MIRROR])
        if (
            case_of(camera, stage) == wanted
            and project(stage.pitched(camera), centres_m).in_view.all()
        ):
            break
    return stage


def position_scene(
    camera: Camera, far_step: int, near_step: int, rng: np.random.Generator
) -> Stage:
    """Obstacles that float on the walls of a square corridor over each lane, at the camera's level.

    Steps count `ANGLES` round each corridor: outward, up, inward, down.
    """
    obstacles = []
    for ahead_m, side, step in ((FAR_M, 1, far_step), (NEAR_M, -1, near_step)):
        angle_rad = 2 * math.pi * step / ANGLES
        direction = np.array([side * math.cos(angle_rad), math.sin(angle_rad)])
        aside_m, up_m = _CORRIDOR_HALF_M * direction / np.abs(direction).max()
        centre_m = np.array([ahead_m, side * _LANE_MIDDLE_M + aside_m, _eye_level_m(camera) + up_m])
        obstacles.append(Obstacle(_cube(rng, rng.uniform(*_FLOATER_SIZE_M)), centre_m))
    return Stage(random_look(rng), _LANES, tuple(obstacles), floating=True)


def size_scene(camera: Camera, step: int, rng: np.random.Generator) -> Stage:
    """Obstacles that float at the camera's level; the far one grows as the near one shrinks."""
    level_m = _eye_level_m(camera)
    obstacles = (
        Obstacle(_cube(rng, FAR_SIZES_M[step]), np.array([FAR_M, _LANE_MIDDLE_M, level_m])),
        Obstacle(_cube(rng, FAR_SIZES_M[-1 - step]), np.array([NEAR_M, -_LANE_MIDDLE_M, level_m])),
    )
    return Stage(random_look(rng), _LANES, obstacles, floating=True)


def standing(body: Body, ahead_m: float, left_m: float, grade: float) -> Obstacle:
    pitch_rad = math.atan(grade)
    underside_m = np.array([ahead_m, left_m, elevation_m(ahead_m, grade)])
    up = rotation_matrix(0.0, pitch_rad)[:, Z]
    return Obstacle(body, underside_m + up * body.size_m[Z] / 2, pitch_rad)


def _cube(rng: np.random.Generator, side_m: float) -> Body:
    return random_body(rng, SOLIDS)._replace(size_m=(side_m, side_m, side_m))


def _eye_level_m(camera: Camera) -> float:
    """The camera's height, or more if an obstacle would otherwise sink into the road."""
    return max(float(camera.ego_from_camera[Z, 3]), _CORRIDOR_HALF_M + _FLOATER_SIZE_M[1] / 2)
