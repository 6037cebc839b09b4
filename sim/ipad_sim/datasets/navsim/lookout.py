"""A logged moment's objects, lanes, signals and route, for planners that declare them."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from ipad_sim.core.arrays import Floats
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import HEADING, arc_lengths, rotate, to_local, to_world
from ipad_sim.core.surroundings import (
    LANE_REACH_M,
    REACH_M,
    ROUTE_SPACING_M,
    SeenLane,
    SeenObjects,
    SeenRoute,
    SeenSignals,
    Signal,
)
from ipad_sim.core.vehicle import PACIFICA
from ipad_sim.datasets.navsim.dataset import Dataset
from ipad_sim.datasets.navsim.logs import Moment
from ipad_sim.replay.lane_map import Block, Lane
from ipad_sim.replay.pdm_closed.route import lanes_ahead, repair_route, starting_lane


class LogLookout:
    """Tells what `Planner.sees` names, from one frame and the map. It reads no later frame."""

    def __init__(self, dataset: Dataset, moment: Moment) -> None:
        self._dataset, self._moment = dataset, moment
        self._pose = moment.log.frames().ego_states[moment.frame, : HEADING + 1]
        self._frame = moment.log.annotations(moment.frame)

    def read(self, sees: Sequence[str]) -> dict[str, Any]:
        """Keyword arguments for the moment's `Observation`."""
        return {name: getattr(self, name)() for name in sees}

    def objects(self) -> SeenObjects:
        logged = self._frame.objects
        poses = to_local(logged.poses, self._pose)
        digests = b"".join(hashlib.sha256(name.encode()).digest()[:8] for name in logged.ids)
        return SeenObjects(
            poses,
            logged.speeds_mps[:, None] * rotate(np.array([1.0, 0.0]), poses[:, HEADING]),
            logged.sizes_m.copy(),
            logged.kinds.copy(),
            np.abs(np.frombuffer(digests, "<i8")),
        )

    def lanes(self) -> tuple[SeenLane, ...]:
        near = self._dataset.lane_map(self._moment).blocks_near(self._pose[:HEADING], LANE_REACH_M)
        return tuple(
            SeenLane(
                id=lane.id,
                centre=to_local(lane.poses[:, :HEADING], self._pose),
                outline=to_local(shapely.get_coordinates(lane.polygon.exterior)[:-1], self._pose),
                speed_limit_mps=lane.speed_limit_mps or math.inf,
                successors=tuple(after.id for after in lane.successors),
                in_junction=block.is_connector,
                on_route=block in self._blocks,
            )
            for block in near
            for lane in block.lanes
        )

    def signals(self) -> SeenSignals:
        """The red lights alone, at the starts of the connectors that they close."""
        way, starts_m = self._way, self._lane_starts_m
        red = [
            number
            for number, lane in enumerate(way)
            if lane.id in self._frame.red_lane_ids and 0 < starts_m[number] < REACH_M
        ]
        poses = np.array([way[number].poses[0] for number in red]).reshape(-1, 3)
        return SeenSignals(
            to_local(poses, self._pose), starts_m[red], np.full(len(red), Signal.RED)
        )

    def route(self) -> SeenRoute:
        line, along_m = self._line
        left_m = np.clip(along_m[-1], ROUTE_SPACING_M, REACH_M)
        ahead_m = np.arange(0.0, left_m, ROUTE_SPACING_M)
        columns = *line[:, :HEADING].T, np.unwrap(line[:, HEADING])
        poses = np.column_stack([np.interp(ahead_m, along_m, column) for column in columns])
        limits_mps = np.array([lane.speed_limit_mps or math.inf for lane in self._way])
        lanes = np.searchsorted(self._lane_starts_m[1:], ahead_m, side="right")
        return SeenRoute(to_local(poses, self._pose), ahead_m, limits_mps[lanes])

    @cached_property
    def _blocks(self) -> list[Block]:
        lane_map = self._dataset.lane_map(self._moment)
        if not (logged := lane_map.route(self._frame.route_ids)):
            raise InputError("The scene has no route. Set has_route: true in the scene filter.")
        return repair_route(logged, lane_map, self._pose)

    @cached_property
    def _way(self) -> list[Lane]:
        """The lanes that PDM-Closed follows, which progress is measured along."""
        centre = to_world(np.array([PACIFICA.rear_axle_to_centre_m, 0.0, 0.0]), self._pose)
        size_m = np.array([PACIFICA.length_m, PACIFICA.width_m])
        return lanes_ahead(self._blocks, starting_lane(self._blocks, self._pose, centre, size_m))

    @cached_property
    def _line(self) -> tuple[Floats, Floats]:
        """Their world poses (N, 3), and how far ahead of the rear axle each is (N,)."""
        line = np.concatenate([lane.poses for lane in self._way])
        first = shapely.LineString(self._way[0].poses[:, :HEADING])
        return line, arc_lengths(line[:, :HEADING]) - first.project(shapely.Point(self._pose[:2]))

    @cached_property
    def _lane_starts_m(self) -> Floats:
        firsts = np.cumsum([0, *(len(lane.poses) for lane in self._way[:-1])])
        return np.take(self._line[1], firsts)
