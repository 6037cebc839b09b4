"""The embedded world from above, for people. Planners never see it."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ipad_sim.core.arrays import Floats, Image, Ints
from ipad_sim.core.cameras import Camera
from ipad_sim.core.geometry import HEADING, box_corners, to_world
from ipad_sim.core.planning import Plan
from ipad_sim.core.vehicle import LINCOLN_MKZ
from ipad_sim.maps.route import RoutePlan
from ipad_sim.maps.town import Town
from ipad_sim.sensors.canvas import EGO, Canvas
from ipad_sim.sensors.look import Look
from ipad_sim.sensors.meshes import Scenery, Surface
from ipad_sim.sensors.renderer import Renderer, Viewpoint
from ipad_sim.sensors.signals import LAMP_COLOURS
from ipad_sim.sensors.tiles import surroundings
from ipad_sim.world.state import ActorKind, WorldState

_SPAN_M = 72.0  # From the bottom of the picture to its top.
_AHEAD_M = 18.0  # From the ego to the middle of the picture.
_ALTITUDE_M = 2000.0  # The town is drawn by a camera so high that perspective does not show.
_ROUTE = (140, 235, 140)
_TERRAIN = (48, 66, 50)
_VEHICLE, _PERSON, _OBSTACLE = (225, 225, 230), (255, 80, 220), (255, 130, 20)
_COLOURS = {
    ActorKind.CAR: _VEHICLE,
    ActorKind.VAN: _VEHICLE,
    ActorKind.TRUCK: _VEHICLE,
    ActorKind.EMERGENCY_VEHICLE: (255, 240, 120),
    ActorKind.BICYCLE: _PERSON,
    ActorKind.WALKER: _PERSON,
}
_SMALLEST_M = 1.0  # Smaller actors are drawn at this size.


class BirdsEye:
    """Draws a town, a route and the states of a drive, with the ego pointing up the page."""

    def __init__(
        self, town: Town, route: RoutePlan | None = None, *, width: int = 384, height: int = 448
    ) -> None:
        self._town, self._route = town, route
        self._size = {"width": width, "height": height}
        self._pixels_per_m = height / _SPAN_M
        camera = Camera.mounted(
            "above",
            width=width,
            height=height,
            fov_rad=2 * math.atan(width / 2 / self._pixels_per_m / _ALTITUDE_M),
            position_m=(0, 0, _ALTITUDE_M),
            pitch_rad=-math.pi / 2,
        )
        look = Look.of()
        ground = look.ground * 0.7
        ground[Surface.TERRAIN] = _TERRAIN
        look = replace(
            look, ground=ground, sunlight=np.zeros(3), ambient=np.ones(3), visibility_m=math.inf
        )
        self._renderer = Renderer([camera], look)

    def draw(
        self, state: WorldState, plan: Plan | None = None, planned_at: Floats | None = None
    ) -> Image:
        """A picture of one moment. `planned_at` is the ego pose of `plan`, if not the present."""
        ego = state.ego
        view = Viewpoint(to_world(np.array([_AHEAD_M, 0, 0]), ego.pose), ego.elevation_m)
        canvas = Canvas(
            view.pose, pixels_per_m=self._pixels_per_m, background=self._map(view), **self._size
        )
        if self._route is not None:
            canvas.line(self._route.poses, _ROUTE)

        lines = self._town.light_lines
        for line in _in_sight(lines.poses, lines.elevations_m, view):
            bar = box_corners(lines.poses[line], np.array([0.8, 0.9 * lines.widths_m[line]]))
            canvas.fill(bar, tuple(LAMP_COLOURS[state.lights[lines.owners[line]]].tolist()))

        actors = state.actors
        for row in _in_sight(actors.poses, actors.elevations_m, view):
            colour = _COLOURS.get(ActorKind(actors.kinds[row]), _OBSTACLE)
            canvas.box(actors.poses[row], np.maximum(actors.sizes_m[row], _SMALLEST_M), colour)
        centre = to_world(np.array([LINCOLN_MKZ.rear_axle_to_centre_m, 0, 0]), ego.pose)
        canvas.box(centre, np.array([LINCOLN_MKZ.length_m, LINCOLN_MKZ.width_m]), EGO)
        if plan is not None:
            canvas.plan(plan, ego.pose if planned_at is None else planned_at)
        return canvas.image

    def _map(self, view: Viewpoint) -> Image:
        around = surroundings(self._town, *view.position)
        mesh, paint = around.mesh, around.paint
        rows = _in_sight(mesh.triangles[:, 0], mesh.triangles[:, 0, 2], view)
        ground = mesh.take(rows[mesh.surfaces[rows] >= Surface.ROAD.value])
        return self._renderer.render(Scenery(ground, paint), None, view)["above"]


def _in_sight(points: Floats, elevations_m: Floats, view: Viewpoint) -> Ints:
    """The rows that are near, and not on an overpass: no higher than a steep road could climb."""
    distances_m = np.linalg.norm(points[:, :HEADING] - view.pose[:HEADING], axis=1)
    low_enough = elevations_m - view.elevation_m < 3.5 + 0.15 * distances_m
    return np.flatnonzero((distances_m < _SPAN_M) & low_enough)
