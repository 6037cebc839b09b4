"""Streets between junctions, written as OpenDRIVE with connecting roads, lights and signs.

Points in the plane are complex numbers, and directions are those of length one.
"""

import cmath
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, pairwise
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from .streets import Control, Junction, Profile, Street

CORNER_RADIUS_M = 9.5
CROSSWALK_M = 3.0
RAMP_JUNCTION_M = 80.0


@dataclass(frozen=True, eq=False)
class _Arm:
    """A street's end at a junction. `inwards` points into the junction."""

    road: Element
    profile: Profile
    contact: str
    s: float
    point: complex
    inwards: complex

    @property
    def entering_side(self) -> int:
        """The sign of the lane ids that drive into the junction."""
        return -1 if self.contact == "end" else 1

    def lane_centre(self, lane: int, side: int) -> complex:
        """Of a lane counted from 1, among those entering (`side` 1) or leaving (-1)."""
        profile = self.profile
        offset_m = (min(lane, profile.lanes) - 0.5) * profile.lane_m
        if lane > profile.lanes:
            offset_m += (profile.lane_m + profile.verge[0][1]) / 2
        return self.point - 1j * self.inwards * side * offset_m

    def kerb_m(self) -> float:
        profile = self.profile
        paved = sum(width for kind, width in profile.verge if kind != "sidewalk")
        return profile.lanes * profile.lane_m + paved


def _add(parent: Element, tag: str, **values: object) -> Element:
    text = {
        name: f"{round(value, 10) + 0:.11g}" if isinstance(value, float) else str(value)
        for name, value in values.items()
    }
    return SubElement(parent, tag, text)


def _child(parent: Element, tag: str) -> Element:
    found = parent.find(tag)
    return _add(parent, tag) if found is None else found


def _ease(
    parent: Element, tag: str, start: float, end: float, span_m: float, **position: float
) -> None:
    """A cubic from one value to another, level at both ends."""
    c, d = 3 * (end - start) / span_m**2, -2 * (end - start) / span_m**3
    _add(parent, tag, **position, a=start, b=0, c=f"{c + 0:.10g}", d=f"{d + 0:.10g}")


def _unit(vector: complex) -> complex:
    return vector / abs(vector)


class _Road:
    """A `<road>` whose reference line grows piece by piece."""

    def __init__(self, root: Element, road_id: int, junction_id: int) -> None:
        self.element = _add(root, "road", name="", length=0, id=road_id, junction=junction_id)
        for tag in ("link", "type", "planView", "elevationProfile", "lanes", "objects", "signals"):
            _add(self.element, tag)
        _child(self.element, "type").attrib.update(s="0", type="town")
        self.length_m = 0.0

    def extend(
        self, start: complex, direction: complex, length_m: float, shape: str, **values: object
    ) -> None:
        place = {"s": self.length_m, "x": start.real, "y": start.imag}
        plan = _child(self.element, "planView")
        geometry = _add(plan, "geometry", **place, hdg=cmath.phase(direction), length=length_m)
        _add(geometry, shape, **values)
        self.length_m += length_m
        self.element.set("length", f"{self.length_m:.11g}")

    def link(self, tag: str, **values: object) -> None:
        _add(_child(self.element, "link"), tag, **values)

    def surface(self, heights_m: Sequence[float], speed_kmh: int, *offsets_m: float) -> Element:
        """Add elevation through evenly spaced heights, and return an empty lane section."""
        _add(_child(self.element, "type"), "speed", max=speed_kmh, unit="km/h")
        span_m = self.length_m / (len(heights_m) - 1)
        profile = _child(self.element, "elevationProfile")
        for index, (start, end) in enumerate(pairwise(heights_m)):
            _ease(profile, "elevation", start, end, span_m, s=index * span_m)
        lanes = _child(self.element, "lanes")
        _ease(lanes, "laneOffset", offsets_m[0], offsets_m[-1], self.length_m, s=0)
        return _add(lanes, "laneSection", s=0)

    def lane(self, section: Element, lane_id: int, kind: str, *widths_m: float) -> Element:
        """A lane of one width, or eased between two."""
        side = "center" if lane_id == 0 else "left" if lane_id > 0 else "right"
        lane = _add(_child(section, side), "lane", id=lane_id, type=kind, level="false")
        _add(lane, "link")
        if widths_m:
            _ease(lane, "width", widths_m[0], widths_m[-1], self.length_m, sOffset=0)
        return lane

    def add_lanes(self, section: Element, profile: Profile) -> None:
        lanes = [*[("driving", profile.lane_m)] * profile.lanes, *profile.verge]
        left = [("shoulder", 1.0)] if profile.one_way else lanes
        for lane_id in range(len(left), -len(lanes) - 1, -1):
            if lane_id == 0:
                _mark(self.lane(section, 0, "none"), profile.centre_line, "yellow")
                continue
            (kind, width_m), *outside = (left if lane_id > 0 else lanes)[abs(lane_id) - 1 :]
            beyond = outside[0][0] if outside else ""
            marking = "solid" if kind in ("driving", "biking") else "none"
            marking = {"driving": "broken", "sidewalk": "curb"}.get(beyond, marking)
            _mark(self.lane(section, lane_id, kind, width_m), marking)


def _mark(lane: Element, kind: str, colour: str = "white") -> None:
    change = "both" if (kind, colour) == ("broken", "white") else "none"
    _add(lane, "roadMark", sOffset=0, type=kind, color=colour, width=0.125, laneChange=change)


def _corners(street: Street) -> list[complex]:
    """The street's polyline between the centres of its junctions."""
    ends = [
        []
        if junction.control is Control.RAMP and street.profile.lanes == 1
        else [complex(junction.x, junction.y)]
        for junction in (street.start, street.end)
    ]
    return [*ends[0], *(complex(*corner) for corner in street.via), *ends[1]]


class _Network:
    def __init__(self, root: Element, streets: Sequence[Street]) -> None:
        self.root = root
        self.ids = count(1)
        self.controllers: list[Element] = []
        self.junctions: dict[Junction, Element] = {}
        self.arms: dict[Junction, list[_Arm]] = defaultdict(list)
        self.spokes: dict[Junction, list[tuple[complex, Profile]]] = defaultdict(list)
        for street in streets:
            corners = _corners(street)
            self.spokes[street.start].append((_unit(corners[1] - corners[0]), street.profile))
            self.spokes[street.end].append((_unit(corners[-2] - corners[-1]), street.profile))
        for junction in self.spokes:
            self.junctions[junction] = Element("junction", id=str(next(self.ids)), name="")
        for street in streets:
            self.add_street(street)
        for junction, arms in self.arms.items():
            arms.sort(key=lambda arm: cmath.phase(arm.point - complex(junction.x, junction.y)))
            for index, arm in enumerate(arms):
                self.add_approach(junction, arm, arms[index + 1 :] + arms[:index])
        root.extend([*self.controllers, *self.junctions.values()])

    def setback_m(self, junction: Junction, outwards: complex, profile: Profile) -> float:
        """How far from a junction's centre a street ends."""
        if junction.control is Control.RAMP:
            return RAMP_JUNCTION_M / 2 if profile.lanes > 1 else 0.0
        crossing = [p for spoke, p in self.spokes[junction] if abs((spoke / outwards).imag) > 0.5]
        return max((p.lanes - 0.5) * p.lane_m for p in crossing) + CORNER_RADIUS_M + CROSSWALK_M

    def add_street(self, street: Street) -> None:
        profile, corners = street.profile, _corners(street)
        directions = [_unit(after - before) for before, after in pairwise(corners)]
        start = corners[0] + directions[0] * self.setback_m(street.start, directions[0], profile)
        end = corners[-1] - directions[-1] * self.setback_m(street.end, -directions[-1], profile)
        road, here = _Road(self.root, next(self.ids), -1), start
        for corner, (before, after) in zip(corners[1:-1], pairwise(directions), strict=True):
            turn = cmath.phase(after / before)
            tangent_m = street.radius_m * abs(math.tan(turn / 2))
            assert abs(corner - here) > tangent_m, f"the bend at {corner} has no room"
            road.extend(here, before, abs(corner - here) - tangent_m, "line")
            curvature = math.copysign(1 / street.radius_m, turn)
            bend = corner - before * tangent_m
            road.extend(bend, before, turn / curvature, "arc", curvature=curvature)
            here = corner + after * tangent_m
        road.extend(here, directions[-1], abs(end - here), "line")

        heights_m = np.linspace(street.start.z, street.end.z, len(street.rises_m) + 2)
        heights_m[1:-1] += street.rises_m
        section = road.surface(heights_m.tolist(), profile.speed_kmh, 0.0)
        road.add_lanes(section, profile)

        for tag, junction, arm in (
            ("predecessor", street.start, ("start", 0.0, start, -directions[0])),
            ("successor", street.end, ("end", road.length_m, end, directions[-1])),
        ):
            road.link(tag, elementType="junction", elementId=self.junctions[junction].get("id"))
            self.arms[junction].append(_Arm(road.element, profile, *arm))

    def add_approach(self, junction: Junction, arm: _Arm, others: list[_Arm]) -> None:
        """Every way out of one arm, and its light or sign. `others` go from right to left."""
        if arm.profile.one_way and arm.contact == "start":
            return
        roads = [
            (lane, self.add_connector(junction, arm, lane, target, onto, target is others[0]))
            for target in others
            for lane, onto in _movements(junction, arm, target)
        ]
        ahead = [other for other in others if (other.inwards / arm.inwards).real < -0.5]
        minor = not ahead or arm.profile.lanes < max(other.profile.lanes for other in others)
        if junction.control is Control.LIGHTS:
            far_side = -1 if others[0] in ahead else 1
            signal_id = self.add_signal(others[0], far_side, "1000001", roads)
            element = self.junctions[junction]
            cycle = {"id": next(self.ids), "sequence": len(element.findall("controller"))}
            _add(element, "controller", **cycle, type=0)
            self.controllers.append(Element("controller", {k: str(v) for k, v in cycle.items()}))
            _add(self.controllers[-1], "control", signalId=signal_id, type="")
        elif junction.control is Control.ALL_STOP or (
            junction.control is Control.SIDE_STOP and minor
        ):
            self.add_signal(arm, 1, "206", roads)
        if junction.control in (Control.LIGHTS, Control.ALL_STOP):
            self.add_crosswalk(arm, *roads[0])

    def add_connector(
        self, junction: Junction, arm: _Arm, lane: int, target: _Arm, onto: int, kerbside: bool
    ) -> Element:
        """A one-lane road across a junction. The one along the kerb carries the verge."""
        element = self.junctions[junction]
        road = _Road(self.root, next(self.ids), int(element.attrib["id"]))
        start, end = arm.lane_centre(lane, 1), target.lane_centre(onto, -1)
        entering, leaving = arm.inwards, -target.inwards
        road.extend(start, entering, CROSSWALK_M, "line")
        start, end = start + entering * CROSSWALK_M, end - leaving * CROSSWALK_M
        length_m, coefficients = _curve((end - start) / entering, leaving / entering)
        road.extend(start, entering, length_m, "paramPoly3", **coefficients, pRange="normalized")
        road.extend(end, leaving, CROSSWALK_M, "line")

        profiles = arm.profile, target.profile
        driving = lane <= arm.profile.lanes
        widths_m = [p.lane_m if driving else p.verge[0][1] for p in profiles]
        speed_kmh = min(profile.speed_kmh for profile in profiles)
        section = road.surface([junction.z] * 2, speed_kmh, *(width / 2 for width in widths_m))
        through = junction.control is Control.RAMP and min(p.lanes for p in profiles) > 1
        if through and lane == 1:
            road.lane(section, 1, "shoulder", 1.0)
        elif len(self.arms[junction]) == 3 and (leaving / entering).imag < -0.5:
            road.lane(section, 1, "shoulder", 3.25)  # paves the gap between a T's turns
        left_line = ("solid", "yellow") if lane == 1 else ("broken", "white")
        _mark(road.lane(section, 0, "none"), *(left_line if through else ("none",)))
        middle = road.lane(section, -1, "driving" if driving else "biking", *widths_m)
        _mark(middle, "broken" if through and lane == arm.profile.lanes else "none")
        if kerbside and lane == arm.profile.lanes:
            paved_m = [a.kerb_m() - a.profile.lanes * a.profile.lane_m for a in (arm, target)]
            walks_m = [dict(profile.verge).get("sidewalk", 0.0) for profile in profiles]
            _mark(road.lane(section, -2, "shoulder", *paved_m), "curb" if any(walks_m) else "none")
            if any(walks_m):
                _mark(road.lane(section, -3, "sidewalk", *walks_m), "none")

        from_id, to_id = arm.entering_side * lane, -target.entering_side * onto
        for tag, side, lane_id in (("predecessor", arm, from_id), ("successor", target, to_id)):
            road_id = side.road.get("id")
            road.link(tag, elementType="road", elementId=road_id, contactPoint=side.contact)
            _add(_child(middle, "link"), tag, id=lane_id)
        ends = {"incomingRoad": arm.road.get("id"), "connectingRoad": road.element.get("id")}
        connection = _add(element, "connection", id=next(self.ids), **ends, contactPoint="start")
        _add(connection, "laneLink", **{"from": from_id, "to": -1})
        element[:] = sorted(element, key=lambda child: child.tag)
        return road.element

    def add_signal(self, arm: _Arm, side: int, kind: str, roads: list[tuple[int, Element]]) -> int:
        """A light or sign by an arm's entering (`side` 1) or leaving lanes, over these roads."""
        signal_id = next(self.ids)
        signal = _add(
            _child(arm.road, "signals"),
            "signal",
            id=signal_id,
            s=abs(arm.s - 0.5),
            t=side * arm.entering_side * (arm.kerb_m() + 0.6),
            zOffset=2.2,
            orientation="+" if arm.contact == "end" else "-",
            dynamic="no" if kind == "206" else "yes",
            country="OpenDRIVE",
            type=kind,
            subtype=-1,
        )
        _add(signal, "validity", fromLane=0, toLane=0)
        for _, road in roads:
            signals = _child(road, "signals")
            reference = _add(signals, "signalReference", id=signal_id, s=0, t=0, orientation="+")
            _add(reference, "validity", fromLane=-1, toLane=-1)
        return signal_id

    def add_crosswalk(self, arm: _Arm, lane: int, road: Element) -> None:
        half_length_m, half_width_m = arm.kerb_m(), 0.4 * CROSSWALK_M
        crosswalk = _add(
            _child(road, "objects"),
            "object",
            id=next(self.ids),
            type="crosswalk",
            s=0.6 * CROSSWALK_M,
            t=abs(arm.lane_centre(lane, 1) - arm.point),
            zOffset=0,
            hdg=math.pi / 2,
            orientation="none",
            length=2 * half_length_m,
            width=2 * half_width_m,
        )
        outline = _add(crosswalk, "outline")
        for u, v in ((1, 1), (-1, 1), (-1, -1), (1, -1), (1, 1)):
            _add(outline, "cornerLocal", u=u * half_length_m, v=v * half_width_m, z=0)


def _movements(junction: Junction, arm: _Arm, target: _Arm) -> Iterator[tuple[int, int]]:
    """Which lanes of one arm lead onto which of another, counted from the centre."""
    turn = -target.inwards / arm.inwards
    lanes, target_lanes = arm.profile.lanes, target.profile.lanes
    if (target.profile.one_way and target.contact == "end") or turn.real < -0.5:
        return
    if turn.imag > 0.5:
        yield 1, 1
    elif turn.imag < -0.5 or (junction.control is Control.RAMP and lanes != target_lanes):
        yield lanes, target_lanes
    else:
        yield from ((lane, min(lane, target_lanes)) for lane in range(1, lanes + 1))
        if arm.profile.verge[0][0] == target.profile.verge[0][0] == "biking":
            yield lanes + 1, target_lanes + 1


def _curve(end: complex, direction: complex) -> tuple[float, dict[str, float]]:
    """Length and coefficients of a cubic from the origin along x to a point and direction."""
    if abs(direction.imag) > 0.5:
        second_leg_m = end.imag / direction.imag
        legs_m = end.real - second_leg_m * direction.real, second_leg_m
        first, last = (1.66 * leg_m for leg_m in legs_m)  # 1.66 makes a quarter circle
    else:
        first = last = abs(end)
    cubic = [0j, first, 3 * end - 2 * first - last * direction, first + last * direction - 2 * end]
    points = np.polyval(cubic[::-1], np.linspace(0, 1, 2001))
    coefficients = {}
    for name, value in zip("abcd", map(complex, cubic), strict=True):
        coefficients.update({f"{name}U": value.real, f"{name}V": value.imag})
    return float(np.abs(np.diff(points)).sum()), coefficients


def opendrive(name: str, origin_deg: tuple[float, float], streets: Sequence[Street]) -> bytes:
    """The OpenDRIVE 1.4 file of these streets. Apart from ramps, they meet at right angles."""
    root = _empty_town(name, origin_deg)
    _Network(root, streets)
    return _text(root)


def straight_roads(
    name: str,
    origin_deg: tuple[float, float],
    roads: Sequence[tuple[complex, Profile]],
    length_m: float,
) -> bytes:
    """The OpenDRIVE 1.4 file of level roads that run east from these points, and never meet."""
    root = _empty_town(name, origin_deg)
    for road_id, (start, profile) in enumerate(roads, start=1):
        road = _Road(root, road_id, -1)
        road.extend(start, 1, length_m, "line")
        road.add_lanes(road.surface([0.0, 0.0], profile.speed_kmh, 0.0), profile)
    return _text(root)


def _empty_town(name: str, origin_deg: tuple[float, float]) -> Element:
    root = Element("OpenDRIVE")
    header = _add(root, "header", revMajor=1, revMinor=4, name=name, version=1)
    _add(header, "geoReference").text = (
        f"+proj=tmerc +lat_0={origin_deg[0]} +lon_0={origin_deg[1]} +k=1 +x_0=0 +y_0=0 "
        "+datum=WGS84 +units=m +no_defs"
    )
    return root


def _text(root: Element) -> bytes:
    indent(root)
    text: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return text
