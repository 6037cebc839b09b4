"""Compiled contacts: which boxes touch, and keeping bodies with physics on out of the others.

Nothing is pushed aside. A body that runs into another stops against it or slides along it.
"""

from __future__ import annotations

import math

import numpy as np

from ipad_sim.core.arrays import Bools, Ints, compiled
from ipad_sim.world.paths import move_along
from ipad_sim.world.table import DRIVEN, LEVEL_M, ON_PATH, Records, Row, Table

_SKIN_M = 0.02
"""The overlap that is left, so that bodies at rest against each other go on touching."""


@compiled
def _extent(row: Row, axis_rad: float) -> float:
    """How far a box reaches from its centre along an axis."""
    angle = row.heading - axis_rad
    return (row.length_m * abs(math.cos(angle)) + row.width_m * abs(math.sin(angle))) / 2


@compiled
def overlap(first: Row, second: Row) -> tuple[float, float, float]:
    """How deep two bodies overlap, and the unit vector that frees the first soonest.

    The depth is zero or less if they are apart.
    """
    dx, dy = first.x - second.x, first.y - second.y
    reach = (first.length_m + first.width_m + second.length_m + second.width_m) / 2
    can_meet = first.solid and second.solid and abs(first.z - second.z) <= LEVEL_M
    if dx * dx + dy * dy > reach * reach or not can_meet:
        return -1.0, 0.0, 0.0
    depth, out_x, out_y = math.inf, 0.0, 0.0
    for side in range(4):
        axis = (first.heading if side < 2 else second.heading) + side % 2 * math.pi / 2
        apart = dx * math.cos(axis) + dy * math.sin(axis)
        shared = _extent(first, axis) + _extent(second, axis) - abs(apart)
        if shared < depth:
            sign = math.copysign(1.0, apart)
            depth, out_x, out_y = shared, sign * math.cos(axis), sign * math.sin(axis)
    return depth, out_x, out_y


@compiled
def overlap_any(rows: Records, slots: Ints, others: Records) -> Bools:
    """(A,), whether the body in each slot overlaps any of some other rows."""
    hit = np.zeros(len(slots), np.bool_)
    for i in range(len(slots)):
        for other in range(len(others)):
            if overlap(rows[slots[i]], others[other])[0] > 0:
                hit[i] = True
    return hit


@compiled
def _facing(row: Row, x: float, y: float) -> float:
    return x * math.cos(row.heading) + y * math.sin(row.heading)


@compiled
def _speed_towards(row: Row, x: float, y: float) -> float:
    """The part of a body's velocity along a unit vector."""
    return row.speed_mps * _facing(row, x, y) + row.slip_mps * _facing(row, y, -x)


@compiled
def _back_out(row: Row, out_x: float, out_y: float, distance_m: float, closing_mps: float) -> None:
    """Move a body out of another, and take from it the speed at which they close."""
    row.x += out_x * distance_m
    row.y += out_y * distance_m
    row.landed = row.landed and distance_m == 0
    speed = row.speed_mps + max(closing_mps, 0.0) * _facing(row, out_x, out_y)
    row.speed_mps = min(max(speed, min(row.speed_mps, 0.0)), max(row.speed_mps, 0.0))
    row.slip_mps = 0.0


@compiled
def _separate(table: Table, body: Row, other: Row) -> None:
    """Part a body with physics on from any other that it overlaps."""
    depth, out_x, out_y = overlap(body, other)
    advanced = other.motion == ON_PATH and other.along_m > other.previous_along_m
    if advanced and _facing(other, out_x, out_y) > 0.3:  # It ran into the body, which stops it.
        move_along(table, other, other.previous_along_m)
        alongside_mps = body.speed_mps * math.cos(body.heading - other.heading)
        other.speed_mps = min(other.speed_mps, max(alongside_mps, 0.0))
        depth = overlap(body, other)[0]
    if depth <= 0:
        return
    own_mps, their_mps = _speed_towards(body, -out_x, -out_y), _speed_towards(other, out_x, out_y)
    excess_m, share = max(depth - _SKIN_M, 0.0), 1.0
    if other.motion == DRIVEN:  # Each gives way as far as it was coming on.
        coming_mps = max(own_mps, 0.0) + max(their_mps, 0.0)
        share = max(own_mps, 0.0) / coming_mps if coming_mps > 0 else 0.5
        _back_out(other, -out_x, -out_y, excess_m * (1 - share), own_mps + their_mps)
    _back_out(body, out_x, out_y, excess_m * share, own_mps + their_mps)


@compiled
def resolve_contacts(table: Table, slots: Ints) -> list[tuple[int, int, float, float, float]]:
    """Find and settle every contact. Two sleeping bodies are never compared.

    Returns:
        For each pair, oldest first: their slots, the unit vector that frees the first, and the
        speed at which they were closing.
    """
    count = len(slots)
    xs, ys, reaches = np.empty(count), np.empty(count), np.empty(count)
    everyone, awake, awake_count = np.arange(count), np.empty(count, np.int64), 0
    for i in range(count):
        row: Row = table.rows[slots[i]]
        xs[i], ys[i], reaches[i] = row.x, row.y, (row.length_m + row.width_m) / 2
        if row.awake:
            awake[awake_count] = i
            awake_count += 1
        row.awake = False

    contacts = []
    passed = 0
    for i in range(count):
        if passed < awake_count and awake[passed] == i:
            passed += 1
            later = everyone[i + 1 :]
        else:
            later = awake[passed:awake_count]
        for j in later:
            if max(abs(xs[i] - xs[j]), abs(ys[i] - ys[j])) > reaches[i] + reaches[j]:
                continue
            first: Row = table.rows[slots[i]]
            second: Row = table.rows[slots[j]]
            depth, out_x, out_y = overlap(first, second)
            if depth <= 0 or second.parent == slots[i]:
                continue
            closing = _speed_towards(second, out_x, out_y) - _speed_towards(first, out_x, out_y)
            contacts.append((int(slots[i]), int(slots[j]), out_x, out_y, closing))
            first.awake = second.awake = True
            if first.motion == DRIVEN:
                _separate(table, first, second)
            elif second.motion == DRIVEN:
                _separate(table, second, first)
    return contacts
