"""The parts of an OpenDRIVE file that a town needs, as the file states them."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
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

FIRST_TEXT_ID = 1 << 30


class SignalKind(Enum):
    LIGHT = auto()
    ARROW = auto()
    """A light for one way out of a lane. SUMO writes no other kind."""
    UNKNOWN_LIGHT = auto()
    STOP_SIGN = auto()


# By type, from OpenDRIVE's own catalogue and the German one, which CARLA uses, and the US's.
_SIGNAL_KINDS = {
    "1000001": SignalKind.LIGHT,
    "1000011": SignalKind.ARROW,
    "206": SignalKind.STOP_SIGN,
    "R1-1": SignalKind.STOP_SIGN,
}
_SPEED_SIGN = "274"
_HARMLESS_SIGNALS = {_SPEED_SIGN, "205", "294", "1000002", "1000007", "1000013"}
"""Besides speed signs: yield signs, stop lines, and lights for walkers and cyclists."""

_DEFAULT_ORIGIN_DEG = {"lat_0": 42.0, "lon_0": 2.0}  # CARLA's, where a file gives none
_SPEED_OBJECT = re.compile(r"speed(?:_|limit)(\d{1,3})", re.IGNORECASE)  # In km/h.
_MPS_PER_UNIT = {"m/s": 1.0, "km/h": 1 / 3.6, "mph": 0.44704}
_KINDS = {name.lower(): kind for name, kind in LaneKind.__members__.items() if name != "ANY"}
_RAMPS = ("entry", "exit", "onramp", "offramp", "connectingramp", "sliplane", "mwyentry", "mwyexit")
_KINDS.update(dict.fromkeys(_RAMPS, LaneKind.DRIVING), walking=LaneKind.SIDEWALK)
_MARKINGS = {name.lower().replace("_", " "): mark for name, mark in Marking.__members__.items()}


class Marks(NamedTuple):
    """The markings along one lane boundary: `starts` (M,) in s, and `values` (M, 4)."""

    starts: Floats
    values: Ints


@dataclass(frozen=True)
class Lane:
    """One lane of a section.

    Attributes:
        speed_limits: (s, m/s) from where each holds, ascending; None where none is stated.
        links: The lane ids of its "predecessor" and "successor" along the reference line.
        reversed: Whether it runs against the other lanes on its side.
    """

    id: int
    kind: LaneKind
    width: Cubics
    outer_marks: Marks
    speed_limits: list[tuple[float, float | None]]
    links: dict[str, int]
    reversed: bool


@dataclass(frozen=True)
class Section:
    """A stretch of road with fixed lanes, which are listed from right to left."""

    start_s: float
    end_s: float
    lanes: list[Lane]
    centre_marks: Marks


@dataclass(frozen=True)
class Road:
    """A road.

    Attributes:
        name: Its id as the file spells it.
        links: The element type and id of the "predecessor" and "successor".
        rule: "RHT" or "LHT" for right-hand or left-hand traffic; None if it does not say.
    """

    id: int
    name: str
    rule: str | None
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
    """A light or a stop sign: its kind, where it stands (x, y, heading) and the road's z."""

    kind: SignalKind
    pose: Floats
    elevation_m: float


class Gate(NamedTuple):
    """Where a signal applies: on a road at s, to lanes with ids from `first` to `last`.

    `facing` is "+" for only those that run along the reference line, and "-" for the others.
    """

    signal_id: str
    road_id: int
    s: float
    first: int
    last: int
    facing: str = ""


class OpenDrive:
    """Everything read from one file.

    Attributes:
        connections: (junction, incoming road, lane id) to the (road, lane id) pairs that follow.
        controllers: The signal ids that each controller switches together.
        cycles: For each junction, its controllers in sequence.
        painted_stops: x, y, z of each STOP painted on the road.
        unknown_signals: How many signals of each type are not understood.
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
        self.unknown_signals: Counter[str] = Counter()
        self._text_ids: dict[str, int] = {}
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
        self._usual_rule = self._infer_rule()

    def runs_backwards(self, road: Road, lane: Lane) -> bool:
        """Whether a lane's traffic goes against its road's reference line."""
        return (lane.id > 0) ^ ((road.rule or self._usual_rule) == "LHT") ^ lane.reversed

    def _infer_rule(self) -> str:
        """For roads that state none. SUMO shows left-hand traffic only in what enters junctions."""
        rules = set()
        for junction_id, road_id, lane_id in self.connections:
            links = self.roads[road_id].links if road_id in self.roads else {}
            ends = [end for end, link in links.items() if link == ("junction", junction_id)]
            if len(ends) == 1 and self.roads[road_id].rule is None:
                rules.add("RHT" if (ends == ["successor"]) == (lane_id < 0) else "LHT")
        return "LHT" if rules == {"LHT"} else "RHT"

    def _id(self, element: Element, name: str) -> int:
        """A road's or junction's id as a number. OpenDRIVE's ids are any text."""
        spelt = text(element, name)
        if re.fullmatch("[0-9]{1,10}", spelt) and int(spelt) < FIRST_TEXT_ID:
            return int(spelt)
        return self._text_ids.setdefault(spelt, FIRST_TEXT_ID + len(self._text_ids))

    def _read_header(self, header: Element) -> None:
        projection = header.findtext("geoReference") or ""
        for name, value in re.findall(r"\+(lat_0|lon_0)=([-+]?\d*\.?\d+(?:e[-+]?\d)?)", projection):
            self.geo_origin_deg[name] = float(value)

    def _read_controller(self, controller: Element) -> None:
        signals = [text(control, "signalId") for control in controller.iterfind("control")]
        self.controllers[text(controller, "id")] = signals

    def _read_junction(self, junction: Element) -> None:
        junction_id, direct = self._id(junction, "id"), junction.get("type") == "direct"
        for connection in junction.iterfind("connection"):
            for link in connection.iterfind("laneLink"):
                incoming = self._id(connection, "incomingRoad"), integer(link, "from")
                onward_road = self._id(connection, "linkedRoad" if direct else "connectingRoad")
                onward = onward_road, integer(link, "to")
                self.connections[(junction_id, *incoming)].append(onward)
                if direct:  # Its links say which lanes touch, whichever way they run.
                    self.connections[(junction_id, *onward)].append(incoming)
        cycle = sorted(junction.iterfind("controller"), key=lambda c: integer(c, "sequence", 0))
        self.cycles.append([text(controller, "id") for controller in cycle])

    def _read_road(self, element: Element) -> None:
        road = _road(element, self._id)
        if self.roads.setdefault(road.id, road) is not road:
            raise problem(element, f"repeats the id {road.name}.")
        for signal in element.iterfind("signals/signal"):
            self._read_signal(signal, road)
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

    def _read_signal(self, signal: Element, road: Road) -> None:
        type_name, dynamic = signal.get("type", "").strip(), signal.get("dynamic") == "yes"
        kind = _SIGNAL_KINDS.get(type_name)
        if type_name == _SPEED_SIGN and (limit := number(signal, "value", 0.0)) > 0:
            unit_mps = _MPS_PER_UNIT.get(signal.get("unit", ""), _MPS_PER_UNIT["km/h"])
            self._add_speed_sign(signal, road, limit * unit_mps)
        if type_name in _HARMLESS_SIGNALS or _is_no_signal(signal):
            return
        if kind is None:
            self.unknown_signals[type_name[:40]] += 1
            if not dynamic:
                return
        if (signal_id := text(signal, "id")) in self.signals:
            raise problem(signal, f"repeats the id {signal_id}. Use a <signalReference>.")
        self.signals[signal_id] = Signal(kind or SignalKind.UNKNOWN_LIGHT, *road.place(signal))
        self.gates += _gates(signal, road)

    def _add_speed_sign(self, element: Element, road: Road, limit_mps: float) -> None:
        (x, y, heading), z = road.place(element)
        aside_m = number(element, "t")
        heading += (np.pi if aside_m > 0 else 0.0) - number(element, "hdg", 0.0)
        self.speed_signs.append((x, y, heading, z, abs(aside_m), limit_mps))


def _is_no_signal(signal: Element) -> bool:
    """RoadRunner, which made CARLA's towns, also lists stop lines and gates that have no light."""
    if signal.get("type") == "1000011":
        gate = signal.find("userData/vectorSignal[@gateId]")
        return gate is not None and gate.get("signalId") is None
    return signal.get("name", "").startswith("StopLine") and signal.get("dynamic") != "yes"


def _road(element: Element, read_id: Callable[[Element, str], int]) -> Road:
    length_m = number(element, "length")
    if not 0 <= length_m <= MAX_ROAD_M:
        raise problem(element, f"needs a length from 0 to {MAX_ROAD_M:.0f} m.")
    if element.get("rule", "RHT") not in ("RHT", "LHT"):
        raise problem(element, "needs a rule of RHT or LHT.")
    records = sorted(element.iterfind("lanes/laneSection"), key=lambda item: number(item, "s"))
    if len(records) > MAX_SECTIONS:
        raise problem(element, f"has more than {MAX_SECTIONS:,} lane sections. Split it.")
    bounds = [*(min(max(number(record, "s"), 0.0), length_m) for record in records), length_m]
    limits = {
        number(stretch, "s", 0.0): _speed_limit(stretch.find("speed"))
        for stretch in element.iterfind("type")
    }
    outside = element.get("junction", "").strip() in ("", "-1")
    return Road(
        id=read_id(element, "id"),
        name=text(element, "id")[:40],
        rule=element.get("rule"),
        junction_id=-1 if outside else read_id(element, "junction"),
        length_m=length_m,
        line=ReferenceLine(element),
        elevation=Cubics(element.iterfind("elevationProfile/elevation"), "s"),
        lane_offset=Cubics(element.iterfind("lanes/laneOffset"), "s"),
        sections=[
            _section(record, start_s, end_s, limits)
            for record, start_s, end_s in zip(records, bounds, bounds[1:])
        ],
        links={
            link.tag: (link.get("elementType", "road"), read_id(link, "elementId"))
            for link in element.iterfind("link/*")
            if link.tag in ("predecessor", "successor")
        },
    )


def _section(
    element: Element, start_s: float, end_s: float, road_limits: dict[float, float | None]
) -> Section:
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
        links = {end: lane.find(f"link/{end}") for end in ("predecessor", "successor")}
        lanes.append(
            Lane(
                id=lane_id,
                kind=_KINDS.get(lane.get("type", "").lower(), LaneKind.OTHER),
                width=Cubics(widths, "sOffset", start_s),
                outer_marks=_marks(lane, start_s),
                speed_limits=_lane_limits(lane, start_s, end_s, road_limits),
                links={end: integer(link, "id") for end, link in links.items() if link is not None},
                reversed=lane.get("direction") == "reversed",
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


def _lane_limits(
    lane: Element, start_s: float, end_s: float, road_limits: dict[float, float | None]
) -> list[tuple[float, float | None]]:
    """The lane's own limits, and its road's until the first of them."""
    own = {
        start_s + max(number(speed, "sOffset", 0.0), 0.0): limit
        for speed in lane.iterchildren("speed")
        if (limit := _speed_limit(speed))
    }
    first_s = min(own, default=math.inf)
    by_start: dict[float, float | None] = {start_s: None}
    for s, limit_mps in sorted({**road_limits, **own}.items()):
        if (s < first_s or s in own) and (s < end_s or s <= start_s):
            by_start[max(s, start_s)] = limit_mps
    return list(by_start.items())


def _speed_limit(speed: Element | None) -> float | None:
    if speed is None or speed.get("max") == "undefined":
        return None
    if speed.get("max") == "no limit":
        return math.inf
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
        every = -MAX_LANES_ABREAST, MAX_LANES_ABREAST
        return [Gate(text(signal, "id"), road.id, s, *every, signal.get("orientation", ""))]
    return [Gate(text(signal, "id"), road.id, s, first, last) for first, last in spans]
