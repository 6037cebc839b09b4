"""What the sensors on one carrier can see during one tick."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ipad_sim.core.arrays import Floats, Ints
from ipad_sim.core.geometry import to_local, to_world
from ipad_sim.core.vehicle import LINCOLN_MKZ
from ipad_sim.emulator.tags import Tag
from ipad_sim.maps.tables import LaneKind
from ipad_sim.maps.town import Town
from ipad_sim.sensors.actors import RANGE_M
from ipad_sim.sensors.meshes import Scenery
from ipad_sim.sensors.renderer import Viewpoint
from ipad_sim.sensors.solids import Label, Sight, Solids
from ipad_sim.sensors.tiles import scenery_around
from ipad_sim.world.state import ActorKind, Actors

_ON_BOARD_M = 1.5
"""A sensor this close to its parent's box does not see it. Our models are too crude for that."""
_FOLLOWS_M = 30.0
"""A sensor further than this to the side of its parent has scenery of its own."""
_BURIED_M = 0.5
_OVERPASS_M = 15.0
_SEARCH_M = 500.0
_GROUNDED_M = 1.0
"""Terrain is level with a parent that is this close to the nearest road's height."""
_VEHICLES = (ActorKind.CAR, ActorKind.VAN, ActorKind.TRUCK, ActorKind.EMERGENCY_VEHICLE)
_TAG_OF = {
    **dict.fromkeys((Label.EMERGENCY_VEHICLE, Label.CAR_DOOR), Tag.CAR),
    **dict.fromkeys((Label.CONE, Label.BARRIER, Label.WARNING_SIGN, Label.PROP), Tag.DYNAMIC),
    Label.VAN: Tag.TRUCK,
    Label.WALKER: Tag.PEDESTRIAN,
}
_TAGS = np.zeros(max(Label) + 1, np.uint32)
_TAGS[list(Label)] = [_TAG_OF.get(label) or Tag[label.name] for label in Label]


@dataclass(frozen=True, eq=False)
class Moment:
    """The world at one tick.

    Attributes:
        identities: By a body's id, the actor id and the tag by which clients know it, where those
            do not follow from its id and kind. A door's are its car's.
    """

    town: Town
    actors: Actors
    lights: Ints
    identities: Mapping[int, tuple[int, int]]

    def carrier(self, parent_id: int, position_m: Floats) -> tuple[int, bool] | None:
        """The row of the body that a sensor at this point (3,) follows, and if it is on board."""
        for row in np.flatnonzero(self.actors.ids == parent_id).tolist():
            length_m, width_m, height_m = self.actors.sizes_m[row]
            x, y = np.abs(to_local(position_m[:2], self.actors.poses[row]))
            z = abs(position_m[2] - self.actors.elevations_m[row] - height_m / 2)
            if math.hypot(x, y) < _FOLLOWS_M:
                outside_m = max(x - length_m / 2, y - width_m / 2, z - height_m / 2)
                return row, bool(outside_m < _ON_BOARD_M)
        return None


class View:
    """From a `Moment.carrier`, or else from the ground under a point (3,).

    `reach_m` is the range of the sensor that reaches furthest.
    """

    def __init__(
        self, moment: Moment, carrier: tuple[int, bool] | None, position_m: Floats, reach_m: float
    ) -> None:
        self._moment, self._reach_m, bodies = moment, reach_m + _FOLLOWS_M, moment.actors
        shown = np.ones(len(bodies.ids), bool)
        x, y, z = position_m
        if carrier:
            row, on_board = carrier
            shown[row] = not on_board
            (x, y, _), z = bodies.poses[row], bodies.elevations_m[row]
        ground_m = self._road_height_m(x, y, z, otherwise=z if carrier else min(z, 0.0))
        if carrier and abs(z - ground_m) < _GROUNDED_M:
            back_m, pitch_rad = LINCOLN_MKZ.rear_axle_to_centre_m, bodies.pitches_rad[row]
            pose = to_world(np.array([-back_m, 0, 0]), bodies.poses[row])
            is_vehicle = bodies.kinds[row] in _VEHICLES
            self.viewpoint = Viewpoint(
                pose, z - back_m * math.sin(pitch_rad), pitch_rad, is_vehicle
            )
        else:
            self.viewpoint = Viewpoint(np.array([x, y, 0.0]), ground_m, has_headlights=False)

        # Scenarios park actors underground, and terrain hides nothing.
        x, y, ground_m = self.viewpoint.position
        tops_m = bodies.elevations_m + bodies.sizes_m[:, 2] + _BURIED_M
        away_m = np.hypot(bodies.poses[:, 0] - x, bodies.poses[:, 1] - y)
        shown &= away_m < max(self._reach_m, RANGE_M) + _FOLLOWS_M
        for row in np.flatnonzero(shown & (tops_m < ground_m)).tolist():
            place = bodies.poses[row, 0], bodies.poses[row, 1], tops_m[row]
            shown[row] = tops_m[row] >= self._road_height_m(*place, otherwise=ground_m)
        self.actors = Actors(**{name: values[shown] for name, values in vars(bodies).items()})

    @cached_property
    def scenery(self) -> Scenery:
        return scenery_around(self._moment.town, self.viewpoint.position, self._moment.lights)

    @cached_property
    def solids(self) -> Solids:
        """Its ids count the rows of `actors` from 1."""
        numbered = replace(self.actors, ids=np.arange(1, len(self.actors.ids) + 1))
        return Solids(self.scenery, numbered, self.viewpoint.position, reach_m=self._reach_m)

    def identify(self, sight: Sight) -> tuple[Ints, Ints]:
        """The actor id, or 0, and the tag of everything in a sight of `solids`."""
        own = zip(self.actors.ids.tolist(), _TAGS[self.actors.kinds].tolist())
        known = [self._moment.identities.get(pair[0], pair) for pair in own]
        ids, tags = np.array([(0, Tag.NONE), *known], np.uint32).T
        found = _TAGS.take(sight.labels)
        of_bodies = np.flatnonzero(sight.labels < Label.RIDER)
        found.flat[of_bodies] = tags.take(sight.ids.flat[of_bodies])
        return ids.take(sight.ids), found

    def _road_height_m(self, x: float, y: float, z: float, *, otherwise: float) -> float:
        """Of the nearest road. Where one passes over another, z decides, however far off it is."""
        locate = partial(self._moment.town.locate, x, y, kinds=LaneKind.ANY, within_m=_SEARCH_M)
        if not (nearest := locate()):
            return otherwise
        z = min(max(z, nearest.elevation_m - _OVERPASS_M), nearest.elevation_m + _OVERPASS_M)
        return (locate(z) or nearest).elevation_m
