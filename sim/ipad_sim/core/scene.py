"""One moment of driving and its future, as plain arrays.

Positions are in any one right-handed world frame unless a field says otherwise. Each part checks
its arrays when it is made, because compiled loops read them: do not change an array afterwards.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntFlag
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ipad_sim.core.arrays import Bools, Floats, Ints
from ipad_sim.core.errors import InputError
from ipad_sim.core.vehicle import Vehicle

# Columns of an ego state, after X, Y and HEADING of the rear axle. Vectors are in the ego frame.
VX, VY, AX, AY, STEERING, STEERING_RATE, YAW_RATE, YAW_ACCELERATION = range(3, 11)
STATE_SIZE = 11
MAX_MAGNITUDE = 1e9
"""No coordinate or state comes near this, and products of such numbers stay finite."""
_MAX_TIMESTAMP_US = 2**53


class Area(IntFlag):
    """What a map polygon counts as. One polygon may be several of these."""

    DRIVABLE = 1
    """Road surface. For NAVSIM: roadblocks, intersections and car parks, but not lanes."""
    LANE = 2
    """A lane or lane connector."""
    ROUTE = 4
    """A lane that belongs to the route."""
    INTERSECTION = 8


def _own_array(
    owner: object, name: str, dtype: DTypeLike, shape: tuple[int | None, ...], gaps: bool = False
) -> NDArray[Any]:
    """Check a field's shape and values, and give it the one layout that the kernels take."""
    array = np.ascontiguousarray(getattr(owner, name), dtype=dtype)
    if not (array.flags.writeable and array.flags.aligned):
        array = array.copy()
    if array.ndim != len(shape) or any(n not in (None, m) for n, m in zip(shape, array.shape)):
        wanted = str(shape).replace("None", "any")
        raise InputError(
            f"{type(owner).__name__}.{name} must have shape {wanted}, not {array.shape}."
        )
    if array.size and array.dtype.kind == "f":
        largest = (np.fmax if gaps else np.maximum).reduce(np.abs(array), axis=None, initial=0.0)
        if not largest < MAX_MAGNITUDE:
            raise InputError(f"{type(owner).__name__}.{name} holds the value {largest}.")
    object.__setattr__(owner, name, array)
    return array


def _offsets(counts: ArrayLike) -> Ints:
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def _ranges(starts: Ints, chosen: Ints) -> tuple[Ints, Ints]:
    """The items of the chosen ranges, one range after another, and where each now starts."""
    counts = starts[chosen + 1] - starts[chosen]
    offsets = _offsets(counts)
    return np.repeat(starts[chosen] - offsets[:-1], counts) + np.arange(offsets[-1]), offsets


@dataclass(frozen=True, eq=False)
class Polygons:
    """P polygons with holes, packed together.

    Attributes:
        vertices: (V, 2). Each ring is closed: its last vertex repeats its first.
        ring_starts: (R + 1,), where each ring begins in `vertices`.
        polygon_starts: (P + 1,), where each polygon begins among the rings; its outline is first.
        bounds: (P, 4) least x, least y, greatest x, greatest y. Derived.
    """

    vertices: Floats
    ring_starts: Ints
    polygon_starts: Ints
    bounds: Floats = field(init=False)

    def __post_init__(self) -> None:
        vertices = _own_array(self, "vertices", np.float64, (None, 2))
        rings = _own_array(self, "ring_starts", np.int64, (None,))
        polygons = _own_array(self, "polygon_starts", np.int64, (None,))
        for starts, end in ((rings, len(vertices)), (polygons, len(rings) - 1)):
            ordered = len(starts) and (starts[1:] > starts[:-1]).all()
            if not ordered or starts[0] != 0 or starts[-1] != end:
                raise InputError("Polygon offsets must rise from 0 to the number of their items.")
        if (vertices[rings[:-1]] != vertices[rings[1:] - 1]).any():
            raise InputError("Each polygon ring must end at its first vertex.")
        first = rings[polygons[:-1]]
        corners = [extreme.reduceat(vertices, first) for extreme in (np.minimum, np.maximum)]
        object.__setattr__(self, "bounds", np.concatenate(corners, axis=1))

    def __len__(self) -> int:
        return len(self.bounds)

    @classmethod
    def from_outlines(cls, outlines: Sequence[Floats]) -> Polygons:
        """Polygons without holes from their outlines (n, 2), which need not be closed."""
        rings = [part for outline in outlines for part in (outline, outline[:1])]
        return cls(
            np.concatenate(rings) if rings else np.empty((0, 2)),
            _offsets([len(outline) + 1 for outline in outlines]),
            np.arange(len(outlines) + 1),
        )

    @classmethod
    def from_shapely(cls, geometries: Sequence[Any] | NDArray[np.object_]) -> Polygons:
        """Pack Shapely polygons. The parts of a multipolygon stay one item."""
        import shapely

        parts, owners = shapely.get_parts(np.asarray(geometries, dtype=object), return_index=True)
        rings, ring_parts = shapely.get_rings(parts, return_index=True)
        return cls(
            shapely.get_coordinates(rings),
            _offsets(shapely.get_num_coordinates(rings)),
            _offsets(np.bincount(owners[ring_parts], minlength=len(geometries))),
        )

    def take(self, indices: Ints) -> Polygons:
        """Some of the polygons, in the order given."""
        rings, polygon_starts = _ranges(self.polygon_starts, indices)
        vertices, ring_starts = _ranges(self.ring_starts, rings)
        return Polygons(self.vertices[vertices], ring_starts, polygon_starts)

    def rings(self, index: int) -> list[Floats]:
        """The closed rings (n, 2) of one polygon. Inside means within an odd number of them."""
        starts = self.ring_starts[self.polygon_starts[index] : self.polygon_starts[index + 1] + 1]
        return [self.vertices[start:end] for start, end in zip(starts, starts[1:])]


@dataclass(frozen=True, eq=False)
class RoadMap:
    """The ground. Many scenes can share one: scoring reads only the polygons near the proposals.

    Attributes:
        polygons: P of them.
        areas: (P,), the `Area` flags of each.
    """

    polygons: Polygons
    areas: Ints

    def __post_init__(self) -> None:
        _own_array(self, "areas", np.uint8, (len(self.polygons),))


@dataclass(frozen=True, eq=False)
class Tracks:
    """A objects at S steps, of which the first is the present.

    Attributes:
        poses: (A, S, 3) x, y, heading of each box's centre; NaN while the object does not exist.
        sizes_m: (A, 2) length and width.
        is_agent: (A,), true for vehicles, bicycles and pedestrians, false for cones and the like.
        speeds_mps: (A,), at each object's first step.
        ids: (A,) names for reports; when empty, a track goes by its index.
        kinds: (A,) of `ObjectKind`, for reports; None if the source does not say.
        brakes: (A,), whether each would brake for an ego in its way; None if all would.
    """

    poses: Floats
    sizes_m: Floats
    is_agent: Bools
    speeds_mps: Floats
    ids: tuple[str, ...] = ()
    kinds: Ints | None = None
    brakes: Bools | None = None

    def __post_init__(self) -> None:
        count = len(_own_array(self, "poses", np.float64, (None, None, 3), gaps=True))
        _own_array(self, "sizes_m", np.float64, (count, 2))
        _own_array(self, "is_agent", np.bool_, (count,))
        _own_array(self, "speeds_mps", np.float64, (count,))
        if self.brakes is not None:
            _own_array(self, "brakes", np.bool_, (count,))
        if self.kinds is not None:
            _own_array(self, "kinds", np.int64, (count,))
        if len(self.ids) not in (0, count):
            raise InputError(f"Tracks has {count} objects but {len(self.ids)} ids.")

    def name(self, index: int) -> str:
        """What reports call a track."""
        return self.ids[index] if self.ids else str(index)


@dataclass(frozen=True, eq=False)
class StopAreas:
    """Ground that the ego must keep out of at some steps.

    Attributes:
        polygons: P of them.
        active: (P, S), true while the light is red or the sign has not been honoured.
    """

    polygons: Polygons
    active: Bools

    def __post_init__(self) -> None:
        _own_array(self, "active", np.bool_, (len(self.polygons), None))


@dataclass(frozen=True, eq=False)
class Traffic:
    """How reactive traffic starts: V of a scene's A tracks are driven, and K are parked.

    Attributes:
        is_vehicle: (A,). Other tracks are replayed from the log.
        in_present_frame: (A,), false for tracks that are first sighted later.
        parked: (K,) rows of the tracks.
        driven: (V,) rows of the tracks, in the order in which they take turns.
        start_poses: (V, 3), moved to their lanes' baselines.
        start_progress_m: (V,), along those.
        target_speeds_mps: (V,).
        paths: (P, 4) x, y, unwrapped heading and arc length, for one vehicle after another.
        path_starts: (V + 1,), where each vehicle's path begins.
        failure: Why NAVSIM's traffic cannot run in this scene; empty if it can.
    """

    is_vehicle: Bools
    in_present_frame: Bools
    parked: Ints
    driven: Ints
    start_poses: Floats
    start_progress_m: Floats
    target_speeds_mps: Floats
    paths: Floats
    path_starts: Ints
    failure: str = ""

    def __post_init__(self) -> None:
        tracks = len(_own_array(self, "is_vehicle", np.bool_, (None,)))
        _own_array(self, "in_present_frame", np.bool_, (tracks,))
        for name in ("parked", "driven"):
            rows = _own_array(self, name, np.int64, (None,))
            if len(rows) and not 0 <= rows.min() <= rows.max() < tracks:
                raise InputError(f"Traffic.{name} must be rows of the {tracks} tracks.")
        count = len(self.driven)
        _own_array(self, "start_poses", np.float64, (count, 3))
        _own_array(self, "start_progress_m", np.float64, (count,))
        _own_array(self, "target_speeds_mps", np.float64, (count,))
        paths = _own_array(self, "paths", np.float64, (None, 4))
        starts = _own_array(self, "path_starts", np.int64, (count + 1,))
        too_short = not self.failure and (starts[1:] - starts[:-1] < 2).any()
        if too_short or starts[0] != 0 or starts[-1] != len(paths):
            raise InputError("Traffic.path_starts must give each vehicle at least two vertices.")


@dataclass(frozen=True, eq=False)
class Scene:
    """All that scoring needs to know. Rules that need a missing optional part refuse the scene.

    Attributes:
        road_map: The ground around the ego.
        vehicle: The ego's size.
        ego_state: (11,) at present. Sources that lack the later columns leave them zero.
        tracks: The other objects.
        step_s: Time between the steps of `tracks`, `red_lights` and `stop_signs`.
        red_lights: Where red lights forbid driving.
        stop_signs: Where stop signs do.
        expert_poses: (T, 3) rear-axle poses in the ego frame at `expert_dt_s`, twice that, and so
            on: what the human or the expert did. NAVSIM's synthetic scenes have none.
        expert_dt_s: Time between those poses.
        centerline: (C, 2), along which NAVSIM measures progress.
        past_states: (H, 11) ego states `step_s` apart, oldest first, for history comfort.
        reference_poses: (S, 3) rear-axle poses of PDM-Closed's plan from the present on.
        reference_progress_m: That plan's progress, times its multiplier sub-scores.
        prepared_for: The name of the only rules under which the reference holds, if any.
        token: Names the scene in messages.
        timestamp_us: The log's clock, which NAVSIM's resampling rounds to.
        traffic: For scoring with reactive traffic.
    """

    road_map: RoadMap
    vehicle: Vehicle
    ego_state: Floats
    tracks: Tracks
    step_s: float
    red_lights: StopAreas | None = None
    stop_signs: StopAreas | None = None
    expert_poses: Floats | None = None
    expert_dt_s: float = 0.5
    centerline: Floats | None = None
    past_states: Floats | None = None
    reference_poses: Floats | None = None
    reference_progress_m: float | None = None
    prepared_for: str | None = None
    token: str = ""
    timestamp_us: int = 0
    traffic: Traffic | None = None

    def __post_init__(self) -> None:
        _own_array(self, "ego_state", np.float64, (STATE_SIZE,))
        for name, columns, least in (
            ("expert_poses", 3, 1),
            ("centerline", 2, 2),
            ("past_states", STATE_SIZE, 0),
            ("reference_poses", 3, 2),
        ):
            if getattr(self, name) is None:
                continue
            if len(_own_array(self, name, np.float64, (None, columns))) < least:
                raise InputError(f"Scene.{name} needs at least {least} rows.")
        if self.traffic is not None and len(self.traffic.is_vehicle) != len(self.tracks.poses):
            raise InputError("Scene.traffic is for other tracks than the scene's.")
        vehicle = self.vehicle
        lengths_m = vehicle.length_m, vehicle.width_m, vehicle.wheelbase_m
        sized = all(0 < length < MAX_MAGNITUDE for length in lengths_m)
        if not (sized and abs(vehicle.rear_axle_to_centre_m) < MAX_MAGNITUDE):
            raise InputError(f"A scene cannot have the ego {vehicle}.")
        if not abs(self.timestamp_us) < _MAX_TIMESTAMP_US:
            raise InputError(f"Scene.timestamp_us is {self.timestamp_us}. Is it in microseconds?")
        if not (0 < self.step_s < np.inf and 0 < self.expert_dt_s < np.inf):
            raise InputError("A scene's step_s and expert_dt_s must be positive.")
        if not 0 <= (self.reference_progress_m or 0) < np.inf:
            raise InputError(f"Scene.reference_progress_m is {self.reference_progress_m}.")

    def __repr__(self) -> str:
        return f"Scene({self.token!r}, prepared_for={self.prepared_for!r})"
