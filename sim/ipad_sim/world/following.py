"""Compiled motion of bodies on paths: the speeds that they choose, and their right of way.

Junctions work by claims. A car enters only when no other holds a claim on a way across that meets
its own, and when it has room to leave, so cars that heed signals cannot lock each other in.
"""

from __future__ import annotations

import math

from ipad_sim.core.arrays import Floats, Ints, compiled
from ipad_sim.world import table as t
from ipad_sim.world.paths import move_along, place_at
from ipad_sim.world.state import Light
from ipad_sim.world.table import Row, Table, X, Y, Z

_YELLOW, _RED = int(Light.YELLOW), int(Light.RED)

_COMFORT_MPS2 = 3.0
_YELLOW_MPS2 = 4.5
_REACTION_S = 0.4
_SIDE_MARGIN_M = 0.25
_CLOSE_GAP_M = 3.0
"""The most that is kept to things that cross, and to anything while inside a junction."""
_LINE_GAP_M = 1.0
_SIGN_WAIT_S = 1.0
_CONFLICT_M = 2.6
_PATIENCE_S = 3.0
"""Having queued this much longer than another car gives precedence over it."""
_STANDING_MPS = 0.1


@compiled
def _safe_speed(room_m: float, leader_mps: float) -> float:
    """Gipps's speed for following something, given the room beyond the standing gap."""
    lag = _COMFORT_MPS2 * _REACTION_S
    speed = math.sqrt(max(lag * lag + leader_mps**2 + 2 * _COMFORT_MPS2 * room_m, 0.0)) - lag
    return speed if speed > _STANDING_MPS else 0.0


@compiled
def _gap_to(table: Table, row: Row, box: Row, look_m: float) -> tuple[float, float]:
    """From the bumper along the path to another actor, and the cosine of their angle there."""
    radius = row.width_m / 2 + _SIDE_MARGIN_M
    cos, sin = math.cos(box.heading), math.sin(box.heading)
    # Whoever crosses without a claim is also given the stretch that it is about to cover.
    crossing = not box.has_claim and abs(math.cos(box.heading - row.heading)) < 0.8
    lead = max(box.speed_mps, 0.0) / 2 if crossing else 0.0
    bumper = row.along_m + row.length_m / 2
    along = max(bumper - radius, row.along_m)
    while along < min(bumper + look_m, row.path_length_m):
        x, y, heading, z = place_at(table, row, along)
        dx, dy = x - box.x, y - box.y
        clear = math.hypot(
            max(abs(dx * cos + dy * sin - lead) - box.length_m / 2 - lead, 0.0),
            max(abs(dy * cos - dx * sin) - box.width_m / 2, 0.0),
        )
        if clear < radius and abs(z - box.z) < t.LEVEL_M:
            return along + clear - bumper, math.cos(box.heading - heading)
        along += max(clear - radius, 0.4)
    return math.inf, 0.0


@compiled
def _follow(table: Table, slots: Ints, slot: int, look_m: float) -> tuple[float, float]:
    """The speed that the actors in the way allow, and the gap to the nearest, which it notes."""
    row: Row = table.rows[slot]
    inside = row.along_m + row.length_m > table.crossings[row.path, row.crossing].entry_m
    allowed, least = math.inf, math.inf
    for other in slots:
        box: Row = table.rows[other]
        reach = look_m + row.length_m + box.length_m + abs(box.speed_mps)
        if (
            other == slot
            or box.parent == slot
            or not box.solid
            or not row.heed & (t.HEED_DRIVEN if box.motion == t.DRIVEN else t.HEED_SCRIPTED)
            or (box.x - row.x) ** 2 + (box.y - row.y) ** 2 > reach * reach
        ):
            continue
        gap, alignment = _gap_to(table, row, box, look_m)
        if gap < math.inf:
            keep = min(row.gap_m, _CLOSE_GAP_M) if inside or abs(alignment) < 0.8 else row.gap_m
            allowed = min(allowed, _safe_speed(gap - keep, max(box.speed_mps * alignment, 0.0)))
            if gap < least:
                least, row.blocker = gap, other
    return allowed, least


@compiled
def _signal_room(table: Table, row: Row, lights: Ints, step_s: float) -> float:
    """How far an actor may go before a light or a stop sign holds it."""
    room = math.inf
    for i in range(t.PATH_STOPS):
        stop: t.Stop = table.stops[row.path, i]
        ahead = stop.along_m - row.along_m - row.length_m / 2
        if not -_LINE_GAP_M < ahead < math.inf:
            continue
        if stop.light == t.STOP_SIGN:
            if ahead < 3 * _LINE_GAP_M and row.speed_mps < _STANDING_MPS:
                row.sign_wait_s += step_s
            if row.sign_wait_s > _SIGN_WAIT_S and ahead < 3 * _LINE_GAP_M:
                stop.along_m, row.sign_wait_s = math.inf, 0.0
                continue
        else:
            light = lights[stop.light]
            braking = _YELLOW_MPS2 if light == _YELLOW else row.braking_mps2
            too_late = row.speed_mps**2 > 2 * braking * (ahead + _LINE_GAP_M)
            if light not in (_YELLOW, _RED) or too_late:
                continue
        room = min(room, ahead - _LINE_GAP_M)
    return room


@compiled
def _passes_near(table: Table, row: Row, x: float, y: float, z: float) -> bool:
    """Whether a body's way across its next junction comes near a point."""
    crossing = table.crossings[row.path, row.crossing]
    along = crossing.entry_m
    while along <= crossing.exit_m:
        own_x, own_y, _, own_z = place_at(table, row, along)
        clear = math.hypot(own_x - x, own_y - y) - _CONFLICT_M
        if clear < 0 and abs(own_z - z) < t.LEVEL_M:
            return True
        along += max(clear, 1.0)
    return False


@compiled
def _must_give_way(table: Table, slots: Ints, slot: int, reserved_way: Floats) -> bool:
    """Whether the reserved way, or a car with a claim or with precedence, crosses a body's way."""
    row: Row = table.rows[slot]
    own = table.crossings[row.path, row.crossing]
    entry_x, entry_y, _, _ = place_at(table, row, own.entry_m)
    if (
        len(reserved_way)
        and math.hypot(reserved_way[0, X] - entry_x, reserved_way[0, Y] - entry_y) > _CONFLICT_M
    ):
        for i in range(1, len(reserved_way)):
            if _passes_near(table, row, reserved_way[i, X], reserved_way[i, Y], reserved_way[i, Z]):
                return True
    for other in slots:
        rival: Row = table.rows[other]
        theirs = table.crossings[rival.path, rival.crossing]
        first = rival.has_claim or rival.queued_s > row.queued_s + _PATIENCE_S
        if other == slot or not first or theirs.junction != own.junction:
            continue
        x, y, _, _ = place_at(table, rival, theirs.entry_m)
        if math.hypot(x - entry_x, y - entry_y) < _CONFLICT_M:
            continue  # They share a lane, so one simply follows the other.
        along = max(theirs.entry_m, rival.along_m - rival.length_m / 2)
        while along <= theirs.exit_m:
            x, y, _, z = place_at(table, rival, along)
            if _passes_near(table, row, x, y, z):
                return True
            along += 1.0
    return False


@compiled
def _junction_room(
    table: Table,
    slots: Ints,
    slot: int,
    reserved_way: Floats,
    signal_room_m: float,
    gap_m: float,
    step_s: float,
) -> float:
    """Keep a slot's claim up to date, and say how far it may go without one."""
    row: Row = table.rows[slot]
    crossing = table.crossings[row.path, row.crossing]
    bumper = row.along_m + row.length_m / 2
    ahead = crossing.entry_m - bumper
    if row.along_m - row.length_m / 2 > crossing.exit_m:
        row.crossing += 1
        row.has_claim, row.queued_s = False, 0.0
        return math.inf
    if ahead < -_LINE_GAP_M:
        row.has_claim = True
        return math.inf

    leader: Row = table.rows[max(row.blocker, 0)]  # Without one, the gap is infinite.
    behind_queue = gap_m < ahead and not leader.has_claim and leader.speed_mps < 3.0
    no_way_out = gap_m < crossing.exit_m - bumper + row.length_m and leader.speed_mps < 0.5
    held = signal_room_m < ahead + _LINE_GAP_M or behind_queue or no_way_out
    stopping_m = row.speed_mps**2 / (2 * _COMFORT_MPS2)
    if row.has_claim:
        if held and stopping_m < 2 * (ahead + _LINE_GAP_M):
            row.has_claim = False
    elif held or ahead > stopping_m + row.speed_mps + 4.0:
        row.queued_s = 0.0
        if not held:
            return math.inf
    elif _must_give_way(table, slots, slot, reserved_way):
        row.queued_s += step_s
    else:
        row.has_claim, row.queued_s = True, 0.0
    return math.inf if row.has_claim else float(ahead - _LINE_GAP_M)


@compiled
def _choose_speed(
    table: Table, slots: Ints, slot: int, lights: Ints, reserved_way: Floats, step_s: float
) -> float:
    row: Row = table.rows[slot]
    heed, speed, allowed = row.heed, row.speed_mps, row.target_speed_mps
    row.blocker, gap, room = t.NO_SLOT, math.inf, math.inf
    if heed & t.HEED_BENDS:
        allowed = min(
            allowed, table.paths[row.path, int(row.along_m / row.spacing_m), t.BEND_SPEED]
        )
    if heed & (t.HEED_SCRIPTED | t.HEED_DRIVEN):
        look = row.gap_m + 5.0 + speed + speed * speed / (2 * _COMFORT_MPS2)
        crossing = table.crossings[row.path, row.crossing]
        if crossing.entry_m - row.along_m < look:
            look = max(look, min(crossing.exit_m - row.along_m + row.length_m, 50.0))
        following, gap = _follow(table, slots, slot, look)
        allowed = min(allowed, following)
    if heed & t.HEED_SIGNALS:
        room = _signal_room(table, row, lights, step_s)
        room = min(room, _junction_room(table, slots, slot, reserved_way, room, gap, step_s))
        allowed = min(allowed, _safe_speed(room, 0.0))
    if not row.vanishes:
        left = row.path_length_m - row.along_m
        allowed, room = min(allowed, math.sqrt(row.braking_mps2 * left)), min(room, left)
    row.room_m = max(room, 0.0)
    slowest = max(speed - row.braking_mps2 * step_s, 0.0)
    return float(min(max(allowed, slowest), speed + row.acceleration_mps2 * step_s))


@compiled
def advance(
    table: Table, slots: Ints, slot: int, lights: Ints, reserved_way: Floats, step_s: float
) -> None:
    """Move a body along its path, at the speed that what it heeds allows."""
    row: Row = table.rows[slot]
    row.speed_mps = _choose_speed(table, slots, slot, lights, reserved_way, step_s)
    row.standing_s = row.standing_s + step_s if row.speed_mps < _STANDING_MPS else 0.0
    if row.speed_mps > 0:
        move_along(table, row, row.along_m + row.speed_mps * step_s)
