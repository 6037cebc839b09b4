"""One compiled step for all actors: choosing speeds, moving, and keeping the ego out of them.

Junctions work by claims. A car enters only when no other holds a claim on a way across that meets
its own, and when it has room to leave, so cars that heed signals cannot lock each other in.
"""

from __future__ import annotations

import math

from ipad_sim.core.arrays import Floats, Ints, compiled
from ipad_sim.core.vehicle import STEP_S
from ipad_sim.world import table as t
from ipad_sim.world.paths import move_to, place_at
from ipad_sim.world.state import Light
from ipad_sim.world.table import EGO, HEADING, LENGTH, SPEED, WIDTH, Table, X, Y, Z

_GREEN, _YELLOW = int(Light.GREEN), int(Light.YELLOW)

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
_SKIN_M = 0.02


@compiled
def _safe_speed(room_m: float, leader_mps: float) -> float:
    """Gipps's speed for following something, given the room beyond the standing gap."""
    lag = _COMFORT_MPS2 * _REACTION_S
    speed = math.sqrt(max(lag * lag + leader_mps**2 + 2 * _COMFORT_MPS2 * room_m, 0.0)) - lag
    return speed if speed > _STANDING_MPS else 0.0


@compiled
def _gap_to(table: Table, slot: int, other: int, look_m: float) -> tuple[float, float]:
    """From the bumper along the path to another actor, and the cosine of their angle there."""
    row, box = table.rows[slot], table.rows[other]
    radius = row[WIDTH] / 2 + _SIDE_MARGIN_M
    cos, sin = math.cos(box[HEADING]), math.sin(box[HEADING])
    # Whoever crosses without a claim is also given the stretch that it is about to cover.
    crossing = box[t.CLAIM] == 0 and abs(math.cos(box[HEADING] - row[HEADING])) < 0.8
    lead = box[SPEED] / 2 if crossing else 0.0
    bumper = row[t.ALONG] + row[LENGTH] / 2
    along = max(bumper - radius, row[t.ALONG])
    while along < min(bumper + look_m, row[t.PATH_LENGTH]):
        x, y, heading, z = place_at(table, slot, along)
        dx, dy = x - box[X], y - box[Y]
        clear = math.hypot(
            max(abs(dx * cos + dy * sin - lead) - box[LENGTH] / 2 - lead, 0.0),
            max(abs(dy * cos - dx * sin) - box[WIDTH] / 2, 0.0),
        )
        if clear < radius and abs(z - box[Z]) < t.LEVEL_M:
            return along + clear - bumper, math.cos(box[HEADING] - heading)
        along += max(clear - radius, 0.4)
    return math.inf, 0.0


@compiled
def _follow(table: Table, slots: Ints, slot: int, look_m: float) -> tuple[float, float]:
    """The speed that the actors in the way allow, and the gap to the nearest, which it notes."""
    row = table.rows[slot]
    heed = int(row[t.HEED])
    inside = row[t.ALONG] + row[LENGTH] > table.crossings[slot, int(row[t.CROSSING]), t.ENTRY]
    allowed, least = math.inf, math.inf
    for i in range(-1, len(slots)):
        other = EGO if i < 0 else slots[i]
        box = table.rows[other]
        reach = look_m + row[LENGTH] + box[LENGTH] + box[SPEED]
        if (
            other == slot
            or not heed & (t.HEED_EGO if other == EGO else t.HEED_ACTORS)
            or (box[X] - row[X]) ** 2 + (box[Y] - row[Y]) ** 2 > reach * reach
        ):
            continue
        gap, alignment = _gap_to(table, slot, other, look_m)
        if gap < math.inf:
            keep = min(row[t.GAP], _CLOSE_GAP_M) if inside or abs(alignment) < 0.8 else row[t.GAP]
            allowed = min(allowed, _safe_speed(gap - keep, max(box[SPEED] * alignment, 0.0)))
            if gap < least:
                least, row[t.BLOCKER] = gap, other
    return allowed, least


@compiled
def _signal_room(table: Table, slot: int, lights: Ints) -> float:
    """How far an actor may go before a light or a stop sign holds it."""
    row, room = table.rows[slot], math.inf
    for stop in table.stops[slot]:
        ahead = stop[t.STOP_AT] - row[t.ALONG] - row[LENGTH] / 2
        if not -_LINE_GAP_M < ahead < math.inf:
            continue
        if stop[t.STOP_LIGHT] == t.STOP_SIGN:
            if ahead < 3 * _LINE_GAP_M and row[SPEED] < _STANDING_MPS:
                row[t.SIGN_WAIT] += STEP_S
            if row[t.SIGN_WAIT] > _SIGN_WAIT_S and ahead < 3 * _LINE_GAP_M:
                stop[t.STOP_AT], row[t.SIGN_WAIT] = math.inf, 0.0
                continue
        else:
            light = lights[int(stop[t.STOP_LIGHT])]
            braking = _YELLOW_MPS2 if light == _YELLOW else row[t.BRAKING]
            if light == _GREEN or row[SPEED] ** 2 > 2 * braking * (ahead + _LINE_GAP_M):
                continue
        room = min(room, ahead - _LINE_GAP_M)
    return room


@compiled
def _passes_near(table: Table, slot: int, x: float, y: float, z: float) -> bool:
    """Whether a slot's way across its next junction comes near a point."""
    crossing = table.crossings[slot, int(table.rows[slot, t.CROSSING])]
    along = crossing[t.ENTRY]
    while along <= crossing[t.EXIT]:
        own_x, own_y, _, own_z = place_at(table, slot, along)
        clear = math.hypot(own_x - x, own_y - y) - _CONFLICT_M
        if clear < 0 and abs(own_z - z) < t.LEVEL_M:
            return True
        along += max(clear, 1.0)
    return False


@compiled
def _must_give_way(table: Table, slots: Ints, slot: int, ego_way: Floats) -> bool:
    """Whether the ego, or a car with a claim or with precedence, is to cross a slot's way."""
    row = table.rows[slot]
    own = table.crossings[slot, int(row[t.CROSSING])]
    entry_x, entry_y, _, _ = place_at(table, slot, own[t.ENTRY])
    if len(ego_way) and math.hypot(ego_way[0, X] - entry_x, ego_way[0, Y] - entry_y) > _CONFLICT_M:
        for i in range(1, len(ego_way)):
            if _passes_near(table, slot, ego_way[i, X], ego_way[i, Y], ego_way[i, Z]):
                return True
    for other in slots:
        rival = table.rows[other]
        theirs = table.crossings[other, int(rival[t.CROSSING])]
        first = rival[t.CLAIM] > 0 or rival[t.QUEUED] > row[t.QUEUED] + _PATIENCE_S
        if other == slot or not first or theirs[t.JUNCTION] != own[t.JUNCTION]:
            continue
        x, y, _, _ = place_at(table, other, theirs[t.ENTRY])
        if math.hypot(x - entry_x, y - entry_y) < _CONFLICT_M:
            continue  # They share a lane, so one simply follows the other.
        along = max(theirs[t.ENTRY], rival[t.ALONG] - rival[LENGTH] / 2)
        while along <= theirs[t.EXIT]:
            x, y, _, z = place_at(table, other, along)
            if _passes_near(table, slot, x, y, z):
                return True
            along += 1.0
    return False


@compiled
def _junction_room(
    table: Table, slots: Ints, slot: int, ego_way: Floats, signal_room_m: float, gap_m: float
) -> float:
    """Keep a slot's claim up to date, and say how far it may go without one."""
    row = table.rows[slot]
    crossing = table.crossings[slot, int(row[t.CROSSING])]
    bumper = row[t.ALONG] + row[LENGTH] / 2
    ahead = crossing[t.ENTRY] - bumper
    if row[t.ALONG] - row[LENGTH] / 2 > crossing[t.EXIT]:
        row[t.CROSSING] += 1
        row[t.CLAIM] = row[t.QUEUED] = 0.0
        return math.inf
    if ahead < -_LINE_GAP_M:
        row[t.CLAIM] = 1.0
        return math.inf

    leader = table.rows[int(max(row[t.BLOCKER], 0))]
    behind_queue = gap_m < ahead and leader[t.CLAIM] == 0 and leader[SPEED] < 3.0
    no_way_out = gap_m < crossing[t.EXIT] - bumper + row[LENGTH] and leader[SPEED] < 0.5
    held = signal_room_m < ahead + _LINE_GAP_M or behind_queue or no_way_out
    stopping_m = row[SPEED] ** 2 / (2 * _COMFORT_MPS2)
    if row[t.CLAIM] > 0:
        if held and stopping_m < 2 * (ahead + _LINE_GAP_M):
            row[t.CLAIM] = 0.0
    elif held or ahead > stopping_m + row[SPEED] + 4.0:
        row[t.QUEUED] = 0.0
        if not held:
            return math.inf
    elif _must_give_way(table, slots, slot, ego_way):
        row[t.QUEUED] += STEP_S
    else:
        row[t.CLAIM], row[t.QUEUED] = 1.0, 0.0
    return math.inf if row[t.CLAIM] > 0 else float(ahead - _LINE_GAP_M)


@compiled
def _choose_speed(table: Table, slots: Ints, slot: int, lights: Ints, ego_way: Floats) -> float:
    row = table.rows[slot]
    heed, speed, allowed = int(row[t.HEED]), row[SPEED], row[t.TARGET_SPEED]
    row[t.BLOCKER], gap, room = -1, math.inf, math.inf
    if heed & t.HEED_BENDS:
        allowed = min(allowed, table.paths[slot, int(row[t.ALONG] / row[t.SPACING]), t.BEND_SPEED])
    if heed & (t.HEED_ACTORS | t.HEED_EGO):
        look = row[t.GAP] + 5.0 + speed + speed * speed / (2 * _COMFORT_MPS2)
        crossing = table.crossings[slot, int(row[t.CROSSING])]
        if crossing[t.ENTRY] - row[t.ALONG] < look:
            look = max(look, min(crossing[t.EXIT] - row[t.ALONG] + row[LENGTH], 50.0))
        following, gap = _follow(table, slots, slot, look)
        allowed = min(allowed, following)
    if heed & t.HEED_SIGNALS:
        room = _signal_room(table, slot, lights)
        room = min(room, _junction_room(table, slots, slot, ego_way, room, gap))
        allowed = min(allowed, _safe_speed(room, 0.0))
    if not row[t.VANISHES]:
        left = row[t.PATH_LENGTH] - row[t.ALONG]
        allowed, room = min(allowed, math.sqrt(row[t.BRAKING] * left)), min(room, left)
    row[t.ROOM] = max(room, 0.0)
    slowest = max(speed - row[t.BRAKING] * STEP_S, 0.0)
    return float(min(max(allowed, slowest), speed + row[t.ACCELERATION] * STEP_S))


@compiled
def overlap(first: Floats, second: Floats) -> tuple[float, float, float]:
    """How deep two rows' boxes overlap, and the unit vector that frees the first soonest.

    The depth is zero or less if they are apart.
    """
    dx, dy = first[X] - second[X], first[Y] - second[Y]
    reach = (first[LENGTH] + first[WIDTH] + second[LENGTH] + second[WIDTH]) / 2
    if dx * dx + dy * dy > reach * reach or abs(first[Z] - second[Z]) > t.LEVEL_M:
        return -1.0, 0.0, 0.0
    depth, out_x, out_y = math.inf, 0.0, 0.0
    for side in range(4):
        axis = (first[HEADING] if side < 2 else second[HEADING]) + side % 2 * math.pi / 2
        extent = 0.0
        for box in (first, second):
            angle = box[HEADING] - axis
            extent += (box[LENGTH] * abs(math.cos(angle)) + box[WIDTH] * abs(math.sin(angle))) / 2
        apart = dx * math.cos(axis) + dy * math.sin(axis)
        if extent - abs(apart) < depth:
            sign = math.copysign(1.0, apart)
            depth, out_x, out_y = extent - abs(apart), sign * math.cos(axis), sign * math.sin(axis)
    return depth, out_x, out_y


@compiled
def step_actors(table: Table, slots: Ints, lights: Ints, ego_way: Floats) -> tuple[int, bool]:
    """Advance the actors in `slots`, and push the ego, which has already moved, out of them.

    `ego_way` is empty, or the place where the ego enters a junction followed by the rest of its
    way across, as rows that begin with x, y, heading and z.

    Returns:
        The slot of an actor that touches the ego, or -1; and whether any is due to vanish.
    """
    ego = table.rows[EGO]
    touched, vanishing = -1, False
    for slot in slots:
        row = table.rows[slot]
        before = row[t.ALONG]
        if row[t.PATH_LENGTH] > 0:
            row[SPEED] = _choose_speed(table, slots, slot, lights, ego_way)
            row[t.STANDING] = row[t.STANDING] + STEP_S if row[SPEED] < _STANDING_MPS else 0.0
            if row[SPEED] > 0:
                move_to(table, slot, before + row[SPEED] * STEP_S)
            vanishing |= row[t.VANISHES] > 0 and row[t.ALONG] >= row[t.PATH_LENGTH]

        depth, out_x, out_y = overlap(ego, row)
        if depth <= 0:
            continue
        row[t.TOUCHED_EGO] = 1.0
        touched = slot if touched < 0 else touched
        towards = out_x * math.cos(row[HEADING]) + out_y * math.sin(row[HEADING])
        if row[t.ALONG] > before and towards > 0.3:  # It ran into the ego, and is stopped by it.
            move_to(table, slot, before)
            along_ego = ego[SPEED] * math.cos(ego[HEADING] - row[HEADING])
            row[SPEED] = min(row[SPEED], max(along_ego, 0.0))
            depth = overlap(ego, row)[0]
        if depth > 0:
            ego[X] += out_x * max(depth - _SKIN_M, 0.0)
            ego[Y] += out_y * max(depth - _SKIN_M, 0.0)
            facing = out_x * math.cos(ego[HEADING]) + out_y * math.sin(ego[HEADING])
            closing = min(ego[SPEED] * facing - row[SPEED] * towards, 0.0)
            ego[SPEED] = min(max(ego[SPEED] - closing * facing, 0.0), ego[SPEED])
    return touched, vanishing
