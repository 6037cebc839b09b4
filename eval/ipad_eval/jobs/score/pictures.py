"""Why a plan failed, seen from above."""

import textwrap
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ipad_sim.core.arrays import Floats
from ipad_sim.core.geometry import HEADING, box_corners, to_world
from ipad_sim.core.scene import Area, Polygons, Scene
from ipad_sim.replay.explain import Failure
from ipad_sim.replay.results import Replay
from ipad_sim.replay.rules import LANE_KEEPING
from ipad_sim.replay.scorer import tracks_seen
from ipad_sim.sensors.canvas import CHOSEN_PLAN, EGO, WHITE, WOULD_HIT, Canvas, Colour, write
from ipad_sim.sensors.frames import encode_png

_SIDE_PX = 640
_MARGIN_M = 22.0
_FOOTPRINT_STRIDE = 5
_LINE_PX = 19
_CAPTION_COLUMNS = 80
_ROAD, _ROUTE, _LANE_EDGE = (96, 98, 106), (128, 134, 150), (160, 162, 170)
_AGENT, _STATIC, _BETTER = (215, 215, 222), (225, 175, 90), (90, 235, 110)
_LEGEND = "cyan: plan | blue: simulated, every 0.5 s | green: better proposal | red: cause"


def draw_scene(
    scene: Scene,
    replay: Replay,
    plan: Floats,
    failures: Sequence[Failure],
    better_path: Floats | None,
) -> bytes:
    """A PNG of the replay's first candidate, whose poses are `plan`, at its first failure.

    Args:
        better_path: (S + 1, 11), the states of a proposal that scores higher, to draw too.
    """
    scene = replace(scene, tracks=tracks_seen(scene, replay, 0))
    ego_pose = scene.ego_state[: HEADING + 1]
    to_centre = np.array([scene.vehicle.rear_axle_to_centre_m, 0.0, 0.0])
    centres = to_world(to_centre, replay.states[0, :, : HEADING + 1])
    size_m = np.array([scene.vehicle.length_m, scene.vehicle.width_m])
    cause = next((failure for failure in failures if failure.step is not None), None)
    step = max(cause.step or 0, 0) if cause else 0

    low, high = centres[:, :HEADING].min(axis=0), centres[:, :HEADING].max(axis=0)
    canvas = Canvas(
        np.append((low + high) / 2, ego_pose[HEADING]),
        width=_SIDE_PX,
        height=_SIDE_PX,
        pixels_per_m=_SIDE_PX / float(np.linalg.norm(high - low) + _MARGIN_M),
    )
    _draw_ground(canvas, scene, step)
    if cause is not None and cause.rule == LANE_KEEPING and scene.centerline is not None:
        canvas.line(scene.centerline, WOULD_HIT)
    for track, pose in enumerate(scene.tracks.poses[:, step]):
        if np.isfinite(pose).all():
            colour = _AGENT if scene.tracks.is_agent[track] else _STATIC
            canvas.box(pose, scene.tracks.sizes_m[track], colour)
    for corners in box_corners(centres[::_FOOTPRINT_STRIDE], size_m):
        canvas.line(corners, EGO, closed=True)
    canvas.box(centres[step], size_m, EGO)
    if better_path is not None:
        canvas.line(better_path, _BETTER, width_px=6)
    canvas.line(np.vstack([ego_pose, to_world(plan, ego_pose)]), CHOSEN_PLAN, width_px=2)
    if cause is not None:
        _mark_cause(canvas, scene, cause, step, box_corners(centres[step], size_m))

    lines = [f"{scene.token} at {step * scene.step_s:.1f} s"]
    for failure in [cause] if cause else failures[:1]:
        lines += textwrap.wrap(failure.message, _CAPTION_COLUMNS)
    for row, line in enumerate(lines):
        write(canvas.image, line, (0, row * _LINE_PX))
    write(canvas.image, _LEGEND, (0, _SIDE_PX - _LINE_PX))
    return encode_png(canvas.image)


def _mark_cause(canvas: Canvas, scene: Scene, cause: Failure, step: int, corners: Floats) -> None:
    """On top of all else, and with a dot: a cone is a few pixels wide, and lies under the ego."""
    if cause.corner is not None:
        point = corners[cause.corner]
    elif cause.track is not None:
        # The object of a near collision may appear only within the look-ahead.
        poses = scene.tracks.poses[cause.track, step:]
        pose = poses[np.isfinite(poses).all(axis=1).argmax()]
        canvas.box(pose, scene.tracks.sizes_m[cause.track], WOULD_HIT)
        point = pose[:HEADING]
    else:
        return
    canvas.dot(point, WHITE, radius_px=6)
    canvas.dot(point, WOULD_HIT, radius_px=4)


def _draw_ground(canvas: Canvas, scene: Scene, step: int) -> None:
    """Only what counts as road is grey. The route's lanes are lighter, and red lights outlined."""
    polygons, areas = scene.road_map.polygons, scene.road_map.areas
    corners_px = canvas.pixels(polygons.bounds[:, [[0, 1], [0, 3], [2, 3], [2, 1]]])
    in_view = ((corners_px.max(axis=1) > 0) & (corners_px.min(axis=1) < _SIDE_PX)).all(axis=1)

    def of_kind(area: Area) -> list[int]:
        return list(np.flatnonzero(in_view & (areas & int(area) > 0)))

    for index in of_kind(Area.DRIVABLE):
        outline, *holes = polygons.rings(index)
        canvas.fill(outline, _ROAD, holes=holes)
    road = (canvas.image == _ROAD).all(axis=-1)
    ground = canvas.image.copy()
    for index in of_kind(Area.ROUTE):
        outline, *holes = polygons.rings(index)
        canvas.fill(outline, _ROUTE, holes=holes)
    _outline(canvas, polygons, of_kind(Area.LANE), _LANE_EDGE)
    canvas.image[~road] = ground[~road]
    if (lights := scene.red_lights) is not None:
        _outline(canvas, lights.polygons, list(np.flatnonzero(lights.active[:, step])), WOULD_HIT)


def _outline(canvas: Canvas, polygons: Polygons, indices: list[int], colour: Colour) -> None:
    for index in indices:
        for ring in polygons.rings(index):
            canvas.line(ring, colour)
