"""Which vehicles of the present frame are driven, along which path, and which stay parked."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from ipad_sim.core.arrays import Bools, Floats
from ipad_sim.core.geometry import HEADING, X, Y, box_corners, to_world, wrap_angle
from ipad_sim.core.scene import Scene, Traffic
from ipad_sim.replay.lane_map import Lane, LaneMap
from ipad_sim.replay.reactive.driving import RANGE_M

_MAX_SNAP_M = 3.0
_CHORD_M = 0.5
_PARKED_MPS = 0.1
_FIRST_TARGET_MPS = 10.0


class _Place(NamedTuple):
    """A vehicle's nearest point on its lane's baseline."""

    lane: Lane
    progress_m: float
    pose: Floats
    offset_m: float


def with_traffic(
    scene: Scene, lane_map: LaneMap, *, is_vehicle: Bools, in_present_frame: Bools
) -> Scene:
    """The scene, ready for reactive traffic as well as for log replay.

    Args:
        is_vehicle: (A,), for each of the scene's tracks. Those of the present frame must be in the
            order of its annotations, which is the order in which they are driven.
        in_present_frame: (A,), false for tracks that are first sighted later.
    """
    tracks = scene.tracks
    rows = np.flatnonzero(is_vehicle & in_present_frame)
    poses = tracks.poses[rows, :1].reshape(len(rows), 3)
    poses[:, HEADING] = wrap_angle(poses[:, HEADING])
    candidates, on_network = lane_map.lanes_under(poses[:, :HEADING])
    unusable = [lane for lanes in candidates for lane in lanes if lane.baseline is None]
    places = {} if unusable else _best_places(poses, candidates)

    # Official quirk: a vehicle too far from its baseline is parked, however fast it was going.
    is_parked = ~on_network & (tracks.speeds_mps[rows] < _PARKED_MPS)
    is_parked[[at for at, place in places.items() if place.offset_m > _MAX_SNAP_M]] = True
    snapped = {int(rows[at]): place for at, place in places.items() if not is_parked[at]}
    driven = _without_overlaps(scene, snapped)

    paths = [place.lane.path for place in driven.values()]
    traffic = Traffic(
        is_vehicle=is_vehicle,
        in_present_frame=in_present_frame,
        parked=rows[is_parked],
        driven=np.array(list(driven), np.int64),
        start_poses=np.reshape([place.pose for place in driven.values()], (-1, 3)),
        start_progress_m=np.array([place.progress_m for place in driven.values()]),
        target_speeds_mps=_target_speeds([place.lane for place in driven.values()]),
        paths=np.concatenate([np.empty((0, 4)), *paths]),
        path_starts=np.cumsum([0, *map(len, paths)]),
        failure=f"lane {unusable[0].id} has no baseline" if unusable else _failure(scene, driven),
    )
    return replace(scene, traffic=traffic)


def _best_places(poses: Floats, candidates: list[list[Lane]]) -> dict[int, _Place]:
    """By index into centre poses (V, 3), the place on the candidate of the most similar heading."""
    owners = [at for at, lanes in enumerate(candidates) for _ in lanes]
    lanes = [lane for lanes in candidates for lane in lanes]
    if not lanes:
        return {}
    baselines = np.array([lane.baseline for lane in lanes], dtype=object)
    centres = poses[owners, :HEADING]
    progress_m = shapely.line_locate_point(baselines, shapely.points(centres))
    here, ahead = (_points_at(baselines, progress_m + lead_m) for lead_m in (0.0, _CHORD_M))
    chords = ahead - here
    if (at_end := ~chords.any(axis=1)).any():
        behind = _points_at(baselines[at_end], progress_m[at_end] - _CHORD_M)
        chords[at_end] = here[at_end] - behind
    snapped = np.column_stack([here, np.arctan2(chords[:, Y], chords[:, X])])
    offsets_m = np.hypot(*(here - centres).T)

    # Official quirk: the difference is not wrapped, and no difference is too large.
    misfits = np.abs(snapped[:, HEADING] - poses[owners, HEADING]).tolist()
    best: dict[int, int] = {}
    for pair, owner in enumerate(owners):
        if owner not in best or misfits[pair] < misfits[best[owner]]:
            best[owner] = pair
    return {
        owner: _Place(lanes[pair], progress_m[pair], snapped[pair], offsets_m[pair])
        for owner, pair in best.items()
    }


def _points_at(lines: NDArray[np.object_], progress_m: Floats) -> Floats:
    return np.asarray(shapely.get_coordinates(shapely.line_interpolate_point(lines, progress_m)))


def _without_overlaps(scene: Scene, places: dict[int, _Place]) -> dict[int, _Place]:
    """The tracks whose moved box touches neither the ego nor that of one kept before."""
    vehicle = scene.vehicle
    ego = to_world(np.array([vehicle.rear_axle_to_centre_m, 0, 0]), scene.ego_state[: HEADING + 1])
    poses = np.array([ego, *(place.pose for place in places.values())])
    sizes_m = np.vstack([(vehicle.length_m, vehicle.width_m), scene.tracks.sizes_m[list(places)]])
    boxes = shapely.polygons(box_corners(poses, sizes_m))
    later, earlier = shapely.STRtree(boxes).query(boxes)
    later, earlier = later[earlier < later], earlier[earlier < later]
    touching = shapely.intersects(boxes[later], boxes[earlier])
    rejected = set()
    for box, other in sorted(zip(later[touching].tolist(), earlier[touching].tolist())):
        if other not in rejected:
            rejected.add(box)
    return {row: places[row] for box, row in enumerate(places, start=1) if box not in rejected}


def _target_speeds(lanes: list[Lane]) -> Floats:
    """Official quirk: without a limit, a vehicle takes the target of the one before it."""
    targets_mps = [_FIRST_TARGET_MPS]
    for lane in lanes:
        targets_mps.append(lane.speed_limit_mps or targets_mps[-1])
    return np.array(targets_mps[1:])


def _failure(scene: Scene, driven: dict[int, _Place]) -> str:
    """What makes the official code fail this scene, if anything does."""
    for row, place in driven.items():
        path, vehicle = place.lane.path, f"vehicle {scene.tracks.name(row)}"
        if len(path) < 2:
            return f"{vehicle} is in lane {place.lane.id}, whose baseline has only two points"
        if place.progress_m <= path[-1, -1]:
            continue
        size_m = scene.tracks.sizes_m[row]
        last_strip = shapely.linestrings(path[-2:, :HEADING]).buffer(
            size_m[1] / 2, cap_style="flat"
        )
        in_range = np.hypot(*(path[-1, :HEADING] - scene.ego_state[:HEADING])) <= RANGE_M
        if in_range and not last_strip.intersects(shapely.Polygon(box_corners(place.pose, size_m))):
            return f"{vehicle} is beyond the last but one point of lane {place.lane.id}'s baseline"
    return ""
