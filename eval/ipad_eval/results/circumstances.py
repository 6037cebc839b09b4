"""Reading from a stored drive how each of its failures came about."""

import math
from dataclasses import replace

import numpy as np

from ipad_eval.results.causes import CAUSES, COLLISIONS
from ipad_eval.results.standstills import STANDING_MPS, STILL_M, find_standstill
from ipad_sim.core.arrays import Floats
from ipad_sim.core.geometry import HEADING, arc_lengths, box_corners, to_local, to_world, wrap_angle
from ipad_sim.core.vehicle import LINCOLN_MKZ, STEP_S
from ipad_sim.episode.circumstances import Approach, Course, Party, Place, Side, Standstill
from ipad_sim.episode.records import OUT_OF_TIME, DriveResult, Event
from ipad_sim.episode.stored.drive import POSE, StoredDrive, columns
from ipad_sim.world.state import ActorKind, Light, WorldState

_HALF_CAR_M = np.array([LINCOLN_MKZ.length_m, LINCOLN_MKZ.width_m]) / 2
_AHEAD_M = 25.0
_TO_A_LINE_M = 14.0
_CLEARANCE_M = 0.6
_TURN_M = 15.0
_LOOKS = 5
_GREEN_FOR_S = 5.0


def with_circumstances(result: DriveResult, drive: StoredDrive) -> DriveResult:
    """The result, with its `approaches` and its `standstill`."""
    standstill = None
    if result.status in OUT_OF_TIME:
        log = drive.log()
        standstill = find_standstill(log.times_s, log.poses[:, :HEADING], log.speeds_mps)
    return replace(
        result,
        approaches=tuple(_approach(drive, event) for event in result.events),
        standstill=standstill and _explained(drive, standstill),
    )


def _approach(drive: StoredDrive, event: Event) -> Approach:
    step = round((event.time_s or 0) / STEP_S)
    state = drive.state(max(step - 1, 0))  # A contact changes both speeds at once.
    approach = Approach(round(state.ego.speed_mps, 2))
    rows = np.flatnonzero(state.actors.ids == event.actor_id)
    if CAUSES[event.kind] not in COLLISIONS or not len(rows):
        return approach
    corners = to_local(_corners(state)[rows[0]], _centre(state))
    (ahead_m, left_m), (behind_m, right_m) = (
        corners.min(0) - _HALF_CAR_M,
        -corners.max(0) - _HALF_CAR_M,
    )
    gaps_m = {Side.FRONT: ahead_m, Side.REAR: behind_m, Side.LEFT: left_m, Side.RIGHT: right_m}
    side = max(gaps_m, key=gaps_m.__getitem__)
    return replace(approach, party=_party(drive, state, rows[0]), side=side)


def _party(drive: StoredDrive, state: WorldState, row: int) -> Party:
    actors, tracks, bodies = state.actors, drive.tables["tracks"], drive.tables["actors"]
    actor, (east_mps, north_mps) = int(actors.ids[row]), actors.velocities_mps[row]
    headings = state.ego.pose[HEADING], _earlier_heading(drive, state)
    turn, earlier_turn = wrap_angle(math.atan2(north_mps, east_mps) - np.array(headings))
    if math.hypot(east_mps, north_mps) < STANDING_MPS:
        appeared_at = columns(tracks, *POSE[:HEADING])[np.argmax(tracks["id"] == actor)]
        unmoved = math.dist(appeared_at, actors.poses[row, :HEADING]) < 2 * STILL_M
        parked = unmoved and bodies["placed"][bodies["id"] == actor].all()
        course = Course.PARKED if parked else Course.STANDING
    elif abs(turn) < math.pi / 4:
        course = Course.SAME_WAY
    elif max(abs(turn), abs(earlier_turn)) > 3 * math.pi / 4:
        course = Course.ONCOMING
    else:
        course = Course.FROM_RIGHT if turn > 0 else Course.FROM_LEFT
    return Party(actor, ActorKind(actors.kinds[row]).name.lower(), course)


def _earlier_heading(drive: StoredDrive, state: WorldState) -> float:
    """The ego's before any turn that it is in, since oncoming traffic stays that during one."""
    poses = columns(drive.tables["ego"], *POSE)[: round(state.time_s / STEP_S) + 1]
    driven_m = arc_lengths(poses[:, :HEADING])
    return float(poses[np.searchsorted(driven_m, driven_m[-1] - _TURN_M), HEADING])


def _explained(drive: StoredDrive, standstill: Standstill) -> Standstill:
    """Passing traffic explains no long stop, so only what stays in the way is named."""
    first = round(standstill.time_s / STEP_S)
    last = round(standstill.until_s / STEP_S) if standstill.until_s else len(drive) - 1
    states = [drive.state(round(step)) for step in np.linspace(first, last, _LOOKS)]
    in_the_way = [_in_the_way(drive, state) for state in states]
    middle = states[_LOOKS // 2]
    for actor in in_the_way[_LOOKS // 2]:
        if sum(actor in ids for ids in in_the_way) >= _LOOKS - 1:
            row = int(np.argmax(middle.actors.ids == actor))
            return replace(standstill, behind=_party(drive, middle, row))
    place = _signal(drive, middle, first, last) or _junction(drive, middle)
    return replace(standstill, place=place or (None if any(in_the_way) else Place.CLEAR_ROAD))


def _in_the_way(drive: StoredDrive, state: WorldState) -> list[int]:
    """The ids of those straight ahead or on the route ahead, the nearest first."""
    centre, actors = _centre(state), state.actors
    reach_m = np.arange(_HALF_CAR_M[0], _AHEAD_M, 0.5)
    straight = to_world(np.outer(reach_m[reach_m < _AHEAD_M / 2], (1, 0)), centre)
    points = np.concatenate([straight, _route_ahead(drive, state, reach_m)])
    offsets_m = np.abs(to_local(points[:, None], actors.poses)) - actors.sizes_m[:, :2] / 2
    gaps_m = np.linalg.norm(offsets_m.clip(0), axis=-1).min(0)
    rows = np.flatnonzero((gaps_m < _HALF_CAR_M[1] + _CLEARANCE_M) & state.on_ego_level)
    ahead_m = to_local(actors.poses[rows], centre)[:, 0]
    return [int(actors.ids[rows[i]]) for i in np.argsort(ahead_m) if ahead_m[i] > _HALF_CAR_M[0]]


def _route_ahead(drive: StoredDrive, state: WorldState, reach_m: Floats) -> Floats:
    """Points (N, 2) of the route, at distances (N,) beyond the ego's place on it."""
    route = columns(drive.tables["route"], *POSE[:HEADING])
    along_m = arc_lengths(route)

    def at(distances_m: Floats) -> Floats:
        return np.column_stack([np.interp(distances_m, along_m, axis) for axis in route.T])

    percent = drive.tables["ego"]["route_percent"][round(state.time_s / STEP_S)]
    near_m = np.linspace(percent - 3, percent + 4, 200) / 100 * along_m[-1]  # A route may loop.
    here_m = near_m[np.linalg.norm(at(near_m) - _centre(state)[:HEADING], axis=1).argmin()]
    return at(here_m + reach_m)


def _signal(drive: StoredDrive, state: WorldState, first: int, last: int) -> Place | None:
    lines = drive.tables["stop_lines"]
    past_m, left_m, turn = to_local(_centre(state), columns(lines, *POSE)).T
    before = (past_m > -_TO_A_LINE_M) & (past_m < 0) & (np.cos(turn) > 0.7)
    level = np.abs(lines["z_m"] - state.ego.elevation_m) < 3
    rows = np.flatnonzero(before & level & (np.abs(left_m) < lines["width_m"] / 2))
    if not len(rows):
        return None
    light, changes = lines["light"][rows[0]], drive.tables["lights"]
    if light < 0:
        return Place.STOP_SIGN
    own = changes["light"] == light
    lasted = np.diff(changes["step"][own].clip(first, last), append=last)
    green_s = lasted[changes["colour"][own] == Light.GREEN].max(initial=0) * STEP_S
    return Place.LIGHT_THAT_WAS_GREEN if green_s >= _GREEN_FOR_S else Place.LIGHT


def _junction(drive: StoredDrive, state: WorldState) -> Place | None:
    """Whether one of a junction's lanes passes under the ego's nose or centre."""
    lanes = drive.tables["lanes"]
    level = np.abs(lanes["z_m"] - state.ego.elevation_m) < 3
    starts = np.flatnonzero((np.diff(lanes["piece"]) == 0) & ((lanes["junction"] > 0) & level)[:-1])
    points = to_local(columns(lanes, *POSE[:HEADING]), _centre(state))
    shares = np.linspace(0, 1, 25)[:, None, None]
    between = points[starts] + shares * (points[starts + 1] - points[starts])
    return Place.JUNCTION if (np.abs(between) < _HALF_CAR_M + _CLEARANCE_M).all(-1).any() else None


def _centre(state: WorldState) -> Floats:
    return to_world(np.array([LINCOLN_MKZ.rear_axle_to_centre_m, 0, 0]), state.ego.pose)


def _corners(state: WorldState) -> Floats:
    return box_corners(state.actors.poses, state.actors.sizes_m)
