"""Whether a trajectory from some moment of a stored drive would have been safe."""

import math

import numpy as np
import shapely

from ipad_sim.control.controller import track
from ipad_sim.core.arrays import Bools, Floats
from ipad_sim.core.dynamics import GRAVITY_MPS2, acceleration, curvature
from ipad_sim.core.geometry import HEADING, box_corners, to_world
from ipad_sim.core.planning import Plan
from ipad_sim.core.vehicle import LINCOLN_MKZ, STEP_S
from ipad_sim.episode.stored.drive import StoredDrive
from ipad_sim.maps.tables import LaneKind
from ipad_sim.maps.town import Town
from ipad_sim.world.state import Ego

_ROAD = LaneKind.ANY & ~(LaneKind.SIDEWALK | LaneKind.MEDIAN | LaneKind.OTHER)
_OFF_CENTRE_M = 2.0
_ROAD_CHECK_STEPS = 5
_AFTER_IMPACT_STEPS = 10
_EGO_SIZE_M = np.array([LINCOLN_MKZ.length_m, LINCOLN_MKZ.width_m])
_EGO_CENTRE = np.array([LINCOLN_MKZ.rear_axle_to_centre_m, 0.0, 0.0])


def safe(drive: StoredDrive, town: Town, step: int, impact: int, plans: list[Plan]) -> Bools:
    """(N,): whether each plan, followed from `step`, stays on the road and touches nothing.

    The others move as they did until the step of the `impact`, and then keep their velocity. So
    they do not react. A plan is followed to its end, and at least until just after the impact.
    """
    ego = drive.state(step).ego
    horizon = round(plans[0].times_s[-1] / STEP_S)
    steps = max(horizon, impact - step + _AFTER_IMPACT_STEPS)
    centres = np.stack([_followed(plan, ego, steps) for plan in plans])
    bodies = shapely.polygons(box_corners(centres, _EGO_SIZE_M))
    clear = np.ones(len(plans), bool)
    for ahead in range(steps):
        others = _others(drive, step + 1 + ahead, impact - 1)
        clear &= ~shapely.intersects(bodies[:, ahead, None], others).any(axis=1)
    for index in np.flatnonzero(clear):
        clear[index] = all(
            town.locate(x, y, kinds=_ROAD, within_m=_OFF_CENTRE_M)
            for x, y in centres[index, _ROAD_CHECK_STEPS::_ROAD_CHECK_STEPS, :HEADING]
        )
    return clear


def _followed(plan: Plan, ego: Ego, steps: int) -> Floats:
    """(steps, 3): the car's centre in the world, as the controller follows a plan."""
    pose: Floats = np.zeros(3)
    speed_mps, poses = ego.speed_mps, []
    for step in range(steps):
        steer, throttle, brake = track(plan, step * STEP_S, pose, speed_mps)
        push = acceleration(speed_mps, throttle, brake) - GRAVITY_MPS2 * math.sin(ego.pitch_rad)
        before_mps, speed_mps = speed_mps, max(speed_mps + push * STEP_S, 0.0)
        travel_m = (before_mps + speed_mps) / 2 * STEP_S
        turn_rad = curvature(steer) * travel_m
        pose = to_world(np.array([travel_m, travel_m * turn_rad / 2, turn_rad]), pose)
        poses.append(pose)
    return to_world(_EGO_CENTRE, to_world(np.array(poses), ego.pose))


def _others(drive: StoredDrive, step: int, last_known: int) -> Floats:
    """(A,) polygons."""
    state = drive.state(min(step, last_known))
    actors, level = state.actors, state.on_ego_level
    poses = actors.poses.copy()
    poses[:, :HEADING] += actors.velocities_mps * STEP_S * max(step - last_known, 0)
    return np.asarray(shapely.polygons(box_corners(poses[level], actors.sizes_m[level, :2])))
