"""The route files of Bench2Drive and of CARLA's Leaderboards 1.0 and 2.

They use CARLA's frame, which is converted here and nowhere else. What the official parser skips is
skipped too, so that both drive the same route, but with a warning.
"""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ipad_scenarios import ROUTES
from ipad_sim.core.arrays import Floats
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import wrap_angle
from ipad_sim.io.files import write_bytes
from ipad_sim.io.xml_files import number, problem, read_records, text
from ipad_sim.maps.route import Conditions, Parameter, Route, ScenarioSpec, Weather

if TYPE_CHECKING:
    from lxml.etree import _Element as Element

    _Parts = tuple[list[Element], list[Element], list[tuple[float, Weather]]]
    """A route's positions, scenarios and weathers."""

MAX_ROUTES = 100_000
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
    "id",  # Leaderboard 1.0's files name their weathers.
)
_LEADERBOARD_1_WEATHER = Weather(cloudiness=30.0)
"""Where its route states none. One that it states starts from `_ZERO_WEATHER`."""
_ZERO_WEATHER = Weather(cloudiness=0.0, sun_altitude_angle=0.0)
_OPENSCENARIO_ADVICE = (
    "it is an OpenSCENARIO file, which this command does not read. To run it, start "
    "`ipad emulate`, and then your checkout's `scenario_runner.py --openscenario FILE`."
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


def refuse_openscenario(path: Path) -> None:
    """Say how to run an OpenSCENARIO file, if that is what was given for routes or a suite."""
    if path.suffix.lower() in (".xosc", ".osc"):
        raise InputError(f"{path}: {_OPENSCENARIO_ADVICE}")


def read_routes(source: str | Path, *, subset: str | None = None) -> list[Route]:
    """The routes of a file or a bundled suite, in the file's order.

    Args:
        subset: Ids and `first-last` spans in the file's order, separated by commas.
    """
    path = find_routes(source)
    refuse_openscenario(path)
    routes: dict[str, Route] = {}
    skipped: list[str] = []

    def add(element: Element) -> None:
        route = _route(element)
        if routes.setdefault(route.id, route) is not route:
            raise problem(element, f"repeats the id {route.id}. Give each route its own.")
        if len(routes) > MAX_ROUTES:
            raise InputError(f"it holds more than the limit of {MAX_ROUTES:,} routes.")

    def skip(element: Element) -> None:
        if element.tag == "FileHeader":
            raise InputError(_OPENSCENARIO_ADVICE)
        if element.find(".//route") is not None:
            raise problem(element, "holds routes. Put each <route> directly in <routes>.")
        skipped.append(_skipping(element, "is not a <route>"))

    read_records(path, {"route": add, "*": skip})
    if not routes:
        raise InputError(f"{path} holds no <route>. Is it a Bench2Drive route file?")
    ids = _select(list(routes), subset, path) if subset else routes
    chosen = [route for route in routes.values() if route.id in ids]
    if odd := skipped + [warning for route in chosen for warning in route.warnings]:
        more = f" The file has {len(odd) - 1:,} more such warnings." if odd[1:] else ""
        warnings.warn(f"{path}: {odd[0]}{more}", stacklevel=2)
    return chosen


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
    notes: list[str] = []
    if element.find("waypoints") is None and element.find("waypoint") is not None:
        points, scenarios, weathers = _leaderboard_1_parts(element, notes)
    else:
        points, scenarios, weathers = _parts(element, notes)
    if not 2 <= len(points) <= MAX_KEYPOINTS:
        raise problem(
            element, f"{route_id} needs from 2 to {MAX_KEYPOINTS:,} <position>s in its <waypoints>."
        )
    if len(scenarios) > MAX_SCENARIOS:
        raise problem(element, f"{route_id} has more than {MAX_SCENARIOS} scenarios. Split it.")
    specs = tuple(_scenario(scenario, notes) for scenario in scenarios)
    return Route(
        id=route_id,
        town=text(element, "town"),
        keypoints=np.array([_position(point) for point in points]),
        scenarios=specs,
        weathers=tuple(sorted(weathers, key=lambda stop: stop[0])) or Route.weathers,
        conditions=_conditions(element.find("conditions")),
        variant_of=element.get("variant_of"),
        warnings=tuple(f"Route {route_id}: {note}" for note in notes),
    )


def _parts(route: Element, notes: list[str]) -> _Parts:
    groups: dict[str, Element] = {}
    for child in route.iterchildren("*"):
        if child.tag in groups:
            notes.append(_skipping(child, "appears twice in its route"))
        elif child.tag in ("waypoints", "scenarios", "weathers", "conditions"):
            groups[child.tag] = child
        elif route.find("scenarios") is None and next(child.iter("scenario"), None) is not None:
            # The official parser fails on this too. The route would lose all its scenarios.
            raise problem(child, "is not part of a route: put scenarios in <scenarios>.")
        else:
            notes.append(_skipping(child, "is not part of a route"))

    def members(group: str, tag: str) -> list[Element]:
        if group not in groups:
            return []
        for child in groups[group].iterchildren("*"):
            if next(child.iter(tag), None) is None:
                notes.append(_skipping(child, f"is not a <{tag}>"))
        return list(groups[group].iter(tag))

    weathers = [
        (number(weather, "route_percentage"), _weather(weather, Weather(), notes))
        for weather in members("weathers", "weather")
    ]
    return members("waypoints", "position"), members("scenarios", "scenario"), weathers


def _leaderboard_1_parts(route: Element, notes: list[str]) -> _Parts:
    notes.append(
        "it is in Leaderboard 1.0's form, which keeps scenarios in another file. It has none "
        "here, and is judged by Bench2Drive's rules."
    )
    weather = _LEADERBOARD_1_WEATHER if route.find("weather") is None else _ZERO_WEATHER
    for child in route.iterchildren("*"):
        if child.tag == "weather":
            weather = _weather(child, weather, notes)
        elif child.tag not in ("waypoint", "conditions"):
            notes.append(_skipping(child, "is not a <waypoint>"))
    return route.findall("waypoint"), [], [(0.0, weather)]


def _conditions(element: Element | None) -> Conditions:
    """Our own addition to the format, which the official parser skips."""
    conditions = Conditions()
    if element is None:
        return conditions
    for name, value in element.items():
        if name not in asdict(conditions):
            raise problem(element, f"has no {name!r}. Use: {', '.join(asdict(conditions))}.")
        try:
            conditions = conditions.with_setting(str(name), str(value))
        except InputError as error:
            raise problem(element, f"is wrong: {error}") from None
    return conditions


def _skipping(element: Element, cause: str) -> str:
    return str(problem(element, f"{cause}, and is skipped."))


def _position(element: Element) -> Floats:
    return np.array([number(element, "x"), -number(element, "y"), number(element, "z")])


def _weather(element: Element, base: Weather, notes: list[str]) -> Weather:
    modelled = asdict(base)
    for name in element.attrib:
        if name not in ("route_percentage", *modelled, *_UNMODELLED_WEATHER):
            notes.append(str(problem(element, f"has no parameter {name!r}, which is skipped.")))
    return Weather(*(number(element, name, value) for name, value in modelled.items()))


def _scenario(element: Element, notes: list[str]) -> ScenarioSpec:
    trigger = element.find("trigger_point")
    if trigger is None:
        raise problem(element, "needs a <trigger_point>.")
    # As in the official scenarios, the first trigger counts, and the last of any other element.
    given: dict[str, Element] = {}
    for child in element.iterchildren("*"):
        if child.tag != trigger.tag:
            if child.tag in given:
                notes.append(_skipping(given[child.tag], "appears again in its scenario"))
            given[child.tag] = child
        elif child is not trigger:
            notes.append(_skipping(child, "is not its scenario's first"))
    x, y, z = _position(trigger)
    return ScenarioSpec(
        type=text(element, "type"),
        name=element.get("name", "").strip() or text(element, "type"),
        trigger_pose=np.array([x, y, wrap_angle(-math.radians(number(trigger, "yaw")))]),
        trigger_elevation_m=float(z),
        parameters={name: _parameter(child) for name, child in given.items()},
    )


def _parameter(element: Element) -> Parameter:
    """Only the scenario knows what form it needs, so a wrong one is an error at its set-up."""
    with suppress(InputError):
        if "from" in element.attrib or "to" in element.attrib:
            return number(element, "from"), number(element, "to")
        return _position(element) if "x" in element.attrib else text(element, "value")
    return {str(name): str(value) for name, value in element.items()}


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
        if route.variant_of:
            element.set("variant_of", route.variant_of)
        if route.conditions.unusual:
            add(element, "conditions", **route.conditions.unusual)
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
                elif isinstance(value, dict):
                    etree.SubElement(scenario, name, value)
                else:
                    add(scenario, name, value=value)
        weathers = add(element, "weathers")
        for percentage, weather in route.weathers:
            add(weathers, "weather", route_percentage=percentage, **asdict(weather))
    write_bytes(path, etree.tostring(root, encoding="utf-8", pretty_print=True))
