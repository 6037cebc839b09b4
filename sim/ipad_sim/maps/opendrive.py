"""The parts of an OpenDRIVE file that a town needs, as the file states them."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ipad_sim.core.arrays import Floats, Ints
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import box_corners, to_world
from ipad_sim.io.xml_files import integer, number, problem, read_records, text
from ipad_sim.maps.curves import Cubics, ReferenceLine
from ipad_sim.maps.tables import LaneKind, Marking

if TYPE_CHECKING:
    from lxml.etree import _Element as Element

MAX_ROAD_M = 100_000.0
MAX_LANES_ABREAST = 64
MAX_SECTIONS = 1000
MAX_CROSSWALK_M = 200.0
MAX_COORDINATE_M = 1e8

# Columns of `Marks.values`. Increasing lane ids lie to the left of the reference line.
MARKING, YELLOW, MAY_INCREASE, MAY_DECREASE = range(4)

TRAFFIC_LIGHT, STOP_SIGN, SPEED_SIGN = "1000001", "206", "274"
"""Signal types, from the German catalogue that CARLA uses."""

_DEFAULT_ORIGIN_DEG = {"lat_0": 42.0, "lon_0": 2.0}  # CARLA's, where a file gives none
_SPEED_OBJECT = re.compile(r"speed(?:_|limit)(\d{1,3})", re.IGNORECASE)  # In km/h.
_MPS_PER_UNIT = {"m/s": 1.0, "km/h": 1 / 3.6, "mph": 0.44704}
_KINDS = {name.lower(): kind for name, kind in LaneKind.__members__.items() if name != "ANY"}
_KINDS.update(dict.fromkeys(["entry", "exit", "onramp", "offramp"], LaneKind.DRIVING))
_MARKINGS = {name.lower().replace("_", " "): mark for name, mark in Marking.__members__.items()}


class Marks(NamedTuple):
    """The markings along one lane boundary: `starts` (M,) in s, and `values` (M, 4)."""

    starts: Floats
    values: Ints


@dataclass(frozen=True)
class Lane:
    """One lane of a section. `onward_id` is the lane that its traffic reaches next; 0 for none."""

    id: int
    kind: LaneKind
    width: Cubics
    outer_marks: Marks
    speed_limit_mps: float | None
    onward_id: int


@dataclass(frozen=True)
class Section:
    """A stretch of road with fixed lanes, which are listed from right to left."""

    start_s: float
    end_s: float
    lanes: list[Lane]
    centre_marks: Marks


@dataclass(frozen=True)
class Road:
    """`links` gives the element type and id of the "predecessor" and "successor"."""

    id: int
    junction_id: int
    length_m: float
    line: ReferenceLine
    elevation: Cubics
    lane_offset: Cubics
    sections: list[Section]
    links: dict[str, tuple[str, int]]

    def place(self, element: Element) -> tuple[Floats, float]:
        """The pose and the road's z at an element's s and t, turned by its hdg."""
        s = np.array([number(element, "s")])
        local = np.array([0.0, number(element, "t"), number(element, "hdg", 0.0)])
        pose, z = to_world(local, self.line(s)[0]), float(self.elevation(s)[0][0])
        if not (np.abs([*pose, z]) < MAX_COORDINATE_M).all():
            raise problem(element, f"lies over {MAX_COORDINATE_M:g} m from the origin.")
        return pose, z


class Signal(NamedTuple):
    """A light or a stop sign: its type, where it stands (x, y, heading) and the road's z."""

    type: str
    pose: Floats
    elevation_m: float


class Gate(NamedTuple):
    """Where a signal applies: on a road at s, to lanes with ids from `first` to `last`."""

    signal_id: str
    road_id: int
    s: float
    first: int
    last: int


class OpenDrive:
    """Everything read from one file.

    Attributes:
        connections: (junction, incoming road, lane id) to the (road, lane id) pairs that follow.
        controllers: The signal ids that each controller switches together.
        cycles: For each junction, its controllers in sequence.
        painted_stops: x, y, z of each STOP painted on the road.
        speed_signs: The columns of `SpeedSigns` for each.
        crosswalks: Corners (4, 3) of each.
    """

    def __init__(self, path: Path) -> None:
        self.geo_origin_deg = dict(_DEFAULT_ORIGIN_DEG)
        self.roads: dict[int, Road] = {}
        self.connections: dict[tuple[int, int, int], list[tuple[int, int]]] = defaultdict(list)
        self.signals: dict[str, Signal] = {}
        self.gates: list[Gate] = []
        self.controllers: dict[str, list[str]] = {}
        self.cycles: list[list[str]] = []
        self.painted_stops: list[tuple[float, float, float]] = []
        self.speed_signs: list[tuple[float, ...]] = []
        self.crosswalks: list[Floats] = []
        read_records(
            path,
            {
                "header": self._read_header,
                "road": self._read_road,
                "controller": self._read_controller,
                "junction": self._read_junction,
            },
        )
        if not any(section.lanes for road in self.roads.values() for section in road.sections):
            raise InputError(f"{path} holds no <road> with lanes. Is it an OpenDRIVE file?")

    def _read_header(self, header: Element) -> None:
        projection = header.findtext("geoReference") or ""
        for name, value in re.findall(r"\+(lat_0|lon_0)=([-+]?\d*\.?\d+(?:e[-+]?\d)?)", projection):
            self.geo_origin_deg[name] = float(value)

    def _read_controller(self, controller: Element) -> None:
        signals = [text(control, "signalId") for control in controller.iterfind("control")]
        self.controllers[text(controller, "id")] = signals

    def _read_junction(self, junction: Element) -> None:
        if junction.get("type") == "direct":
            raise problem(junction, "is direct, which is not supported. Give it connecting roads.")
        for connection in junction.iterfind("connection"):
            for link in connection.iterfind("laneLink"):
                incoming = integer(connection, "incomingRoad"), integer(link, "from")
                onward = integer(connection, "connectingRoad"), integer(link, "to")
                self.connections[(integer(junction, "id"), *incoming)].append(onward)
        cycle = sorted(junction.iterfind("controller"), key=lambda c: integer(c, "sequence", 0))
        self.cycles.append([text(controller, "id") for controller in cycle])

    def _read_road(self, element: Element) -> None:
        road = _road(element)
        if self.roads.setdefault(road.id, road) is not road:
            raise problem(element, f"repeats the id {road.id}.")
        for signal in element.iterfind("signals/signal"):
            if (kind := signal.get("type")) in (TRAFFIC_LIGHT, STOP_SIGN):
                if (signal_id := text(signal, "id")) in self.signals:
                    raise problem(signal, f"repeats the id {signal_id}. Use a <signalReference>.")
                self.signals[signal_id] = Signal(kind, *road.place(signal))
                self.gates += _gates(signal, road)
            elif kind == SPEED_SIGN and (limit := number(signal, "value", 0.0)) > 0:
                unit_mps = _MPS_PER_UNIT.get(signal.get("unit", ""), _MPS_PER_UNIT["km/h"])
                self._add_speed_sign(signal, road, limit * unit_mps)
        for reference in element.iterfind("signals/signalReference"):
            self.gates += _gates(reference, road)
        for item in element.iterfind("objects/object"):
            if "Stencil_STOP" in item.get("name", ""):
                (x, y, _), z = road.place(item)
                self.painted_stops.append((x, y, z))
            elif posted := _SPEED_OBJECT.match(item.get("name", "")):
                self._add_speed_sign(item, road, int(posted[1]) * _MPS_PER_UNIT["km/h"])
            elif item.get("type") == "crosswalk" or "Crosswalk" in item.get("name", ""):
                pose, z = road.place(item)
                size_m = np.array([number(item, "length", 0.0), number(item, "width", 0.0)])
                if size_m.max() > MAX_CROSSWALK_M:
                    raise problem(item, f"is a crosswalk of over {MAX_CROSSWALK_M:g} m.")
                corners = np.column_stack([box_corners(pose, size_m), np.full(4, z)])
                if size_m.min() > 0:
                    self.crosswalks.append(np.roll(corners, size_m.argmax(), axis=0))

    def _add_speed_sign(self, element: Element, road: Road, limit_mps: float) -> None:
        (x, y, heading), z = road.place(element)
        aside_m = number(element, "t")
        heading += (np.pi if aside_m > 0 else 0.0) - number(element, "hdg", 0.0)
        self.speed_signs.append((x, y, heading, z, abs(aside_m), limit_mps))


def _road(element: Element) -> Road:
    length_m = number(element, "length")
    if not 0 <= length_m <= MAX_ROAD_M:
        raise problem(element, f"needs a length from 0 to {MAX_ROAD_M:.0f} m.")
    if element.get("rule") == "LHT":
        raise problem(element, "has left-hand traffic, which is not supported.")
    records = sorted(element.iterfind("lanes/laneSection"), key=lambda item: number(item, "s"))
    if len(records) > MAX_SECTIONS:
        raise problem(element, f"has more than {MAX_SECTIONS:,} lane sections. Split it.")
    bounds = [*(min(max(number(record, "s"), 0.0), length_m) for record in records), length_m]
    limit_mps = _speed_limit(element.find("type/speed"))
    return Road(
        id=integer(element, "id"),
        junction_id=max(integer(element, "junction", -1), -1),
        length_m=length_m,
        line=ReferenceLine(element),
        elevation=Cubics(element.iterfind("elevationProfile/elevation"), "s"),
        lane_offset=Cubics(element.iterfind("lanes/laneOffset"), "s"),
        sections=[
            _section(record, start_s, end_s, limit_mps)
            for record, start_s, end_s in zip(records, bounds, bounds[1:])
        ],
        links={
            link.tag: (link.get("elementType", "road"), integer(link, "elementId"))
            for link in element.iterfind("link/*")
            if link.tag in ("predecessor", "successor")
        },
    )


def _section(element: Element, start_s: float, end_s: float, limit_mps: float | None) -> Section:
    records: dict[int, Element] = {}
    for lane in element.iterfind("*/lane"):
        if records.setdefault(integer(lane, "id"), lane) is not lane:
            raise problem(lane, f"repeats the id {lane.get('id')} in its section.")
    if len(records) > MAX_LANES_ABREAST:
        raise problem(element, f"has more than {MAX_LANES_ABREAST} lanes.")
    centre = records.pop(0, None)
    lanes = []
    for lane_id, lane in sorted(records.items()):
        widths = list(lane.iterchildren("width"))
        if not widths and lane.find("border") is not None:
            raise problem(lane, "is shaped by <border>, which is not supported. Give it a <width>.")
        if lane.get("direction") == "reversed":
            raise problem(lane, "is reversed, which is not supported.")
        onward = lane.find("link/successor" if lane_id < 0 else "link/predecessor")
        lanes.append(
            Lane(
                id=lane_id,
                kind=_KINDS.get(lane.get("type", "").lower(), LaneKind.OTHER),
                width=Cubics(widths, "sOffset", start_s),
                outer_marks=_marks(lane, start_s),
                speed_limit_mps=_speed_limit(lane.find("speed")) or limit_mps,
                onward_id=0 if onward is None else integer(onward, "id"),
            )
        )
    return Section(start_s, end_s, lanes, _marks(centre, start_s))


def _marks(lane: Element | None, start_s: float) -> Marks:
    by_start = {start_s: (Marking.NONE, False, False, False)}
    for mark in () if lane is None else lane.iterchildren("roadMark"):
        change = mark.get("laneChange", "both")
        by_start[start_s + number(mark, "sOffset", 0.0)] = (
            _MARKINGS.get(mark.get("type", ""), Marking.NONE),
            mark.get("color") == "yellow",
            change in ("both", "increase"),
            change in ("both", "decrease"),
        )
    starts = sorted(by_start)
    return Marks(np.array(starts), np.array([by_start[start] for start in starts], np.int8))


def _speed_limit(speed: Element | None) -> float | None:
    if speed is None or speed.get("max") in ("no limit", "undefined"):
        return None
    if (unit := speed.get("unit", "m/s")) not in _MPS_PER_UNIT:
        raise problem(speed, f"needs a unit of m/s, km/h or mph, not {unit!r}.")
    return max(number(speed, "max"), 0.0) * _MPS_PER_UNIT[unit] or None


def _gates(signal: Element, road: Road) -> list[Gate]:
    """As in CARLA, a signal past the end of its road applies at that end."""
    s = min(max(number(signal, "s"), 0.0), road.length_m)
    spans = [
        sorted([integer(validity, "fromLane"), integer(validity, "toLane")])
        for validity in signal.iterfind("validity")
    ]
    if not spans:
        facing = signal.get("orientation")
        spans = [
            [
                0 if facing == "-" else -MAX_LANES_ABREAST,
                0 if facing == "+" else MAX_LANES_ABREAST,
            ]
        ]
    return [Gate(text(signal, "id"), road.id, s, *span) for span in spans]
