"""One Bench2Drive clip's annotations, as arrays in our frames, prepared once.

Annotations are left-handed, in degrees, and place the ego at its centre. They are converted here.
"""

from __future__ import annotations

import gzip
import hashlib
import math
import re
import warnings
import zlib
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import shapely
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ipad_sim.control.navigation import Navigator
from ipad_sim.core.arrays import Bools, Floats, Ints
from ipad_sim.core.cameras import Camera
from ipad_sim.core.carla_frames import MIRROR, command_of, ego_from_camera, mirrored
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import HEADING, arc_lengths, to_world
from ipad_sim.core.scene import Polygons
from ipad_sim.core.vehicle import LINCOLN_MKZ
from ipad_sim.datasets.caches import cached_arrays, content_digest
from ipad_sim.io.files import cache_folder
from ipad_sim.maps import Town, find_town, load_town

PREPARATION_VERSION = 2
FRAME_PERIOD_S = 0.1
CAMERAS = ("front", "front_left", "front_right", "back", "back_left", "back_right")
MAX_ANNOTATION_BYTES = 32 << 20

_MAP_RADIUS_M = 80.0
_MAP_SPACING_M = 20.0
_SEAM_M = 0.05
_CLIP_NAME = re.compile(r"_(Town[0-9a-z]+)_Route", re.IGNORECASE)
_FRAME_NAME = re.compile(r"(\d{5})\.json\.gz")

_Number = Annotated[float, Field(gt=-1e7, lt=1e7)]
_Three = tuple[_Number, _Number, _Number]
_Four = tuple[_Number, _Number, _Number, _Number]
_Transform = tuple[_Four, _Four, _Four, _Four]
_Side = Annotated[int, Field(ge=1, le=4096)]


class _Box(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    kind: str = Field(alias="class")
    id: str
    type_id: str
    center: _Three
    extent: _Three
    rotation: _Three
    world2ego: _Transform | None = None
    world2vehicle: _Transform | None = None

    @property
    def is_agent(self) -> bool:
        return self.kind in ("vehicle", "walker")

    @property
    def is_obstacle(self) -> bool:
        """Debris lies flat. Lights and signs stand off the road or hang above it."""
        is_prop = self.type_id.startswith("static.prop") and "dirtdebris" not in self.type_id
        return self.is_agent or is_prop

    @property
    def pose(self) -> tuple[float, float, float]:
        # A parked vehicle's `rotation` is unreliable.
        forward = self.world2vehicle and self.world2vehicle[0]
        yaw = math.atan2(forward[1], forward[0]) if forward else math.radians(self.rotation[2])
        return self.center[0], -self.center[1], -yaw


class _Sensor(BaseModel):
    intrinsic: tuple[_Three, _Three, _Three] | None = None
    cam2ego: _Transform | None = None
    image_size_x: _Side = 1600
    image_size_y: _Side = 900


class _Annotation(BaseModel):
    speed: float | None = None
    acceleration: tuple[float, float, float]
    command_near: int = Field(ge=-1, le=6)
    next_command: int = Field(ge=-1, le=6)
    x_target: _Number
    y_target: _Number
    sensors: dict[str, _Sensor]
    bounding_boxes: list[_Box] = Field(min_length=1, max_length=2000)


class ClipArrays(NamedTuple):
    """F frames, A objects, and P stretches of lane near the ego's path. World frame.

    Attributes:
        ego_poses: (F, 3), of the rear axle.
        speeds_mps: (F,).
        accelerations_mps2: (F, 2), ego frame.
        commands: (F,) of `Command`.
        targets_m: (F, 2).
        ego_roads: (F,), the OpenDRIVE road nearest to the ego's centre.
        track_poses: (A, F, 3), NaN while an object is absent or on another level.
        track_sizes_m: (A, 2).
        track_is_agent: (A,).
        lane_vertices: The first of the arrays of a `Polygons`.
        lane_ring_starts: The second.
        lane_polygon_starts: The third.
        lane_roads: (P,).
    """

    ego_poses: Floats
    speeds_mps: Floats
    accelerations_mps2: Floats
    commands: Ints
    targets_m: Floats
    ego_roads: Ints
    track_poses: Floats
    track_sizes_m: Floats
    track_is_agent: Bools
    lane_vertices: Floats
    lane_ring_starts: Ints
    lane_polygon_starts: Ints
    lane_roads: Ints


@dataclass(frozen=True)
class Clip:
    """A folder such as `Accident_Town03_Route101_Weather23`.

    Attributes:
        frames: The numbers of the annotations that are there, rising.
        key: Changes with the content of the annotations and of the town.
    """

    folder: Path
    town: str
    towns_folder: Path | None
    frames: tuple[int, ...]
    key: str

    @classmethod
    def at(cls, folder: Path, towns_folder: Path | None) -> Clip:
        if not (named := _CLIP_NAME.search(folder.name)):
            raise InputError(
                f"The name of {folder} does not say its town. "
                "Clips are named like Accident_Town03_Route101_Weather23."
            )
        town_file = find_town(named[1], towns_folder)
        names = (_FRAME_NAME.fullmatch(path.name) for path in (folder / "anno").iterdir())
        frames = tuple(sorted(int(name[1]) for name in names if name))
        if not frames:
            raise InputError(f"{folder / 'anno'} holds no annotations such as 00000.json.gz.")
        town_hash = content_digest(town_file)
        digest = hashlib.sha256(f"{PREPARATION_VERSION} {town_hash} {frames}".encode())
        for frame in frames:
            path = _annotation_path(folder, frame)
            with path.open("rb") as file:  # A gzip file ends with its content's checksum and size.
                file.seek(max(path.stat().st_size - 8, 0))
                digest.update(file.read())
        return cls(folder, named[1], towns_folder, frames, digest.hexdigest())

    @property
    def cache_path(self) -> Path:
        return cache_folder("bench2drive-clips") / f"{self.key}.arrays"

    def image_path(self, frame: int, camera: str) -> Path:
        return self.folder / "camera" / f"rgb_{camera}" / f"{frame:05d}.jpg"

    def cameras(self) -> tuple[Camera, ...]:
        """The calibration in the first annotation."""
        path = _annotation_path(self.folder, self.frames[0])
        sensors, cameras = _read_annotation(path).sensors, []
        for name in CAMERAS:
            sensor = sensors.get(f"CAM_{name.upper()}")
            if sensor and sensor.cam2ego and sensor.intrinsic:
                pose = ego_from_camera(sensor.cam2ego)
                size = sensor.image_size_x, sensor.image_size_y
                cameras.append(Camera(name, *size, np.array(sensor.intrinsic), pose))
        return tuple(cameras)

    def arrays(self) -> ClipArrays:
        """From the cache, where they are put the first time."""
        return cached_arrays(self.cache_path, ClipArrays, lambda: _prepare(self))


def _annotation_path(folder: Path, frame: int) -> Path:
    return folder / "anno" / f"{frame:05d}.json.gz"


def _read_annotation(path: Path) -> _Annotation:
    try:
        with gzip.open(path) as file:
            content = file.read(MAX_ANNOTATION_BYTES + 1)
        if len(content) > MAX_ANNOTATION_BYTES:
            raise OSError(f"it is over the limit of {MAX_ANNOTATION_BYTES >> 20} MB")
        annotation = _Annotation.model_validate_json(content)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {error}. Fetch the clip again.") from None
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"])) or "its content"
        raise InputError(f"{path}: {place}: {problem['msg']}. Fetch the clip again.") from None
    if annotation.bounding_boxes[0].world2ego is None:
        raise InputError(f"{path}: the first bounding box is not the ego's. Fetch the clip again.")
    return annotation


def _prepare(clip: Clip) -> ClipArrays:
    frames = [_read_annotation(_annotation_path(clip.folder, frame)) for frame in clip.frames]
    # The top-level x, y and theta are noisy sensors' readings.
    ego_from_world = MIRROR @ np.array([f.bounding_boxes[0].world2ego for f in frames]) @ MIRROR
    rotations, shifts = ego_from_world[:, :3, :3], ego_from_world[:, :3, 3]
    positions = -np.einsum("fji,fj->fi", rotations, shifts)
    centres = np.column_stack([positions[:, :2], np.arctan2(*rotations[:, 0, 1::-1].T)])
    ego_poses = to_world(np.array([-LINCOLN_MKZ.rear_axle_to_centre_m, 0, 0]), centres)

    speeds = np.array([math.nan if f.speed is None else f.speed for f in frames])
    accelerations = mirrored([f.acceleration for f in frames])
    unknown = ~np.isfinite(speeds + accelerations.sum(1))
    if unknown.any():
        warnings.warn(
            f"{clip.folder.name}: {unknown.sum()} frames lack a speed or an acceleration. "
            "Their speed is taken from the ego's positions, and their acceleration as zero.",
            stacklevel=1,
        )
        times_s = np.array(clip.frames) * FRAME_PERIOD_S
        velocities = np.gradient(ego_poses[:, :HEADING], times_s, axis=0)
        speeds[unknown], accelerations[unknown] = np.hypot(*velocities[unknown].T), 0.0

    town = load_town(clip.town, clip.towns_folder)
    places = [town.locate(*position) for position in positions]
    if None in places:
        raise InputError(f"{clip.folder} strays far from the roads of {town.name}. Check --towns.")
    roads = town.lanes.road_ids[[place.lane for place in places if place]]
    ego = ego_poses, speeds, accelerations, *_guidance(frames, ego_poses), roads
    return ClipArrays._make((*ego, *_tracks(frames), *_lanes(town, positions)))


def _guidance(frames: list[_Annotation], ego_poses: Floats) -> tuple[Ints, Floats]:
    """Commands (F,) and world targets (F, 2), as the `Navigator` would give them when driving.

    The annotated targets, in turn, are the route's sparse plan. `command_near` follows the dense
    route, which no agent is given; it serves only for the start, which is never a target.
    """
    sparse = [key for key, _ in groupby((f.x_target, f.y_target, f.next_command) for f in frames)]
    navigator = Navigator(
        np.vstack([ego_poses[0, :HEADING], mirrored(sparse)]),
        [command_of(frames[0].command_near), *(command_of(option) for _, _, option in sparse)],
    )
    commands, targets = zip(*map(navigator.update, ego_poses))
    return np.array(commands), to_world(np.array(targets), ego_poses)


def _tracks(frames: list[_Annotation]) -> tuple[Floats, Floats, Bools]:
    poses: dict[str, Floats] = {}
    first_seen: dict[str, _Box] = {}
    for index, frame in enumerate(frames):
        ego, *others = frame.bounding_boxes
        for box in others:
            # Scenarios hide actors under the ground until they are needed.
            slope_allowance_m = 2.5 + 0.2 * math.dist(box.center[:2], ego.center[:2])
            if box.is_obstacle and abs(box.center[2] - ego.center[2]) < slope_allowance_m:
                if first_seen.setdefault(box.id, box) is box:
                    poses[box.id] = np.full((len(frames), 3), np.nan)
                poses[box.id][index] = box.pose
    return (
        np.array(list(poses.values())).reshape(-1, len(frames), 3),
        2 * np.array([box.extent[:2] for box in first_seen.values()]).reshape(-1, 2),
        np.array([box.is_agent for box in first_seen.values()], dtype=bool),
    )


def _lanes(town: Town, positions: Floats) -> tuple[Floats, Ints, Ints, Ints]:
    """The driving lanes around a path (F, 3), each road's merged so that they leave no seams."""
    _, spaced = np.unique(arc_lengths(positions) // _MAP_SPACING_M, return_index=True)
    by_road: dict[int, list[shapely.Polygon]] = {}
    for x, y, z in positions[spaced]:
        for lane, outline in town.polygons_near(x, y, z, _MAP_RADIUS_M):
            by_road.setdefault(town.lanes.road_ids[lane], []).append(shapely.Polygon(outline))
    surfaces = [
        shapely.union_all(shapely.buffer(parts, _SEAM_M, join_style="bevel")).simplify(0.01)
        for parts in by_road.values()
    ]
    packed = Polygons.from_shapely(surfaces)
    return packed.vertices, packed.ring_starts, packed.polygon_starts, np.array(list(by_road))
