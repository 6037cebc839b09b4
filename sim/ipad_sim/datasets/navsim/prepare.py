"""A scene from a log and a map: what NAVSIM's metric caching does."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from ipad_sim.core.arrays import Floats, Ints, compiled
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import HEADING
from ipad_sim.core.scene import Polygons, Scene, StopAreas, Tracks
from ipad_sim.core.surroundings import ObjectKind
from ipad_sim.datasets.navsim.logs import Annotations, LogIndex
from ipad_sim.replay.comfort import sample_past
from ipad_sim.replay.lane_map import Block, LaneMap
from ipad_sim.replay.pdm_closed.forecast import Objects
from ipad_sim.replay.pdm_closed.planner import plan
from ipad_sim.replay.reactive.setup import with_traffic
from ipad_sim.replay.rules import EPDMS, PDMS, Rules
from ipad_sim.replay.scorer import with_reference

PREPARATION_VERSION = 3
"""Part of every prepared scene's cache key. Raise it when the same files give another scene."""

PAST_FRAMES = {PDMS: 0, EPDMS: 3}
FUTURE_FRAMES = {PDMS: 10, EPDMS: 8}

_STEPS_PER_FRAME = 5


def prepare_scene(
    log: LogIndex, present: int, frames: Sequence[Annotations], lane_map: LaneMap, rules: Rules
) -> Scene:
    """The scene at a log's frame, given the annotations of it and of the `FUTURE_FRAMES` after.

    A log that ends at the present, as a synthetic scene's does, gives a scene without a human.
    """
    route = lane_map.route(frames[0].route_ids)
    if not route:
        raise InputError("The scene has no route. Set has_route: true in the scene filter.")
    state = log.ego_states[present]
    reference, scene = plan(
        lane_map, route, state, frames[0].objects, frames[0].red_lane_ids, rules
    )
    tracks = _tracks([frame.objects for frame in frames])
    has_human = present + FUTURE_FRAMES[EPDMS] < len(log.tokens)
    scene = replace(
        scene,
        tracks=tracks,
        expert_poses=log.driven(present) if has_human else None,
        token=str(log.tokens[present]),
        timestamp_us=int(log.timestamps_us[present]),
    )
    if rules == EPDMS:
        past = slice(present - PAST_FRAMES[rules], present + 1)
        scene = replace(
            scene,
            red_lights=_red_lights(route, frames),
            past_states=sample_past(log.timestamps_us[past], log.ego_states[past]),
        )
        scene = with_traffic(
            scene,
            lane_map,
            is_vehicle=np.asarray(tracks.kinds) == ObjectKind.VEHICLE,
            in_present_frame=np.arange(len(tracks.ids)) < len(set(frames[0].objects.ids)),
        )
    return with_reference(scene, reference, rules)


def _tracks(frames: Sequence[Objects]) -> Tracks:
    """Tracks from their first sighting to their last, with gaps bridged."""
    sighted = list(chain.from_iterable(frame.ids for frame in frames))
    rows = {name: row for row, name in enumerate(dict.fromkeys(sighted))}
    track_of = np.fromiter(map(rows.__getitem__, sighted), np.int64, len(sighted))
    frame_of = np.repeat(np.arange(len(frames)), [len(frame.ids) for frame in frames])
    _, debuts = np.unique(track_of, return_index=True)
    poses = np.full((len(rows), (len(frames) - 1) * _STEPS_PER_FRAME + 1, 3), np.nan)
    _bridge(track_of, frame_of, np.concatenate([frame.poses for frame in frames]), poses)
    return Tracks(
        poses,
        np.concatenate([frame.sizes_m for frame in frames])[debuts, :2],
        np.concatenate([frame.is_agent for frame in frames])[debuts],
        np.abs(np.concatenate([frame.speeds_mps for frame in frames])[debuts]),
        tuple(rows),
        np.concatenate([frame.kinds for frame in frames])[debuts],
    )


@compiled
def _bridge(track_of: Ints, frame_of: Ints, seen: Floats, poses: Floats) -> None:
    """Interpolate poses (A, S, 3) between sightings (K, 3), which come frame by frame."""
    first, last = np.full(len(poses), -1), np.full(len(poses), -1)
    for sighting, track in enumerate(track_of):
        start, end = last[track], frame_of[sighting] * _STEPS_PER_FRAME
        if start == end:
            continue
        for column in range(3):
            poses[track, end, column] = seen[sighting, column]
        last[track] = end
        if start < 0:
            first[track] = end
            continue
        turn = poses[track, end, HEADING] - poses[track, start, HEADING]
        poses[track, end, HEADING] -= 2 * np.pi * np.rint(turn / (2 * np.pi))
        for column in range(3):
            slope = (poses[track, end, column] - poses[track, start, column]) / (end - start)
            for step in range(start + 1, end):
                poses[track, step, column] = poses[track, start, column] + slope * (step - start)
    for track in range(len(poses)):
        # Official quirk: what is seen only once stands there throughout.
        for step in range(poses.shape[1] if first[track] == last[track] else 0):
            for column in range(3):
                poses[track, step, column] = poses[track, first[track], column]


def _red_lights(logged_route: list[Block], frames: Sequence[Annotations]) -> StopAreas:
    ever_red = set().union(*(frame.red_lane_ids for frame in frames))
    lanes = [lane for block in logged_route for lane in block.lanes if lane.id in ever_red]
    red = np.array([[lane.id in frame.red_lane_ids for frame in frames] for lane in lanes], bool)
    steps = np.repeat(red.reshape(len(lanes), len(frames)), _STEPS_PER_FRAME, axis=1)
    return StopAreas(
        Polygons.from_shapely([lane.polygon for lane in lanes]), steps[:, : 1 - _STEPS_PER_FRAME]
    )
