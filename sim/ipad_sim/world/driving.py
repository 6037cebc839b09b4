"""Compiled motion of bodies with physics on: pedals, walking, held velocities, and the ground."""

from __future__ import annotations

import math

from ipad_sim.core.arrays import compiled
from ipad_sim.core.dynamics import (
    BRAKE_SPEEDS_MPS,
    DRIVE_SPEEDS_MPS,
    FITTED,
    GRAVITY_MPS2,
    STEER_GAIN_RAD,
    STEER_WHEELBASE_M,
)
from ipad_sim.core.vehicle import LINCOLN_MKZ
from ipad_sim.maps.kernels import centre_at, nearest
from ipad_sim.maps.tables import Grid, LaneKind, Lanes
from ipad_sim.world.state import ActorKind
from ipad_sim.world.table import HELD_IN_WORLD, NOT_HELD, Records, Row, Table, Z

LANE_MARGIN_M = 0.5
"""How far past a lane's edge a body's centre may be before it counts as outside."""
BURIED_M = 10.0
"""A body this far below the nearest road stays at its height."""

_ROAD_REACH_M = 100.0
_SQUAT_RAD_PER_MPS2 = 0.003
_PITCH_LAG_S = 0.15

_DRIVE_MPS2, _RESISTANCE_MPS2, _BRAKING_MPS2 = FITTED
_CAR_LENGTH_M, _CAR_AXLE_M = LINCOLN_MKZ.length_m, LINCOLN_MKZ.rear_axle_to_centre_m
_DRIVING, _PARKING = int(LaneKind.DRIVING), int(LaneKind.PARKING)
_LAST_VEHICLE, _WALKER = int(ActorKind.BICYCLE), int(ActorKind.WALKER)


@compiled
def rear_axle_m(length_m: float) -> float:
    """How far behind a vehicle's centre its rear axle is."""
    return length_m / _CAR_LENGTH_M * _CAR_AXLE_M


@compiled
def least_turn(angle_rad: float) -> float:
    """The same angle within -pi to pi, unchanged to the last bit if it is there already."""
    return angle_rad - math.tau * math.floor(angle_rad / math.tau + 0.5)


@compiled
def set_controls(
    rows: Records, slot: int, pedals: tuple[float, float, float], reverse: bool, hand_brake: bool
) -> None:
    """Give a body its steer, throttle and brake, clipped to their ranges."""
    row: Row = rows[slot]
    steer, throttle, brake = pedals
    row.steer = min(max(steer, -1.0), 1.0)
    row.throttle, row.brake = min(max(throttle, 0.0), 1.0), min(max(brake, 0.0), 1.0)
    row.reverse, row.hand_brake = reverse, hand_brake


@compiled
def _look_up(speed_mps: float, speeds: tuple[float, ...], values: tuple[float, ...]) -> float:
    i = 1
    while i < len(speeds) - 1 and speeds[i] <= speed_mps:
        i += 1
    share = min(max((speed_mps - speeds[i - 1]) / (speeds[i] - speeds[i - 1]), 0.0), 1.0)
    return values[i - 1] + share * (values[i] - values[i - 1])


@compiled
def _speed_under_pedals(row: Row, step_s: float) -> float:
    """After a step. A vehicle that stands sets off only in the direction of its gear."""
    gear = -1.0 if row.reverse else 1.0
    direction = gear if row.speed_mps == 0 else math.copysign(1.0, row.speed_mps)
    pace = abs(row.speed_mps)
    push = (
        gear * direction * _look_up(pace, DRIVE_SPEEDS_MPS, _DRIVE_MPS2) * row.throttle**2
        - _look_up(pace, DRIVE_SPEEDS_MPS, _RESISTANCE_MPS2)
        - _look_up(pace, BRAKE_SPEEDS_MPS, _BRAKING_MPS2) * (1.0 if row.hand_brake else row.brake)
    )
    pace += (push - direction * GRAVITY_MPS2 * math.sin(row.slope_rad)) * step_s
    return direction * pace if pace > 0 else 0.0


@compiled
def _roll(row: Row, travel_m: float, turn_rad: float) -> None:
    """Move a body's rear axle along an arc."""
    axle_m, chord = rear_axle_m(row.length_m), row.heading + turn_rad / 2
    x = row.x - axle_m * math.cos(row.heading) + travel_m * math.cos(chord)
    y = row.y - axle_m * math.sin(row.heading) + travel_m * math.sin(chord)
    row.heading = least_turn(row.heading + turn_rad)
    row.x, row.y = x + axle_m * math.cos(row.heading), y + axle_m * math.sin(row.heading)


@compiled
def _turn(row: Row, travel_m: float, step_s: float) -> float:
    if not math.isnan(row.next_yaw_rate_radps):
        return row.next_yaw_rate_radps * step_s
    return math.tan(STEER_GAIN_RAD * row.steer) / STEER_WHEELBASE_M * travel_m


@compiled
def _glide(row: Row, velocity_x: float, velocity_y: float, step_s: float) -> None:
    """Move a body at a velocity in the world frame, whichever way it faces."""
    cos, sin = math.cos(row.heading), math.sin(row.heading)
    row.speed_mps = velocity_x * cos + velocity_y * sin
    row.slip_mps = velocity_y * cos - velocity_x * sin
    row.x += velocity_x * step_s
    row.y += velocity_y * step_s
    row.heading = least_turn(row.heading + _turn(row, row.speed_mps * step_s, step_s))


@compiled
def advance(row: Row, step_s: float) -> None:
    """Move a body with physics on, as if nothing were in its way."""
    if row.held == HELD_IN_WORLD:
        _glide(row, row.held_x, row.held_y, step_s)
    elif row.held != NOT_HELD:
        row.speed_mps, row.slip_mps = row.held_x, row.held_y
        row.x -= row.slip_mps * step_s * math.sin(row.heading)
        row.y += row.slip_mps * step_s * math.cos(row.heading)
        _roll(row, row.speed_mps * step_s, _turn(row, row.speed_mps * step_s, step_s))
    elif row.kind <= _LAST_VEHICLE:
        speed = _speed_under_pedals(row, step_s)
        travel_m = (row.speed_mps + speed) / 2 * step_s
        row.speed_mps, row.slip_mps = speed, 0.0
        _roll(row, travel_m, _turn(row, travel_m, step_s))
    elif row.kind == _WALKER and (row.walk_x != 0 or row.walk_y != 0):
        row.heading = math.atan2(row.walk_y, row.walk_x)
        _glide(row, row.walk_x, row.walk_y, step_s)
    else:
        _glide(row, 0.0, 0.0, step_s)
    moving = row.speed_mps != 0 or row.previous_speed_mps != 0 or row.slip_mps != 0
    if moving or row.heading != row.previous_heading:
        row.awake, row.landed = True, False


@compiled
def land(table: Table, slot: int, lanes: Lanes, grid: Grid, most_rise_m: float) -> None:
    """Stand a body on the road, unless that is too far above it.

    Its last height tells an overpass from the road below.
    """
    row: Row = table.rows[slot]
    ground = table.grounds[slot]
    row.landed = True
    lane, along_m, offset_m = nearest(lanes, grid, row.x, row.y, row.z, _DRIVING, _ROAD_REACH_M)
    ground.lane = lane
    if lane < 0:
        ground.x, ground.y, ground.heading, ground.z = row.x, row.y, 0.0, row.z
        ground.grade, ground.in_junction, ground.outside, row.slope_rad = 0.0, False, True, 0.0
        return
    ground.x, ground.y, ground.heading, ground.z, width_m = centre_at(lanes, lane, along_m)
    back_m, front_m = max(along_m - 1.5, 0.0), min(along_m + 1.5, lanes.lengths_m[lane])
    rise_m = centre_at(lanes, lane, front_m)[Z] - centre_at(lanes, lane, back_m)[Z]
    ground.grade = rise_m / max(front_m - back_m, 0.5)
    ground.in_junction = lanes.junction_ids[lane] >= 0
    if abs(offset_m) > 1.0:
        bay, along_m, aside_m = nearest(lanes, grid, row.x, row.y, row.z, _PARKING, abs(offset_m))
        if bay >= 0:
            offset_m, width_m = aside_m, centre_at(lanes, bay, along_m)[4]
    ground.outside = abs(offset_m) > width_m / 2 + LANE_MARGIN_M
    if ground.z - row.z < most_rise_m:
        row.z = ground.z
        row.slope_rad = math.atan(ground.grade * math.cos(row.heading - ground.heading))
    else:
        row.slope_rad = 0.0


@compiled
def lean(row: Row, step_s: float) -> None:
    """Pitch a vehicle towards the road's slope plus its squat or dive. Other bodies stay level."""
    if row.kind <= _LAST_VEHICLE:
        pitch = row.slope_rad + _SQUAT_RAD_PER_MPS2 * min(
            max(row.forward_mps2, -GRAVITY_MPS2), GRAVITY_MPS2
        )
        row.pitch_rad += (pitch - row.pitch_rad) * min(step_s, _PITCH_LAG_S) / _PITCH_LAG_S
