"""Bench2Drive's route files. They use CARLA's frame, which is converted here and nowhere else."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ipad_scenarios import ROUTES
from ipad_sim.core.arrays import Floats
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import wrap_angle
from ipad_sim.io.files import write_bytes
from ipad_sim.io.xml_files import number, problem, read_records, text
from ipad_sim.maps.route import Route, ScenarioSpec, Weather

if TYPE_CHECKING:
    from lxml.etree import _Element as Element

MAX_KEYPOINTS = 20_000
MAX_SCENARIOS = 500

_ID = re.compile(r"\w[\w.]{0,63}", re.ASCII)
_UNMODELLED_WEATHER = (
    "fog_distance",
    "fog_falloff",
    "scattering_intensity",
    "mie_scattering_scale",
    "rayleigh_scattering_scale",
    "dust_storm",
)


def find_routes(source: str | Path) -> Path:
    """A route file, given its path or the name of a bundled one."""
    bundled = {path.stem: path for path in sorted(ROUTES.glob("*.xml"))}
    if Path(source).is_file():
        return Path(source)
    if str(source) in bundled:
        return bundled[str(source)]
    raise InputError(
        f"There is no route file {source}. Give the path of one, or the name of a bundled suite: "
        f"{', '.join(bundled)}."
    )


def read_routes(source: str | Path, *, subset: str | None = None) -> list[Route]:
    """The routes of a file or a bundled suite, in the file's order.

    Args:
        subset: Ids and `first-last` spans in the file's order, separated by commas.
    """
    path = find_routes(source)
    routes: dict[str, Route] = {}

    def add(element: Element) -> None:
        route = _route(element)
        if routes.setdefault(route.id, route) is not route:
            raise problem(element, f"repeats the id {route.id}. Give each route its own.")

    read_records(path, {"route": add})
    if not routes:
        raise InputError(f"{path} holds no <route>. Is it a Bench2Drive route file?")
    chosen = _select(list(routes), subset, path) if subset else routes
    return [route for route in routes.values() if route.id in chosen]


def _select(ids: list[str], subset: str, path: Path) -> set[str]:
    chosen: set[str] = set()
    for group in subset.replace(" ", "").split(","):
        ends = group.split("-", maxsplit=1)
        for end in ends:
            if end not in ids:
                raise InputError(f"{path} has no route {end!r}, which the subset {subset!r} names.")
        span = ids[ids.index(ends[0]) : ids.index(ends[-1]) + 1]
        if not span:
            raise InputError(
                f"Route {ends[-1]} comes before {ends[0]} in {path}. Spans go in file order."
            )
        if repeated := chosen.intersection(span):
            raise InputError(f"The subset {subset!r} names route {min(repeated)} twice.")
        chosen.update(span)
    return chosen


def _route(element: Element) -> Route:
    route_id = text(element, "id")
    if not _ID.fullmatch(route_id):
        raise problem(
            element,
            f"has the id {route_id[:70]!r}. Use up to 64 letters, digits, underscores and dots.",
        )
    for child in element.iterchildren("*"):
        if child.tag not in ("waypoints", "scenarios", "weathers"):
            raise problem(child, "is not part of a route: use waypoints, scenarios or weathers.")
    keypoints = [_position(point) for point in _children(element, "waypoints", "position")]
    if not 2 <= len(keypoints) <= MAX_KEYPOINTS:
        raise problem(
            element, f"{route_id} needs from 2 to {MAX_KEYPOINTS:,} <position>s in its <waypoints>."
        )
    scenarios = _children(element, "scenarios", "scenario")
    if len(scenarios) > MAX_SCENARIOS:
        raise problem(element, f"{route_id} has more than {MAX_SCENARIOS} scenarios. Split it.")
    weathers = [
        (number(weather, "route_percentage"), _weather(weather))
        for weather in _children(element, "weathers", "weather")
    ]
    return Route(
        id=route_id,
        town=text(element, "town"),
        keypoints=np.array(keypoints),
        scenarios=tuple(map(_scenario, scenarios)),
        weathers=tuple(sorted(weathers, key=lambda stop: stop[0])) or Route.weathers,
    )


def _children(route: Element, group: str, tag: str) -> list[Element]:
    """A group's members. A misspelt one would otherwise vanish, and the route be easier."""
    children = route.findall(f"{group}/*")
    for child in children:
        if child.tag != tag:
            raise problem(child, f"is not part of <{group}>: use <{tag}>.")
    return children


def _position(element: Element) -> Floats:
    return np.array([number(element, "x"), -number(element, "y"), number(element, "z")])


def _weather(element: Element) -> Weather:
    modelled = [item.name for item in fields(Weather)]
    for name in element.attrib:
        if name not in ("route_percentage", *modelled, *_UNMODELLED_WEATHER):
            raise problem(element, f"has no parameter {name!r}. Use {', '.join(modelled)}.")
    return Weather(*(number(element, name, getattr(Weather, name)) for name in modelled))


def _scenario(element: Element) -> ScenarioSpec:
    trigger = element.find("trigger_point")
    if trigger is None:
        raise problem(element, "needs a <trigger_point>.")
    parameters: dict[str, str | tuple[float, float] | Floats] = {}
    for child in element.iterchildren("*"):
        if child.tag in parameters or (child.tag == trigger.tag and child is not trigger):
            raise problem(child, "appears twice in its scenario. Keep one.")
        if child is trigger:
            continue
        if "from" in child.attrib or "to" in child.attrib:
            parameters[child.tag] = number(child, "from"), number(child, "to")
        elif "x" in child.attrib:
            parameters[child.tag] = _position(child)
        else:
            parameters[child.tag] = text(child, "value")
    x, y, z = _position(trigger)
    return ScenarioSpec(
        type=text(element, "type"),
        name=text(element, "name"),
        trigger_pose=np.array([x, y, wrap_angle(-math.radians(number(trigger, "yaw")))]),
        trigger_elevation_m=float(z),
        parameters=parameters,
    )


def write_routes(path: Path, routes: Iterable[Route]) -> None:
    """Write a file that Bench2Drive's evaluator also reads. Numbers keep three decimals."""
    from lxml import etree

    def add(parent: Element, tag: str, **values: str | float) -> Element:
        attributes = {
            name: value if isinstance(value, str) else f"{round(value, 3) + 0:.12g}"
            for name, value in values.items()
        }
        return etree.SubElement(parent, tag, attributes)

    root = etree.Element("routes")
    for route in routes:
        element = add(root, "route", id=route.id, town=route.town)
        waypoints = add(element, "waypoints")
        for x, y, z in route.keypoints:
            add(waypoints, "position", x=x, y=-y, z=z)
        scenarios = add(element, "scenarios")
        for spec in route.scenarios:
            scenario = add(scenarios, "scenario", name=spec.name, type=spec.type)
            x, y, heading = spec.trigger_pose
            z = spec.trigger_elevation_m
            add(scenario, "trigger_point", x=x, y=-y, z=z, yaw=-math.degrees(heading))
            for name, value in spec.parameters.items():
                if isinstance(value, np.ndarray):
                    add(scenario, name, x=value[0], y=-value[1], z=value[2])
                elif isinstance(value, tuple):
                    add(scenario, name, **{"from": value[0], "to": value[1]})
                else:
                    add(scenario, name, value=value)
        weathers = add(element, "weathers")
        for percentage, weather in route.weathers:
            add(weathers, "weather", route_percentage=percentage, **asdict(weather))
    write_bytes(path, etree.tostring(root, encoding="utf-8", pretty_print=True))
