"""Still scenes of a straight road, and their images through a planner's cameras.

The frame is that of an ego that stands level at the origin.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from ipad_eval.jobs.probe.projection import front_camera
from ipad_sim.core.arrays import Floats, Image
from ipad_sim.core.cameras import Camera, rotation_matrix
from ipad_sim.core.planning import Command, Observation, Planner, SparseRoute
from ipad_sim.sensors import meshes
from ipad_sim.sensors.actors import place_actors
from ipad_sim.sensors.look import Look
from ipad_sim.sensors.meshes import Scenery, Surface
from ipad_sim.sensors.renderer import Renderer, Viewpoint
from ipad_sim.world.actors import Body
from ipad_sim.world.state import ActorKind, Actors

X, Y, Z = range(3)
LANE_WIDTH_M = 3.5
SLOPE_START_M = 4.0
MIRROR = np.array([1.0, -1.0, 1.0])
"""Times a point or a pose, exchanges left and right."""

VEHICLES = {ActorKind.CAR: (4.6, 1.9, 1.5), ActorKind.VAN: (5.0, 2.0, 2.0)}
SOLIDS = {ActorKind.PROP: (1.2, 1.2, 1.2), ActorKind.BARRIER: (1.0, 1.8, 1.2)}
"""Usual length, width and height of each shape."""

_SIZE_RANGE = (0.85, 1.15)
_ROAD_ENDS_M = (-60.0, 120.0)
_SIDEWALK_M, _VERGE_M = 2.5, 40.0
_LINE_WIDTH_M, _DASH_M = 0.15, 3.0
_ROUTE_M = np.array([[-10.0, 0.0], [40.0, 0.0], [90.0, 0.0]])
_UNIT_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))


class Obstacle(NamedTuple):
    """A body with its centre (3,), facing along the road. Positive pitch is nose up."""

    body: Body
    centre_m: Floats
    pitch_rad: float = 0.0

    @property
    def corners_m(self) -> Floats:
        """(8, 3), of its box."""
        turn = rotation_matrix(0.0, self.pitch_rad)
        return np.asarray(self.centre_m + (_UNIT_CORNERS * self.body.size_m) @ turn.T)

    @property
    def underside_m(self) -> Floats:
        """(3,), the middle of its box's bottom."""
        up = rotation_matrix(0.0, self.pitch_rad)[:, Z]
        return np.asarray(self.centre_m - up * self.body.size_m[Z] / 2)


@dataclass(frozen=True, eq=False)
class Stage:
    """One scene.

    Attributes:
        lanes: The road's width. The ego is in its middle.
        grades: Rise over run of the road's left and right halves, beyond `SLOPE_START_M`.
        pitch_rad: Of the ego's body, and so of its cameras; positive nose up.
        floating: Whether the obstacles are off the ground. They then cast no shadow, whose place
            in the image would tell their distance.
        speed_mps: The ego's, if not the studio's usual one.
    """

    look: Look
    lanes: int
    obstacles: tuple[Obstacle, ...]
    grades: tuple[float, float] = (0.0, 0.0)
    pitch_rad: float = 0.0
    floating: bool = False
    speed_mps: float | None = None

    @property
    def centres_m(self) -> Floats:
        """(A, 3), of the obstacles."""
        return np.array([obstacle.centre_m for obstacle in self.obstacles]).reshape(-1, 3)

    def mirrored(self) -> "Stage":
        return replace(
            self,
            look=replace(self.look, towards_sun=self.look.towards_sun * MIRROR),
            obstacles=tuple(o._replace(centre_m=o.centre_m * MIRROR) for o in self.obstacles),
            grades=self.grades[::-1],
        )

    def emptied(self) -> "Stage":
        return replace(self, obstacles=())

    def pitched(self, camera: Camera) -> Camera:
        """The camera's true calibration in this scene."""
        if not self.pitch_rad:
            return camera
        level_from_body = Viewpoint(pitch_rad=self.pitch_rad).world_from_body
        return replace(camera, ego_from_camera=level_from_body @ camera.ego_from_camera)

    def actors(self) -> Actors:
        """The obstacles for the renderer, with ids from 1."""
        count, bodies = len(self.obstacles), [obstacle.body for obstacle in self.obstacles]
        undersides_m = np.array([o.underside_m for o in self.obstacles]).reshape(count, 3)
        return Actors(
            ids=np.arange(1, count + 1),
            kinds=np.array([body.kind for body in bodies], int),
            poses=undersides_m * [1.0, 1.0, 0.0],
            elevations_m=undersides_m[:, Z],
            pitches_rad=np.array([obstacle.pitch_rad for obstacle in self.obstacles]),
            sizes_m=np.array([body.size_m for body in bodies]).reshape(count, 3),
            speeds_mps=np.zeros(count),
            colours=np.array([body.colour for body in bodies], int).reshape(count, 3),
        )

    def road(self) -> Scenery:
        halves = [_half_road(self.lanes, *half) for half in zip((1, -1), self.grades, strict=True)]
        return _joined(halves)


class Shot(NamedTuple):
    """A scene, and what a planner is given of it."""

    stage: Stage
    observation: Observation

    def with_true_calibration(self) -> "Shot":
        """The same images, with a calibration that knows the body's pitch."""

        def corrected(seen: Observation) -> Observation:
            cameras = {name: self.stage.pitched(camera) for name, camera in seen.cameras.items()}
            return replace(seen, cameras=cameras, history=tuple(map(corrected, seen.history)))

        return Shot(self.stage, corrected(self.observation))


class Rig(NamedTuple):
    """What a studio needs of a planner."""

    cameras: Sequence[Camera]
    history_s: Sequence[float]


class Studio:
    """Films scenes for one planner, as it rolls up to the origin at a steady speed."""

    def __init__(self, planner: Planner | Rig, speed_mps: float) -> None:
        self.front = front_camera(planner.cameras)
        self.pixels = sum(camera.width * camera.height for camera in planner.cameras)
        self._cameras = {camera.name: camera for camera in planner.cameras}
        self._history_s, self._speed_mps = planner.history_s, speed_mps
        self._renderer = Renderer(planner.cameras, Look.of())

    def shoot(self, stage: Stage) -> Shot:
        """Images are taken with the body's pitch. The calibration is as mounted, as in driving."""
        self._renderer.look = stage.look
        scenery, actors = stage.road(), stage.actors()
        placed = place_actors(actors, np.zeros(3), lit=False)
        scenery = _joined([scenery, Scenery(placed.mesh) if stage.floating else placed])

        speed_mps = stage.speed_mps or self._speed_mps

        def observe(age_s: float) -> Observation:
            pose = np.array([-age_s * speed_mps, 0.0, 0.0])
            return Observation(
                velocity_mps=np.array([speed_mps, 0.0]),
                acceleration_mps2=np.zeros(2),
                command=Command.FOLLOW_LANE,
                target_point_m=_ROUTE_M[1] - pose[:Z],
                images=self._renderer.render(scenery, None, Viewpoint(pose, 0.0, stage.pitch_rad)),
                cameras=self._cameras,
                time_s=max(self._history_s, default=0.0) - age_s,
                pose=pose,
                sparse_route=SparseRoute(_ROUTE_M - pose[:Z], (Command.FOLLOW_LANE,) * 3),
            )

        return Shot(stage, replace(observe(0.0), history=tuple(map(observe, self._history_s))))

    def front_image(self, stage: Stage) -> Image:
        return self.shoot(stage).observation.images[self.front.name]


def random_look(rng: np.random.Generator) -> Look:
    """Some dry daylight."""
    return Look.of(
        seed=int(rng.integers(2**32)),
        sun_altitude_rad=math.radians(rng.uniform(15, 80)),
        sun_azimuth_rad=rng.uniform(-math.pi, math.pi),
        cloud=rng.random(),
    )


def random_body(
    rng: np.random.Generator, shapes: dict[ActorKind, tuple[float, float, float]]
) -> Body:
    """One of the shapes, in any colour and at about its usual size."""
    kind = list(shapes)[rng.integers(len(shapes))]
    length, width, height = (rng.uniform(*_SIZE_RANGE) * np.array(shapes[kind])).tolist()
    red, green, blue = rng.integers(15, 235, 3).tolist()
    return Body(kind, (length, width, height), (red, green, blue))


def elevation_m(ahead_m: Floats | float, grade: float) -> Floats:
    """Of a half of the road with this grade."""
    return np.asarray(grade * np.maximum(np.subtract(ahead_m, SLOPE_START_M), 0.0))


@lru_cache(maxsize=8)
def _half_road(lanes: int, side: int, grade: float) -> Scenery:
    """From the middle of the road outward. `side` is 1 for the left and -1 for the right."""

    def band(ahead_m: Floats, inner_m: float, outer_m: float) -> Floats:
        edges = [
            np.column_stack([ahead_m, np.full(len(ahead_m), left_m), elevation_m(ahead_m, grade)])
            for left_m in sorted((side * inner_m, side * outer_m), reverse=True)
        ]
        return meshes.ribbon(*edges)

    back_m, front_m = _ROAD_ENDS_M
    bends_m = np.array([back_m, SLOPE_START_M, front_m])
    kerb_m = lanes * LANE_WIDTH_M / 2
    strips = (
        (Surface.ROAD, 0.0, kerb_m),
        (Surface.SIDEWALK, kerb_m, kerb_m + _SIDEWALK_M),
        (Surface.TERRAIN, kerb_m + _SIDEWALK_M, kerb_m + _VERGE_M),
    )
    ground = [
        meshes.ground(meshes.quad_triangles(band(bends_m, *at)), kind) for kind, *at in strips
    ]

    # One dash ends where the slope starts, so that none bridges the bend.
    dashes_m = SLOPE_START_M + _DASH_M * np.arange(back_m // _DASH_M + 1, front_m // _DASH_M - 1)
    lines = [band(bends_m, kerb_m - 2 * _LINE_WIDTH_M, kerb_m - _LINE_WIDTH_M)]
    for middle_m in kerb_m - LANE_WIDTH_M * np.arange(1, lanes // 2 + 1):
        edges_m = max(middle_m - _LINE_WIDTH_M / 2, 0.0), middle_m + _LINE_WIDTH_M / 2
        lines.append(band(dashes_m, *edges_m)[::2])
    paint = meshes.Paint(np.concatenate(lines), np.array(meshes.WHITE_PAINT), np.ones(()))
    return Scenery(meshes.join(ground), paint)


def _joined(parts: Sequence[Scenery]) -> Scenery:
    return Scenery(meshes.join([p.mesh for p in parts]), meshes.join([p.paint for p in parts]))
