"""Turn the moments of a drive into an episode's arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from ipad_sim.core.arrays import Bools, Floats, Image, Ints
from ipad_sim.core.cameras import Camera
from ipad_sim.core.geometry import HEADING, X, box_corners, rotate
from ipad_sim.core.planning import Observation
from ipad_sim.core.scene import Area, Polygons
from ipad_sim.core.vehicle import LINCOLN_MKZ
from ipad_sim.datasets.episodes import FRAME_S, FUTURE_FRAMES, Hints, Recording, sight_shape
from ipad_sim.datasets.samples import SIGHT_LOG_STEP, SIGHT_NEAREST_M
from ipad_sim.drivers.course import Course, sample
from ipad_sim.episode.episode import Episode
from ipad_sim.maps import LaneKind, Town
from ipad_sim.sensors.renderer import Viewpoint
from ipad_sim.sensors.solids import Solids
from ipad_sim.sensors.tiles import scenery_around
from ipad_sim.world.state import Light, WorldState

_MAP_REACH_M = 35.0
_SEAM_M = 0.2
"""Lanes grow by this, since a point exactly between two would lie in neither."""
_LINE_SIZE_M = np.array([2.0, 5.0])


class Frame(NamedTuple):
    """The world at one frame, as the cameras are shown it.

    Attributes:
        signs_pending: (S,), which of the route's stop signs are not yet honoured.
        brakes: (A,), which actors would brake for the ego.
    """

    state: WorldState
    signs_pending: Bools
    brakes: Bools


class LabelledFrame(NamedTuple):
    """A frame that becomes a sample, with the expert's poses and path and the student's error."""

    frame: int
    observation: Observation
    expert_poses: Floats
    expert_path: Floats
    error_m: float


def record(
    episode: Episode, course: Course, frames: Sequence[Frame], moments: Sequence[LabelledFrame]
) -> Recording:
    """After the last frame, actors go on at constant velocity and signals stay as they are."""
    egos = [frames[moment.frame].state.ego for moment in moments]
    ego_poses = np.array([ego.pose for ego in egos])
    road, areas = _road(episode, ego_poses, egos[0].elevation_m)
    held = [*frames, *[frames[-1]] * FUTURE_FRAMES]
    signals = episode.route_signals
    # The nose of a car that stands rightly in a sign's zone is up to half its length further on.
    sign_lines_m = signals.stop_distances_m + LINCOLN_MKZ.length_m / 2
    return Recording(
        frames=np.array([moment.frame for moment in moments]),
        ego_poses=ego_poses,
        ego_elevations_m=np.array([ego.elevation_m for ego in egos]),
        ego_pitches_rad=np.array([ego.pitch_rad for ego in egos]),
        speeds_mps=np.array([ego.speed_mps for ego in egos]),
        accelerations_mps2=np.array([ego.acceleration_mps2 for ego in egos]),
        commands=np.array([moment.observation.command for moment in moments]),
        target_points_m=np.array([moment.observation.target_point_m for moment in moments]),
        expert_poses=np.array([moment.expert_poses for moment in moments]),
        errors_m=np.array([moment.error_m for moment in moments]),
        **_actors([frame.state for frame in frames]),
        road_vertices=road.vertices,
        road_starts=road.ring_starts,
        road_areas=areas,
        light_lines=_ground_past(course, signals.light_distances_m),
        lights_red=np.array([f.state.lights[signals.lights] == Light.RED for f in held]).T,
        sign_lines=_ground_past(course, sign_lines_m),
        signs_pending=np.array([frame.signs_pending for frame in held]).T,
    )


def record_hints(frames: Sequence[Frame], moments: Sequence[LabelledFrame]) -> Hints:
    """For the same samples and actors as `record`."""
    ids = _all_ids([frame.state for frame in frames])
    brakes = np.ones((len(ids), len(frames) + FUTURE_FRAMES), np.bool_)
    for number, frame in enumerate(frames):
        brakes[np.searchsorted(ids, frame.state.actors.ids), number] = frame.brakes
    routes = [route for moment in moments if (route := moment.observation.sparse_route)]
    return Hints(
        route_points_m=np.array([route.points_m for route in routes]),
        route_commands=np.array([route.commands for route in routes]),
        expert_paths=np.array([moment.expert_path for moment in moments]),
        actor_brakes=brakes,
    )


def record_sights(
    town: Town, frames: Sequence[Frame], cameras: Sequence[Camera], tilt_rad: float
) -> list[list[Image]]:
    """What each camera sees in each frame, as a `Sample` has it."""
    coarse = [camera.resized(*sight_shape(camera)[::-1]) for camera in cameras]
    return [_sights(town, frame.state, coarse, tilt_rad) for frame in frames]


def _sights(
    town: Town, state: WorldState, cameras: Sequence[Camera], tilt_rad: float
) -> list[Image]:
    ego = state.ego
    viewpoint = Viewpoint(ego.pose, ego.elevation_m, ego.pitch_rad + tilt_rad)
    scenery = scenery_around(town, viewpoint.position, state.lights)
    solids = Solids(scenery, state.actors, viewpoint.position)
    sights = []
    for camera in cameras:
        seen = solids.picture(camera, viewpoint.world_from_body)
        steps = np.log(seen.distances_m / SIGHT_NEAREST_M) / SIGHT_LOG_STEP
        sights.append(np.stack([steps.round().clip(0, 255), seen.labels], -1).astype(np.uint8))
    return sights


def _all_ids(states: Sequence[WorldState]) -> Ints:
    return np.unique(np.concatenate([state.actors.ids for state in states]))


def _actors(states: Sequence[WorldState]) -> dict[str, np.ndarray]:
    ids = _all_ids(states)
    shape = len(ids), len(states) + FUTURE_FRAMES
    poses, elevations_m, speeds_mps = np.full((*shape, 3), np.nan), np.zeros(shape), np.zeros(shape)
    sizes_m, kinds = np.zeros((len(ids), 3)), np.zeros(len(ids), np.int64)
    for frame, state in enumerate(states):
        actors, level = state.actors, state.on_ego_level
        rows = np.searchsorted(ids, actors.ids)
        poses[rows[level], frame] = actors.poses[level]
        elevations_m[rows, frame], speeds_mps[rows, frame] = actors.elevations_m, actors.speeds_mps
        sizes_m[rows], kinds[rows] = actors.sizes_m, actors.kinds
    last = len(states) - 1
    onward_m = speeds_mps[:, last, None] * FRAME_S * np.arange(FUTURE_FRAMES + 1)
    directions = rotate(np.array([1.0, 0.0]), poses[:, last, None, HEADING])
    poses[:, last:] = poses[:, last, None]
    poses[:, last:, :HEADING] += onward_m[..., None] * directions
    return {
        "actor_poses": poses,
        "actor_elevations_m": elevations_m,
        "actor_speeds_mps": speeds_mps,
        "actor_sizes_m": sizes_m,
        "actor_kinds": kinds,
    }


def _road(episode: Episode, ego_poses: Floats, elevation_m: float) -> tuple[Polygons, np.ndarray]:
    """The drivable lanes near the driven path, and their `Area` flags."""
    points = ego_poses[:, :HEADING]
    radius_m = np.hypot(*(points - points[0]).T).max() + _MAP_REACH_M
    kinds = LaneKind.DRIVING | LaneKind.PARKING | LaneKind.BIDIRECTIONAL
    x, y = points[0]
    found = episode.town.polygons_near(x, y, elevation_m, radius_m, kinds=kinds)
    lanes = np.array([lane for lane, _ in found])
    shapes = np.array([shapely.Polygon(outline) for _, outline in found])
    near = shapely.dwithin(shapely.multipoints(points[::8]), shapes, _MAP_REACH_M)
    grown = shapely.buffer(shapely.simplify(shapes[near], 0.05), _SEAM_M, join_style="mitre")
    outlines = shapely.get_exterior_ring(shapely.get_geometry(grown, 0))
    whole = ~shapely.is_missing(outlines) & ~shapely.is_empty(outlines)
    lanes = lanes[near][whole]
    areas = (
        int(Area.DRIVABLE | Area.LANE)
        + int(Area.ROUTE) * np.isin(lanes, episode.plan.lanes)
        + int(Area.INTERSECTION) * (episode.town.lanes.junction_ids[lanes] >= 0)
    )
    return Polygons.from_shapely(shapely.polygons(outlines[whole])), areas


def _ground_past(course: Course, plan_distances_m: Floats) -> Floats:
    """Corners (M, 4, 2) of a strip across the route, just past each of some distances (M,)."""
    middles_m = course.from_plan(plan_distances_m) + _LINE_SIZE_M[X] / 2
    return box_corners(sample(course.poses, middles_m, course.distances_m), _LINE_SIZE_M)
