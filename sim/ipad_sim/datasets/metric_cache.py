"""NAVSIM's official metric caches, v1.1 and v2.2, read without NAVSIM or nuplan-devkit."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from ipad_sim.core.arrays import Floats
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import HEADING, X, Y, to_world
from ipad_sim.core.scene import Area, Polygons, RoadMap, Scene, StopAreas, Tracks
from ipad_sim.core.surroundings import ObjectKind
from ipad_sim.core.vehicle import Vehicle
from ipad_sim.datasets.caches import file_signature
from ipad_sim.datasets.navsim.maps import map_path, read_map
from ipad_sim.datasets.navsim.pickled_types import ACTORS, TRACKED_OBJECT_TYPES
from ipad_sim.io.pickles import Record, read_pickle
from ipad_sim.replay.comfort import sample_past
from ipad_sim.replay.reactive.setup import with_traffic
from ipad_sim.replay.rules import EPDMS, MAX_STEPS, PDMS
from ipad_sim.replay.scorer import with_reference

MAX_BYTES = 256 << 20
MAX_BOXES = 1_000_000
"""Objects times steps."""

_PLANNER = "navsim.planning.simulation.planner.pdm_planner"
_RECORDS = TRACKED_OBJECT_TYPES | frozenset(
    {
        "navsim.common.dataclasses.Trajectory",
        "navsim.common.enums.SceneFrameType",
        "navsim.planning.metric_caching.metric_cache.MapParameters",
        "navsim.planning.metric_caching.metric_cache.MetricCache",
        "navsim.planning.metric_caching.train_metric_chache.MetricCache",
        f"{_PLANNER}.observation.pdm_observation.PDMObservation",
        f"{_PLANNER}.observation.pdm_occupancy_map.PDMDrivableMap",
        f"{_PLANNER}.observation.pdm_occupancy_map.PDMOccupancyMap",
        f"{_PLANNER}.utils.pdm_path.PDMPath",
        f"{ACTORS}.car_footprint.CarFootprint",
        f"{ACTORS}.dynamic_car_state.DynamicCarState",
        f"{ACTORS}.ego_state.EgoState",
        f"{ACTORS}.vehicle_parameters.VehicleParameters",
        "nuplan.common.maps.maps_datatypes.SemanticMapLayer",
        "nuplan.planning.simulation.trajectory.interpolated_trajectory.InterpolatedTrajectory",
        "nuplan.planning.simulation.trajectory.trajectory_sampling.TrajectorySampling",
        "pathlib.PosixPath",
        "pathlib.WindowsPath",
        "shapely.io.from_wkb",
    }
)
# By the values of nuPlan's SemanticMapLayer and TrackedObjectType.
_AREA_OF_LAYER = {
    0: Area.LANE,
    1: Area.DRIVABLE | Area.INTERSECTION,
    5: Area.DRIVABLE,
    11: Area.LANE,
    15: Area.DRIVABLE,
    17: Area.DRIVABLE,
}
_EGO_TYPE = 7
_ORIGINAL_SCENE = 0
_WKB_POLYGON = b"\x01\x03\x00"


class TrainingCacheError(InputError):
    """The file is whole, but belongs to the cache that iPad's own training builds."""


def load_metric_cache(
    path: str | os.PathLike[str], *, maps: str | os.PathLike[str] | None = None
) -> Scene:
    """Read an official `metric_cache.pkl`. None of the pickle's code is run.

    A v1.1 cache gives a scene for PDMS, and a v2.2 cache one for EPDMS.

    Args:
        maps: The folder of nuPlan's maps, which reactive traffic needs. v1.1 caches ignore it.

    Raises:
        InputError: If the file is missing, damaged, or too short for its metric.
    """
    path = Path(path)
    cache = read_pickle(
        path, "a NAVSIM metric cache", records=_RECORDS, xz=True, max_bytes=MAX_BYTES
    )
    if hasattr(cache, "pdm_progress"):
        raise TrainingCacheError(
            f"{path} is from iPad's training cache (train_metric_cache), not NAVSIM's own. "
            "Its maps are rounded and it lacks PDM-Closed's plan, so it cannot give PDMS. Prepare "
            "the scenes from the logs instead: with ipad_sim.load_split in Python, or with --split "
            "and no --metric-cache."
        )
    try:
        scene = _scene(cache, path)
        if maps is None or scene.prepared_for != EPDMS.name:
            return scene
        return _with_traffic(scene, cache, Path(maps).expanduser())
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (
        AttributeError,
        ArithmeticError,
        LookupError,
        TypeError,
        ValueError,
        shapely.errors.ShapelyError,
    ) as error:
        raise InputError(
            f"{path} is not laid out as a metric cache of NAVSIM v1.1 or v2.2 ({error}). "
            "Build it with one of those, or prepare the scene from its log."
        ) from error


def _scene(cache: Record, path: Path) -> Scene:
    version_2 = hasattr(cache, "past_human_trajectory")
    ego, observation = cache.ego_state, cache.observation
    width_m, front_m, rear_m, _, wheelbase_m = ego._car_footprint._vehicle_parameters.args[:5]
    vehicle = Vehicle(
        length_m=front_m + rear_m,
        width_m=width_m,
        wheelbase_m=wheelbase_m,
        rear_axle_to_centre_m=(front_m + rear_m) / 2 - rear_m,
    )
    parts: dict[str, Any] = {}
    if version_2:
        (past,) = cache.past_human_trajectory.args
        times_us = np.array([state._time_point.time_us for state in past])
        parts = {
            "past_states": sample_past(times_us, _ego_states(past, vehicle)),
            "red_lights": _red_lights(observation._occupancy_maps_tl),
        }
        if cache.scene_type.args[0] == _ORIGINAL_SCENE:  # A synthetic scene has no human.
            parts["expert_poses"] = cache.human_trajectory.poses
            parts["expert_dt_s"] = cache.human_trajectory.trajectory_sampling.interval_length
    scene = Scene(
        road_map=_road_map(cache.drivable_area_map, set(cache.route_lane_ids)),
        vehicle=vehicle,
        ego_state=_ego_states([ego], vehicle)[0],
        tracks=_tracks(observation),
        step_s=observation._sample_interval,
        centerline=np.array([(pose.x, pose.y) for pose in cache.centerline.args[0]]),
        token=path.parent.name,
        timestamp_us=int(ego._time_point.time_us),
        **parts,
    )
    reference = _ego_states(cache.trajectory.args[0], vehicle)[:, : HEADING + 1]
    return with_reference(scene, reference, EPDMS if version_2 else PDMS)


def _with_traffic(scene: Scene, cache: Record, maps_root: Path) -> Scene:
    map_file = map_path(maps_root, cache.map_parameters.map_name)
    objects = cache.observation._unique_objects
    kinds = np.array([item._tracked_object_type.args[0] for item in objects.values()])
    (frame,) = cache.current_tracked_objects
    present = {item._metadata.track_token for item in frame.tracked_objects.tracked_objects}
    return with_traffic(
        scene,
        read_map(map_file, file_signature(map_file)),
        is_vehicle=kinds == ObjectKind.VEHICLE,
        in_present_frame=np.array([token in present for token in objects], bool),
    )


def _ego_states(records: list[Record], vehicle: Vehicle) -> Floats:
    rows = []
    for record in records:
        centre, motion = record._car_footprint._center, record._dynamic_car_state
        velocity, acceleration = motion._rear_axle_velocity_2d, motion._rear_axle_acceleration_2d
        rows.append(
            [
                *(centre.x, centre.y, centre.heading),
                *(velocity._x, velocity._y, acceleration._x, acceleration._y),
                *(record._tire_steering_angle, motion._tire_steering_rate),
                *(motion._angular_velocity, motion._angular_acceleration),
            ]
        )
    states = np.array(rows, dtype=float)
    rear_axle = np.array([-vehicle.rear_axle_to_centre_m, 0.0])
    states[:, :HEADING] = to_world(rear_axle, states[:, : HEADING + 1])
    return states


def _geometries(records: list[Record]) -> Any:
    shapes = [record.args[0] for record in records]
    if not all(shape.startswith(_WKB_POLYGON) for shape in shapes):
        # Collections may nest, and GEOS follows them until its stack overflows.
        raise ValueError("a shape is not a polygon")
    return shapely.from_wkb(np.array(shapes, dtype=object))


def _road_map(drivable: Record, route: set[str]) -> RoadMap:
    tokens, layers, geometries = drivable.args[:3]
    areas = [_AREA_OF_LAYER.get(layer.args[0], 0) for layer in layers]
    flags = [
        area | Area.ROUTE if area == Area.LANE and token in route else area
        for token, area in zip(tokens, areas)
    ]
    return RoadMap(Polygons.from_shapely(_geometries(geometries)), np.array(flags))


def _check_size(count: int, steps: int) -> None:
    if steps > MAX_STEPS or count * steps > MAX_BOXES:
        raise InputError(f"It is over the limit of {MAX_STEPS:,} steps or {MAX_BOXES:,} boxes.")


def _tracks(observation: Record) -> Tracks:
    objects = observation._unique_objects
    frames = [frame.args for frame in observation._occupancy_maps]
    if observation._global_to_local_idcs != list(range(len(frames))):
        raise ValueError("its objects are not given at every step")
    _check_size(len(objects), len(frames))
    rows = {token: row for row, token in enumerate(objects)}
    tracks, steps, boxes = [], [], []
    for step, (tokens, shapes, *_) in enumerate(frames):
        for token, box in zip(tokens, shapes):
            if observation._red_light_token not in token:
                tracks.append(rows[token])
                steps.append(step)
                boxes.append(box)
    corners = shapely.get_coordinates(_geometries(boxes)).reshape(len(boxes), 5, 2)
    front_left, rear_left, rear_right = corners[:, 0], corners[:, 1], corners[:, 2]
    forward = front_left - rear_left
    poses = np.full((len(rows), len(frames), 3), np.nan)
    poses[tracks, steps, :HEADING] = (front_left + rear_right) / 2
    poses[tracks, steps, HEADING] = np.arctan2(forward[:, Y], forward[:, X])

    sizes = [(item._box._length, item._box._width) for item in objects.values()]
    types = np.array([item._tracked_object_type.args[0] for item in objects.values()], int)
    kinds = np.where(types == _EGO_TYPE, ObjectKind.VEHICLE, types)
    is_agent = kinds <= ObjectKind.BICYCLE
    speeds = [
        np.hypot(item._velocity._x, item._velocity._y) if agent else 0.0
        for item, agent in zip(objects.values(), is_agent)
    ]
    return Tracks(
        poses, np.reshape(sizes, (-1, 2)), is_agent, np.array(speeds), tuple(objects), kinds
    )


def _red_lights(frames: list[tuple[list[str], list[Record]]]) -> StopAreas:
    areas = {token: area for tokens, shapes in frames for token, area in zip(tokens, shapes)}
    _check_size(len(areas), len(frames))
    red = [set(tokens) for tokens, _ in frames]
    active = [[token in tokens for tokens in red] for token in areas]
    return StopAreas(
        Polygons.from_shapely(_geometries(list(areas.values()))),
        np.reshape(active, (len(areas), len(frames))),
    )
