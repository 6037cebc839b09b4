"""Stand-in camera images for logs that have none, drawn from the boxes and the map."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from ipad_sim.core.arrays import Floats, Image
from ipad_sim.core.cameras import Camera
from ipad_sim.core.geometry import HEADING, X, Y, rotate, to_local
from ipad_sim.core.surroundings import ObjectKind
from ipad_sim.datasets.navsim.dataset import Dataset
from ipad_sim.datasets.navsim.logs import Moment
from ipad_sim.replay.lane_map import Lane, LaneMap
from ipad_sim.replay.pdm_closed.forecast import Objects
from ipad_sim.sensors import meshes
from ipad_sim.sensors.look import Look
from ipad_sim.sensors.renderer import Renderer
from ipad_sim.world.state import ActorKind, Actors

_REACH_M = 100.0
_LINE_WIDTH_M = 0.12
_OUTLINE_TOLERANCE_M = 0.03
_LANE_END_M = 0.5
_TRUCK_LENGTH_M = 6.5
_ACTOR_KINDS = {
    ObjectKind.VEHICLE: ActorKind.CAR,
    ObjectKind.PEDESTRIAN: ActorKind.WALKER,
    ObjectKind.BICYCLE: ActorKind.BICYCLE,
    ObjectKind.TRAFFIC_CONE: ActorKind.CONE,
    ObjectKind.BARRIER: ActorKind.BARRIER,
    ObjectKind.CZONE_SIGN: ActorKind.WARNING_SIGN,
    ObjectKind.GENERIC_OBJECT: ActorKind.PROP,
}


class LogRenderer:
    """Draws level ground, lane edges and objects at noon. Maps hold no traffic-light heads."""

    def __init__(self, dataset: Dataset, cameras: Sequence[Camera]) -> None:
        self.cameras = tuple(cameras)
        self._dataset = dataset
        self._renderer = Renderer(cameras, Look.of())

    def render(self, moment: Moment) -> dict[str, Image]:
        pose = moment.log.frames().ego_states[moment.frame, : HEADING + 1]
        return self._renderer.render(
            _scenery(self._dataset.lane_map(moment), pose),
            _actors(moment.log.annotations(moment.frame).objects, pose),
        )


def _scenery(lane_map: LaneMap, pose: Floats) -> meshes.Scenery:
    """The ground about the ego, in its frame."""

    def ground(polygons: list[shapely.Polygon], surface: meshes.Surface) -> meshes.Mesh:
        valid = shapely.buffer(_localised(polygons, pose), 0.0)
        return meshes.ground(meshes.polygon_triangles(valid), surface)

    point = pose[:HEADING]
    blocks = lane_map.blocks_near(point, _REACH_M)
    roads = [block.polygon for block in blocks] + lane_map.intersections_near(point, _REACH_M)
    car_parks = lane_map.car_parks_near(point, _REACH_M)
    mesh = meshes.join(
        [ground(car_parks, meshes.Surface.PARKING), ground(roads, meshes.Surface.ROAD)]
    )
    lanes = [lane for block in blocks if not block.is_connector for lane in block.lanes]
    return meshes.Scenery(mesh, _lane_edges(lanes, pose))


def _localised(shapes: Sequence[shapely.Geometry], pose: Floats) -> Any:
    """An array of the shapes in the frame of the pose, without needless vertices."""
    moved = shapely.transform(np.array(shapes, dtype=object), lambda xy: to_local(xy, pose))
    return shapely.simplify(moved, _OUTLINE_TOLERANCE_M)


def _lane_edges(lanes: list[Lane], pose: Floats) -> meshes.Paint:
    """Paint along each lane's outline, but not across its ends, where the baseline meets it."""
    outlines = shapely.get_exterior_ring(_localised([lane.polygon for lane in lanes], pose))
    baselines = _localised([lane.baseline for lane in lanes], pose)
    points, owners = shapely.get_coordinates(outlines, return_index=True)
    joined = owners[:-1] == owners[1:]
    edges = np.stack([points[:-1], points[1:]], axis=1)[joined]
    clearances_m = shapely.distance(shapely.linestrings(edges), baselines[owners[1:][joined]])
    starts, ends = edges[clearances_m > _LANE_END_M].swapaxes(0, 1)
    along = ends - starts
    left = rotate(np.array([0.0, _LINE_WIDTH_M / 2]), np.arctan2(along[:, Y], along[:, X]))
    quads = np.stack([starts + left, starts - left, ends - left, ends + left], axis=1)
    on_ground = np.pad(quads, [(0, 0), (0, 0), (0, 1)])
    return meshes.Paint(on_ground, np.asarray(meshes.WHITE_PAINT), np.ones(()))


def _actors(objects: Objects, pose: Floats) -> Actors:
    count = len(objects.ids)
    kinds = np.array([_ACTOR_KINDS[kind] for kind in objects.kinds], dtype=int)
    kinds[(kinds == ActorKind.CAR) & (objects.sizes_m[:, 0] > _TRUCK_LENGTH_M)] = ActorKind.TRUCK
    colours = [list(zlib.crc32(id_.encode()).to_bytes(4, "big")[:3]) for id_ in objects.ids]
    return Actors(
        ids=np.arange(1, count + 1),
        kinds=kinds,
        poses=to_local(objects.poses, pose),
        elevations_m=np.zeros(count),
        pitches_rad=np.zeros(count),
        sizes_m=objects.sizes_m,
        speeds_mps=objects.speeds_mps,
        colours=np.array(colours, dtype=int).reshape(count, 3),
    )
