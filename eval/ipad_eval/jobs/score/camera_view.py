"""A scene's paths, drawn on the ground in a camera's image of the present."""

from collections.abc import Sequence
from contextlib import suppress

import cv2
import numpy as np
from numpy.typing import NDArray

from ipad_eval.jobs.score.pictures import Subject
from ipad_sim.core.arrays import Floats
from ipad_sim.core.cameras import Camera, ImageSource
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import HEADING, box_corners, to_local
from ipad_sim.core.planning import Observation
from ipad_sim.datasets.navsim.logs import CAMERA_KEYS, Moment
from ipad_sim.datasets.navsim.observations import image_path, logged_camera, observe
from ipad_sim.io.jpeg import encode_jpeg
from ipad_sim.sensors.canvas import WOULD_HIT, write

_WIDTH_PX = 800
_QUALITY = 75
_GROUND_M = -0.3
"""The ego frame's origin is the rear axle, which is about this far above the road."""
_NEAREST_M = 0.5
_FARTHEST_PX = 2**14
_POINTS_PER_SEGMENT = 8


def draw_camera_view(subject: Subject, moment: Moment, seen: Observation | None) -> bytes | None:
    """A JPEG of what the planner saw, or else of a logged image. None if there is neither."""
    other = _other_party(subject)
    if seen is None or not seen.images:
        seen = _logged_view(moment, other)
    if seen is None:
        return None
    camera = _best_camera(list(seen.cameras.values()), other)
    height = max(1, round(_WIDTH_PX * camera.height / camera.width))
    small = cv2.resize(seen.images[camera.name], (_WIDTH_PX, height), interpolation=cv2.INTER_AREA)
    image = np.asarray(small, np.uint8)
    camera = camera.resized(_WIDTH_PX, height)
    for paths in subject.paths:
        lines = [_projected(camera, to_local(line, subject.ego_pose)) for line in paths.lines]
        cv2.polylines(image, lines, False, paths.colour, paths.width_px, cv2.LINE_AA)
    if other is not None:
        outline = _projected(camera, np.vstack([other, other[:1]]))
        cv2.polylines(image, [outline], False, WOULD_HIT, 2, cv2.LINE_AA)
    kind = "Rendered" if seen.image_source is ImageSource.RENDERED else "Logged"
    write(image, f"{kind} {camera.name.replace('_', ' ')} camera, at 0.0 s", (0, 0), scale=0.7)
    return encode_jpeg(image, _QUALITY)


def _other_party(subject: Subject) -> Floats | None:
    """The present corners (4, 2), in the ego frame, of what the ego will hit or nearly hit."""
    if subject.failure is None or (track := subject.failure.track) is None:
        return None
    pose = subject.scene.tracks.poses[track, 0]
    if not np.isfinite(pose).all():
        return None
    return box_corners(to_local(pose, subject.ego_pose), subject.scene.tracks.sizes_m[track])


def _logged_view(moment: Moment, other: Floats | None) -> Observation | None:
    """The plan did not need these images, so one that is absent or damaged fails no scene."""
    cameras = []
    for name in CAMERA_KEYS:
        with suppress(InputError, OSError):
            if image_path(moment, name).is_file():
                cameras.append(logged_camera(moment, name))
    with suppress(InputError, OSError):
        return observe(moment, [_best_camera(cameras, other).name]) if cameras else None
    return None


def _best_camera(cameras: Sequence[Camera], other: Floats | None) -> Camera:
    """The one that looks most nearly ahead, of those that see the other party if any does."""
    seeing = [camera for camera in cameras if other is not None and _sees(camera, other)]
    return max(seeing or cameras, key=lambda camera: camera.ego_from_camera[0, 2])


def _sees(camera: Camera, corners: Floats) -> bool:
    column, _, depth, _ = camera.image_from_ego @ [*corners.mean(axis=0), _GROUND_M, 1.0]
    return bool(depth > _NEAREST_M and 0 <= column / depth < camera.width)


def _projected(camera: Camera, line: Floats) -> NDArray[np.int32]:
    """The pixels (K, 2) of the part of a line (N, 2 or more) on the ground that is in front."""
    points = np.linspace(line[:-1, :HEADING], line[1:, :HEADING], _POINTS_PER_SEGMENT, axis=1)
    points = points.reshape(-1, HEADING)
    ground = np.column_stack([points, np.tile([_GROUND_M, 1.0], (len(points), 1))])
    scaled = ground @ camera.image_from_ego.T
    scaled = scaled[scaled[:, 2] > _NEAREST_M]
    pixels = (scaled[:, :2] / scaled[:, 2:3]).clip(-_FARTHEST_PX, _FARTHEST_PX)
    return np.asarray(pixels, np.int32)
