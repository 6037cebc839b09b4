"""What clients can spawn: CARLA 0.9.15's vehicles, walkers, props and sensors, as boxes.

`vehicles.csv` and `props.csv` give the sizes of CARLA's models, as Fail2Drive's authors measured
them. A prop whose name starts with `SM_` is a mesh, for `static.prop.mesh`.
"""

from __future__ import annotations

import colorsys
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from ipad_sim.core.errors import InputError
from ipad_sim.emulator.sensor_blueprints import SENSOR_BLUEPRINTS
from ipad_sim.emulator.sizes import VEHICLE_KINDS, measured
from ipad_sim.emulator.tags import Tag
from ipad_sim.emulator.wire import Dialect, Wire, read_number
from ipad_sim.world.actors import FLAT_M, Body
from ipad_sim.world.state import ActorKind

MESH = "static.prop.mesh"
OBSTACLE_SENSOR = "sensor.other.obstacle"
COLLISION_SENSOR = "sensor.other.collision"

_OPEN_SIDED = ("busstop", "busstoplb", "foodcart")
"""Scenarios stand walkers under these roofs, half the prop's x size and 0.5 m from its middle."""
_PAINTS = ("235,235,235", "25,25,28", "130,135,140", "160,25,25", "25,60,140", "30,90,55")
_CHILDREN = (9, 10, 11, 12, 13, 14, 48, 49)
_WALKERS = range(1, 53)


class AttributeType(IntEnum):
    BOOL = 0
    INT = 1
    FLOAT = 2
    STRING = 3
    COLOUR = 4


class Attribute(NamedTuple):
    """The first of the recommended values is the default."""

    type: AttributeType
    recommended: tuple[str, ...]
    modifiable: bool = True

    @classmethod
    def of(cls, default: bool | int | float | str, *, modifiable: bool = True) -> Attribute:
        kind = AttributeType([bool, int, float, str].index(type(default)))
        text = str(default).lower() if kind is AttributeType.BOOL else str(default)
        return cls(kind, (text,), modifiable)


@dataclass(frozen=True)
class Blueprint:
    """`size_m` is the box that clients are told of. What has no `body` only marks a place."""

    id: str
    attributes: Mapping[str, Attribute]
    body: Body | None = None
    size_m: tuple[float, float, float] = (0.0, 0.0, 0.0)
    tag: Tag = Tag.NONE

    def as_chosen(self, values: Mapping[str, str]) -> Blueprint:
        """With the colour, or the mesh and scale, that a client has set."""
        if self.id == MESH:
            return _mesh(values.get("mesh_path", ""), read_number(float(values.get("scale", 1))))
        if self.body and "color" in self.attributes and "color" in values:
            red, green, blue = (min(max(int(part), 0), 255) for part in values["color"].split(","))
            return replace(self, body=self.body._replace(colour=(red, green, blue)))
        return self


@cache
def library() -> dict[str, Blueprint]:
    """By id."""
    friction = dict.fromkeys(["extent_x", "extent_y", "extent_z"], 1.0) | {"friction": 3.5}
    obstacle = {"distance": 5.0, "hit_radius": 0.5, "only_dynamics": False}
    others: dict[str, Mapping[str, bool | int | float | str]] = {
        MESH: {"mesh_path": "", "scale": 1.0, "mass": 0.0},
        "static.trigger.friction": friction,
        "controller.ai.walker": {},
        OBSTACLE_SENSOR: {**obstacle, "debug_linetrace": False, "sensor_tick": 0.0},
        **SENSOR_BLUEPRINTS,
    }
    blueprints = [*_vehicles(), *_walkers()]
    blueprints += [prop for name, prop in _props().items() if not name.startswith("SM_")]
    for name, defaults in others.items():
        attributes = {key: Attribute.of(value) for key, value in defaults.items()}
        blueprints.append(Blueprint(name, {**_names(name, "default"), **attributes}))
    return {blueprint.id: blueprint for blueprint in blueprints}


@cache
def write_library(dialect: Dialect) -> Wire:
    return [
        [
            number,
            blueprint.id,
            blueprint.id.replace(".", ","),
            [
                [name, kind + dialect.first_attribute_type, values[0], values, modifiable, False]
                for name, (kind, values, modifiable) in blueprint.attributes.items()
            ],
        ]
        for number, blueprint in enumerate(library().values(), start=1)
    ]


def _names(blueprint_id: str, *roles: str) -> dict[str, Attribute]:
    return {
        "role_name": Attribute(AttributeType.STRING, roles),
        "ros_name": Attribute.of(blueprint_id),
    }


def _fixed(**values: bool | int | str) -> dict[str, Attribute]:
    return {name: Attribute.of(value, modifiable=False) for name, value in values.items()}


def _colour_of(name: str) -> tuple[int, int, int]:
    red, green, blue = colorsys.hsv_to_rgb(zlib.crc32(name.encode()) / 2**32, 0.6, 200.0)
    return int(red), int(green), int(blue)


def _vehicles() -> Iterator[Blueprint]:
    for row, size_m in measured("vehicles.csv"):
        name, base_type = f"vehicle.{row['name']}", row["base_type"]
        kind = VEHICLE_KINDS[base_type]
        attributes = {
            **_names(name, "autopilot", "scenario", "ego_vehicle"),
            "color": Attribute(AttributeType.COLOUR, _PAINTS),
            "sticky_control": Attribute.of(True),
            "terramechanics": Attribute.of(False),
            **_fixed(
                object_type="",
                base_type=base_type,
                special_type=row["special_type"],
                number_of_wheels=2 if kind is ActorKind.BICYCLE else 4,
                generation=int(row["generation"]),
                has_lights=row["has_lights"] == "true",
                has_dynamic_doors=row["has_dynamic_doors"] == "true",
            ),
        }
        if kind is ActorKind.BICYCLE:
            attributes["driver_id"] = Attribute(AttributeType.INT, ("0", "1", "2"))
        if row["special_type"] == "emergency":
            kind = ActorKind.EMERGENCY_VEHICLE
        tag = Tag["TRUCK" if base_type == "van" else base_type.upper()]
        yield Blueprint(name, attributes, Body(kind, size_m), size_m, tag)


def _walkers() -> Iterator[Blueprint]:
    for number in _WALKERS:
        name, is_child = f"walker.pedestrian.{number:04}", number in _CHILDREN
        size_m = (0.5, 0.5, 1.1) if is_child else (0.375, 0.375, 1.86)
        attributes = {
            **_names(name, "pedestrian"),
            "is_invincible": Attribute.of(True),
            "speed": Attribute(AttributeType.FLOAT, ("0.0", "1.4", "3.0")),  # Stand, walk, run.
            **_fixed(
                age="child" if is_child else "adult",
                gender="other",
                generation=1 if number < 15 else 2,
            ),
        }
        body = Body(ActorKind.WALKER, size_m, _colour_of(name))
        yield Blueprint(name, attributes, body, size_m, Tag.PEDESTRIAN)


@cache
def _props() -> dict[str, Blueprint]:
    props = {}
    for row, (length_m, width_m, height_m) in measured("props.csv"):
        name, kind = row["name"], ActorKind[row["kind"].upper()]
        solid_width_m = min(width_m, length_m + 0.4) if name in _OPEN_SIDED else width_m
        body = Body(kind, (length_m, solid_width_m, height_m), solid=height_m >= FLAT_M)
        if kind in (ActorKind.PROP, ActorKind.CAR):
            body = body._replace(colour=_colour_of(name))
        full_name, tag = f"static.prop.{name}", Tag.CAR if kind is ActorKind.CAR else Tag.DYNAMIC
        size_m = length_m, width_m, height_m
        props[name] = Blueprint(full_name, _names(full_name, "prop"), body, size_m, tag)
    return props


def _mesh(path: str, scale: float) -> Blueprint:
    name = path.rpartition(".")[2]
    mesh = _props().get(name)
    if mesh is None or mesh.body is None or not name.startswith("SM_"):
        raise InputError(f"The emulator has no mesh {path[:200]!r}.")
    if not 0.01 <= scale <= 10:
        raise InputError(f"A mesh's scale must be from 0.01 to 10, not {scale:g}.")
    length_m, width_m, height_m = (side * scale for side in mesh.size_m)
    size_m = length_m, width_m, height_m
    return replace(mesh, id=MESH, body=mesh.body._replace(size_m=size_m), size_m=size_m)
