"""One compiled step for all bodies, and the compiled readings of them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ipad_sim.core.arrays import Floats, Ints, compiled
from ipad_sim.maps.tables import Grid, Lanes
from ipad_sim.world import driving, following
from ipad_sim.world.contacts import resolve_contacts
from ipad_sim.world.paths import place_at
from ipad_sim.world.state import ActorKind, Actors, Lamp
from ipad_sim.world.table import (
    DRIVEN,
    HEADING,
    NO_SLOT,
    NOT_HELD,
    ON_PATH,
    PLACED,
    Crossing,
    Records,
    Row,
    Table,
    X,
    Y,
    Z,
)

DOOR_SIZE_M = (1.1, 0.15, 1.3)

_DOOR_RAD = math.radians(65)
_HINGE_SHARE = 0.2
"""Of a car's length: how far ahead of its centre a door is hinged."""
_BRAKE_LAMP_MPS2 = 1.0
_INDICATE_M, _INDICATE_RAD = 25.0, 0.5

_BICYCLE = int(ActorKind.BICYCLE)
_BRAKE, _REVERSE = int(Lamp.BRAKE), int(Lamp.REVERSE)
_LEFT_INDICATOR, _RIGHT_INDICATOR = int(Lamp.LEFT_INDICATOR), int(Lamp.RIGHT_INDICATOR)


@compiled
def hang_door(rows: Records, slot: int) -> None:
    """Put an open door where its car now has it."""
    door: Row = rows[slot]
    car: Row = rows[door.parent]
    ahead_m = _HINGE_SHARE * car.length_m - door.length_m / 2 * math.cos(_DOOR_RAD)
    left_m = door.leftwards * (car.width_m + door.length_m * math.sin(_DOOR_RAD)) / 2
    cos, sin, turn = math.cos(car.heading), math.sin(car.heading), -door.leftwards * _DOOR_RAD
    door.x, door.y = car.x + ahead_m * cos - left_m * sin, car.y + ahead_m * sin + left_m * cos
    door.z, door.heading = car.z, driving.least_turn(car.heading + turn)
    door.speed_mps, door.slip_mps = car.speed_mps * math.cos(turn), -car.speed_mps * math.sin(turn)
    door.awake = door.awake or car.awake


@compiled
def _velocity(row: Row) -> tuple[float, float]:
    cos, sin = math.cos(row.heading), math.sin(row.heading)
    return row.speed_mps * cos - row.slip_mps * sin, row.speed_mps * sin + row.slip_mps * cos


@compiled
def _measure(row: Row, step_s: float) -> None:
    """Note how a body has moved in the step just made."""
    velocity_x, velocity_y = _velocity(row)
    row.acceleration_x = (velocity_x - row.velocity_x) / step_s
    row.acceleration_y = (velocity_y - row.velocity_y) / step_s
    row.velocity_x, row.velocity_y = velocity_x, velocity_y
    row.forward_mps2 = (row.speed_mps - row.previous_speed_mps) / step_s
    row.yaw_rate_radps = driving.least_turn(row.heading - row.previous_heading) / step_s


@compiled
def _automatic_lamps(table: Table, row: Row) -> int:
    """What a motor vehicle's driving lights: under pedals, or as it follows a path."""
    if row.motion == PLACED or row.kind >= _BICYCLE or not row.automatic_lamps:
        return 0
    if row.motion == DRIVEN:
        return (_BRAKE if row.brake > 0 else 0) | (_REVERSE if row.reverse else 0)
    lamps = _BRAKE if row.speed_mps == 0 or row.forward_mps2 < -_BRAKE_LAMP_MPS2 else 0
    crossing: Crossing = table.crossings[row.path, row.crossing]
    if crossing.entry_m - _INDICATE_M < row.along_m < crossing.exit_m:
        entering = place_at(table, row, crossing.entry_m)[HEADING]
        turn = place_at(table, row, crossing.exit_m)[HEADING] - entering
        if abs(turn) > _INDICATE_RAD:
            lamps |= _LEFT_INDICATOR if turn > 0 else _RIGHT_INDICATOR
    return lamps


@compiled
def step_bodies(
    table: Table,
    slots: Ints,
    lanes: Lanes,
    grid: Grid,
    lights: Ints,
    reserved_way: Floats,
    step_s: float,
) -> tuple[list[tuple[int, int, float, float, float]], list[int]]:
    """Advance the bodies in `slots`, which run from the oldest to the newest.

    Returns:
        The contacts, as `resolve_contacts` gives them, and the slots that are due to vanish.
    """
    for slot in slots:
        row: Row = table.rows[slot]
        row.previous_speed_mps, row.previous_heading = row.speed_mps, row.heading
        row.previous_along_m = row.along_m
        if row.motion == DRIVEN:
            if not row.landed:
                driving.land(table, slot, lanes, grid, driving.BURIED_M)
            driving.advance(row, step_s)
    for slot in slots:
        row = table.rows[slot]
        if row.motion == ON_PATH:
            following.advance(table, slots, slot, lights, reserved_way, step_s)
        elif row.parent != NO_SLOT:
            hang_door(table.rows, slot)

    contacts = resolve_contacts(table, slots)

    vanishing = []
    for slot in slots:
        row = table.rows[slot]
        if row.parent != NO_SLOT:
            hang_door(table.rows, slot)
        _measure(row, step_s)
        if row.motion == DRIVEN:
            if not row.landed:
                driving.land(table, slot, lanes, grid, driving.BURIED_M)
            driving.lean(row, step_s)
        elif row.motion == ON_PATH and row.vanishes and row.along_m >= row.path_length_m:
            vanishing.append(int(slot))
        row.lamps = row.switched_lamps | _automatic_lamps(table, row)
        row.next_yaw_rate_radps = math.nan
        if row.held_once:
            row.held, row.held_once = NOT_HELD, False
    return contacts, vanishing


@compiled
def places_of(rows: Records, slots: Ints) -> Floats:
    """(A, 4) x, y, heading and z."""
    places = np.empty((len(slots), 4))
    for i in range(len(slots)):
        row: Row = rows[slots[i]]
        places[i, X], places[i, Y], places[i, HEADING] = row.x, row.y, row.heading
        places[i, Z] = row.z
    return places


@compiled
def rear_axle_motion(rows: Records, slot: int) -> tuple[float, ...]:
    """x, y, heading and z of a body's rear axle; its pitch, speed, acceleration and yaw rate."""
    row: Row = rows[slot]
    axle_m = driving.rear_axle_m(row.length_m)
    x, y = row.x - axle_m * math.cos(row.heading), row.y - axle_m * math.sin(row.heading)
    z = row.z - axle_m * math.tan(row.slope_rad if row.motion == DRIVEN else row.pitch_rad)
    return x, y, row.heading, z, row.pitch_rad, row.speed_mps, row.forward_mps2, row.yaw_rate_radps


def snapshot_of(rows: Records, slots: Ints) -> Actors:
    """The bodies in some slots. Arrays cost less to make here than to return from compiled code."""
    count = len(slots)
    ids, kinds, lamps = np.empty(count, int), np.empty(count, int), np.empty(count, int)
    poses, elevations, pitches = np.empty((count, 3)), np.empty(count), np.empty(count)
    sizes, speeds, velocities = np.empty((count, 3)), np.empty(count), np.empty((count, 2))
    colours = np.empty((count, 3), int)
    fields = ids, kinds, poses, elevations, pitches, sizes, speeds, colours, lamps, velocities
    _fill_snapshot(rows, slots, fields)
    return Actors(*fields)


@compiled
def _fill_snapshot(rows: Records, slots: Ints, fields: tuple[NDArray[Any], ...]) -> None:
    ids, kinds, poses, elevations, pitches, sizes, speeds, colours, lamps, velocities = fields
    for i in range(len(slots)):
        row: Row = rows[slots[i]]
        ids[i], kinds[i], lamps[i] = row.id, row.kind, row.lamps
        poses[i, X], poses[i, Y], poses[i, HEADING] = row.x, row.y, row.heading
        elevations[i], pitches[i], speeds[i] = row.z, row.pitch_rad, row.speed_mps
        sizes[i, 0], sizes[i, 1], sizes[i, 2] = row.length_m, row.width_m, row.height_m
        colours[i, 0], colours[i, 1], colours[i, 2] = row.red, row.green, row.blue
        velocities[i, X], velocities[i, Y] = _velocity(row)
