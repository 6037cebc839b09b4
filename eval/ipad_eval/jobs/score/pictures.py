"""Why a plan failed, seen from above."""

import textwrap
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ipad_eval.jobs.score.proposals import Offer
from ipad_sim.core.arrays import Floats, Image
from ipad_sim.core.geometry import HEADING, box_corners, to_world
from ipad_sim.core.scene import Area, Polygons, Scene
from ipad_sim.replay.explain import Failure
from ipad_sim.replay.results import Replay
from ipad_sim.replay.rules import LANE_KEEPING
from ipad_sim.sensors.canvas import CHOSEN_PLAN, EGO, INK, WHITE, WOULD_HIT, Canvas, Colour, write
from ipad_sim.sensors.frames import encode_png

HUMAN, BETTER = (255, 225, 60), (70, 235, 100)
PASSING, FAILING = (150, 205, 160), (200, 130, 215)

_WIDTH_PX, _HEIGHT_PX = 600, 540
_MARGIN_M = 18.0
_SCALE_BAR_M = 5
_FOOTPRINT_STRIDE = 5
_TEXT_SCALE, _LINE_PX, _TEXT_COLUMNS = 0.55, 24, 64
_KEY_COLUMNS, _SWATCH_PX = 3, 20
_ROAD, _ROUTE, _LANE_EDGE = (78, 80, 88), (104, 110, 126), (140, 142, 150)
_AGENT, _STATIC = (215, 215, 222), (235, 150, 70)


@dataclass(frozen=True)
class Paths:
    """Lines (N, K, 2 or more) in the map's frame that are drawn alike, and their name in a key."""

    name: str
    lines: Floats
    colour: Colour
    width_px: int


@dataclass(frozen=True)
class Subject:
    """What a scene's pictures are of.

    Attributes:
        scene: With its tracks as the plan met them.
        replay: Its first candidate is the plan, whose poses (T, 3) in the ego frame are `plan`.
        failure: The one to show, and `words` says what it is; None if no rule was broken.
    """

    scene: Scene
    replay: Replay
    plan: Floats
    offer: Offer | None
    failure: Failure | None
    words: str

    @property
    def step(self) -> int:
        """The moment of the failure, or else the plan's end."""
        step = self.failure.step if self.failure else None
        return self.replay.rules.steps if step is None else step

    @property
    def ego_pose(self) -> Floats:
        return self.scene.ego_state[: HEADING + 1]

    @cached_property
    def paths(self) -> list[Paths]:
        """From the bottom to the top. Those that often coincide differ in width."""
        paths, offer, human = [], self.offer, self.scene.expert_poses
        if offer is not None:
            paths += [
                Paths("proposals that fail", self._placed(offer.poses[~offer.passes]), FAILING, 1),
                Paths("proposals that pass", self._placed(offer.poses[offer.passes]), PASSING, 1),
            ]
        if offer is not None and offer.better_poses is not None:
            paths.append(Paths("best proposal", self._placed(offer.better_poses[None]), BETTER, 6))
        if human is not None:
            paths.append(Paths("human's path", self._placed(human[None]), HUMAN, 4))
        paths.append(Paths("chosen plan", self._placed(self.plan[None]), CHOSEN_PLAN, 2))
        return [each for each in paths if len(each.lines)]

    def _placed(self, poses: Floats) -> Floats:
        """Poses (N, T, 3) in the ego frame, as lines from the ego in the map's frame."""
        return to_world(np.pad(poses, [(0, 0), (1, 0), (0, 0)]), self.ego_pose)


def draw_from_above(subject: Subject) -> bytes:
    """A PNG of the scene at the moment of the failure, with the words above and a key below."""
    scene, step, failure = subject.scene, subject.step, subject.failure
    to_centre = np.array([scene.vehicle.rear_axle_to_centre_m, 0.0, 0.0])
    centres = to_world(to_centre, subject.replay.states[0, :, : HEADING + 1])
    size_m = np.array([scene.vehicle.length_m, scene.vehicle.width_m])
    canvas, pixels_per_m = _framed(subject, centres)

    key = {each.name: each.colour for each in reversed(subject.paths)}
    key |= {"ego, every 0.5 s": EGO, "lanes of the route": _ROUTE}
    _draw_ground(canvas, scene)
    if (lights := scene.red_lights) is not None:
        red = np.intersect1d(_in_view(canvas, lights.polygons), lights.active[:, step].nonzero())
        _outline(canvas, lights.polygons, list(red), WOULD_HIT)
        key |= {"lane on red (outline)": WOULD_HIT} if len(red) else {}
    if failure is not None and failure.rule == LANE_KEEPING and scene.centerline is not None:
        canvas.line(scene.centerline, WHITE)
        key["lane's centre"] = WHITE
    for track, pose in enumerate(scene.tracks.poses[:, step]):
        if np.isfinite(pose).all():
            colour = _AGENT if scene.tracks.is_agent[track] else _STATIC
            canvas.box(pose, scene.tracks.sizes_m[track], colour)
    key |= {"other traffic": _AGENT, "static objects": _STATIC}
    for corners in box_corners(centres[::_FOOTPRINT_STRIDE], size_m):
        canvas.line(corners, EGO, closed=True)
    canvas.box(centres[step], size_m, EGO)
    for paths in subject.paths:
        for line in paths.lines:
            canvas.line(line, paths.colour, width_px=paths.width_px)
    if failure is not None and failure.corner is not None:
        _mark(canvas, box_corners(centres[step], size_m)[failure.corner])
        key["corner off the road"] = WOULD_HIT
    elif failure is not None and failure.track is not None:
        # The object of a near collision may appear only within the look-ahead.
        poses = scene.tracks.poses[failure.track, step:]
        pose = poses[np.isfinite(poses).all(axis=1).argmax()]
        canvas.box(pose, scene.tracks.sizes_m[failure.track], WOULD_HIT)
        _mark(canvas, pose[:HEADING])
        key["the other party"] = WOULD_HIT

    write(canvas.image, f"From above, at {step * scene.step_s:.1f} s", (0, 0), scale=_TEXT_SCALE)
    _draw_scale_bar(canvas.image, pixels_per_m)
    return encode_png(np.vstack([_heading(subject.words), canvas.image, _key(key)]))


def _framed(subject: Subject, centres: Floats) -> tuple[Canvas, float]:
    """A canvas that holds the ego's drive and the human's, and its pixels per metre."""
    points = centres[:, :HEADING]
    if (human := subject.scene.expert_poses) is not None:
        points = np.vstack([points, to_world(human[:, :HEADING], subject.ego_pose)])
    low, high = points.min(axis=0), points.max(axis=0)
    pixels_per_m = _HEIGHT_PX / float(np.linalg.norm(high - low) + _MARGIN_M)
    middle = np.append((low + high) / 2, subject.ego_pose[HEADING])
    canvas = Canvas(middle, width=_WIDTH_PX, height=_HEIGHT_PX, pixels_per_m=pixels_per_m)
    return canvas, pixels_per_m


def _mark(canvas: Canvas, point: Floats) -> None:
    """On top of all else: a cone is a few pixels wide, and lies under the ego."""
    canvas.dot(point, WHITE, radius_px=7)
    canvas.dot(point, WOULD_HIT, radius_px=5)


def _draw_ground(canvas: Canvas, scene: Scene) -> None:
    """Only what counts as road is grey, and the route's lanes are lighter."""
    polygons, areas = scene.road_map.polygons, scene.road_map.areas
    in_view = _in_view(canvas, polygons)

    def of_kind(area: Area) -> list[int]:
        return [index for index in in_view if areas[index] & int(area)]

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


def _in_view(canvas: Canvas, polygons: Polygons) -> list[int]:
    corners_px = canvas.pixels(polygons.bounds[:, [[0, 1], [0, 3], [2, 3], [2, 1]]])
    overlaps = (corners_px.max(axis=1) > 0) & (corners_px.min(axis=1) < [_WIDTH_PX, _HEIGHT_PX])
    return list(np.flatnonzero(overlaps.all(axis=1)))


def _outline(canvas: Canvas, polygons: Polygons, indices: Sequence[int], colour: Colour) -> None:
    for index in indices:
        for ring in polygons.rings(index):
            canvas.line(ring, colour)


def _draw_scale_bar(image: Image, pixels_per_m: float) -> None:
    image[-10:-7, 8 : 8 + round(_SCALE_BAR_M * pixels_per_m)] = WHITE
    write(image, f"{_SCALE_BAR_M} m", (8, _HEIGHT_PX - 34))


def _heading(words: str) -> Image:
    """OpenCV 4's font is ASCII alone, so raised digits are lowered."""
    lines = textwrap.wrap(unicodedata.normalize("NFKC", words), _TEXT_COLUMNS)
    bar = _bar(len(lines))
    for row, line in enumerate(lines):
        write(bar, line, (2, 4 + row * _LINE_PX), scale=_TEXT_SCALE)
    return bar


def _key(colours: dict[str, Colour]) -> Image:
    bar = _bar(-(-len(colours) // _KEY_COLUMNS))
    for place, (name, colour) in enumerate(colours.items()):
        row, column = divmod(place, _KEY_COLUMNS)
        left, top = 6 + column * _WIDTH_PX // _KEY_COLUMNS, 4 + row * _LINE_PX
        bar[top + 6 : top + 14, left : left + _SWATCH_PX] = colour
        write(bar, name, (left + _SWATCH_PX + 2, top), scale=0.5)
    return bar


def _bar(lines: int) -> Image:
    return np.full((lines * _LINE_PX + 6, _WIDTH_PX, 3), INK, np.uint8)
