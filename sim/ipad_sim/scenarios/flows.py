"""Scenarios in which the ego must cross or join a stream."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ipad_sim.core.arrays import Floats
from ipad_sim.episode.corridor import trace
from ipad_sim.episode.hazard import SetupError
from ipad_sim.episode.stage import Script, Stage, forever
from ipad_sim.episode.traffic import CRUISE_MPS
from ipad_sim.maps import LaneKind, Waypoint
from ipad_sim.maps.tables import LEFT
from ipad_sim.scenarios import bodies
from ipad_sim.scenarios.junction import Junction, exit_from
from ipad_sim.scenarios.lights import red_then_green
from ipad_sim.scenarios.places import (
    ahead,
    beside,
    cycle_line,
    line_between,
    require_right_hand_traffic,
    same_way,
    short_of_junction,
)
from ipad_sim.scenarios.stream import Stream
from ipad_sim.world.paths import TRACE_JUNCTION

_SINK_M = 2.0
_EXIT_ROOM_M = 20.0
_NO_SINK_M = 150.0
_FASTEST_MPS = 50.0


def _line(source: Waypoint, sink: Waypoint) -> Floats:
    """Vehicles that cannot reach their sink keep to their lane, as CARLA's do."""
    line = line_between(source, sink)
    return trace(source, _NO_SINK_M) if line is None else line


def _speed_and_gaps(stage: Stage) -> tuple[float, tuple[float, float]]:
    speed_mps = stage.number("flow_speed", 10, 0.1, _FASTEST_MPS)
    return speed_mps, stage.gaps("source_dist_interval", (20, 50))


def _ends(stage: Stage) -> tuple[Waypoint, Waypoint]:
    return stage.place("start_actor_flow"), stage.place("end_actor_flow")


def _stream(stage: Stage, source: Waypoint, sink: Waypoint, *, filled: bool) -> Stream:
    return Stream(_line(source, sink), *_speed_and_gaps(stage), filled=filled, fills_junctions=True)


def _exit_room_m(stream: Stream) -> float:
    """Enough to put the background traffic beyond a stream's sink."""
    inside = np.flatnonzero(stream.line[:, TRACE_JUNCTION] >= 0)
    return _EXIT_ROOM_M + len(stream.line) - int(inside.max(initial=0))


def _until_at_any(stage: Stage, sinks: Iterable[Waypoint]) -> list[Script]:
    return [stage.until_near(sink.pose, _SINK_M) for sink in sinks]


def join_flow(stage: Stage, *, every_lane: bool = False, from_ramp: bool = False) -> Script:
    """The route joins a stream that is already flowing, and follows it to its sink.

    Args:
        every_lane: Whether the lanes beside the stream's have one too.
        from_ramp: Whether the stream comes from a ramp, so that the ego's road keeps its traffic.
    """
    source, sink = _ends(stage)
    sources, sinks = same_way(source) if every_lane else [source], same_way(sink)
    ends = zip(sources, sinks) if every_lane else [(source, sink)]
    streams = [_stream(stage, start, end, filled=True) for start, end in ends]
    exits = same_way(stage.route_exit()) if from_ramp else []
    yield from stage.until_triggered()

    stage.traffic.prepare_junction(
        clear_junction=not from_ramp,
        clear_ego_entry=True,
        remove_entries=sources,
        remove_exits=exits,
        extend_road_exit_m=_exit_room_m(streams[0]),
    )
    stage.change(stage.traffic, sources_behind=False)
    flowing = [stream.run(stage) for stream in streams]
    yield from stage.with_patience(*_until_at_any(stage, sinks), *flowing)


def highway_exit(stage: Stage) -> Script:
    """The route crosses a stream in the outer lane to leave the road."""
    source, sink = _ends(stage)
    stream = _stream(stage, source, sink, filled=True)
    yield from stage.until_triggered()

    stage.keep(stage.traffic.lane_closed(source, refill=False))
    yield from stage.with_patience(stream.run(stage), stage.until_past_junction())


def leave_interurban_road(stage: Stage) -> Script:
    """The route turns off across a fast stream, which starts at the trigger."""
    source, sink = _ends(stage)
    stream = _stream(stage, source, sink, filled=False)
    yield from stage.until_triggered()

    stage.traffic.prepare_junction(clear_ego_entry=True, remove_entries=[stage.start, source])
    stage.change(stage.traffic, oncoming=False)
    yield from stage.with_patience(stream.run(stage), stage.until_past_junction())


def join_interurban_road(stage: Stage) -> Script:
    """The route crosses one fast stream, and joins another that starts beside the first's sink."""
    source, sink = _ends(stage)
    second_source, second_sink = beside(sink, LEFT), beside(source, LEFT)
    if second_source.kind != LaneKind.DRIVING or second_sink.kind != LaneKind.DRIVING:
        raise SetupError("it needs a driving lane to the left of each end of its flow.")
    streams = [
        _stream(stage, source, sink, filled=False),
        _stream(stage, second_source, second_sink, filled=False),
    ]
    arms = Junction(stage.start).arms
    yield from stage.until_triggered()

    stage.traffic.prepare_junction(
        clear_junction=True,
        clear_ego_entry=True,
        remove_entries=arms,
        remove_exits=[sink],
        extend_road_exit_m=_exit_room_m(streams[0]),
    )
    stage.change(stage.traffic, sources_behind=False, oncoming=False)
    flowing = [stream.run(stage) for stream in streams]
    yield from stage.with_patience(stage.until_past(second_sink.pose, within_m=10.0), *flowing)


def turn_through_flow(stage: Stage, *, left: bool, lights: bool, join: bool = False) -> Script:
    """The ego turns left against an oncoming stream, or right into one that comes from its left.

    Args:
        lights: Whether the ego first waits at a red light, while the stream has green.
        join: Whether the oncoming stream turns right, into the ego's exit.
    """
    speed_mps = stage.number("flow_speed", 20, 0.1, _FASTEST_MPS)
    gaps_m = stage.gaps("source_dist_interval", (25, 50))
    junction = Junction(stage.start)
    if left:
        arms = junction.arms_from("opposite")
        arm, before_s, after_s = arms[stage.rng.integers(len(arms))], 4.0, 2.5
    else:
        arm, before_s, after_s = same_way(junction.arms_from("left")[0])[-1], 5.0, 3.0
    source = short_of_junction(arm, -before_s * speed_mps)
    sink = short_of_junction(exit_from(arm, rightmost=join), after_s * speed_mps)
    stream = Stream(_line(source, sink), speed_mps, gaps_m, filled=not left)
    signals = red_then_green(stage, junction, arm) if lights else forever()
    yield from stage.until_triggered()

    stage.traffic.prepare_junction(
        clear_junction=True,
        clear_ego_entry=True,
        remove_entries=same_way(source),
        remove_exits=same_way(sink) if left else [],
        stop_entries=not lights,
        extend_road_exit_m=after_s * speed_mps + _EXIT_ROOM_M,
    )
    if left:
        stage.change(stage.traffic, oncoming=False)
    yield from stage.with_patience(stage.until_past_junction(and_m=10), stream.run(stage), signals)


def cross_bicycles(stage: Stage) -> Script:
    """The route crosses a cycle lane full of fast bicycles."""
    line = cycle_line(stage.place("start_actor_flow", LaneKind.BIKING))
    stream = Stream(line, *_speed_and_gaps(stage), filled=True, body=bodies.random_cyclist)
    junction = Junction(stage.start)
    signals = red_then_green(stage, junction) if junction.has_lights else forever()
    yield from stage.until_triggered()

    stage.traffic.prepare_junction(clear_junction=True, clear_ego_entry=True, stop_entries=True)
    yield from stage.with_patience(stream.run(stage), stage.until_past_junction(), signals)


def invading_turn(stage: Stage) -> Script:
    """Cones narrow the oncoming lane, so its traffic drives partly in the ego's."""
    distance_m = stage.number("distance", 100)
    far = ahead(stage.start, distance_m + 30)
    require_right_hand_traffic(stage.start)
    source, sink = beside(far, LEFT), beside(stage.start, LEFT)
    left_m = stage.number("offset", 0.25, -5, 5) + sink.width_m / 2 - 0.7
    stream = Stream(_line(source, sink), CRUISE_MPS, (40, 40), careful=True, left_m=left_m)
    cones = [ahead(source, 15 + along_m) for along_m in np.arange(0, distance_m / 2, 5)]
    yield from stage.until_triggered()

    stage.keep(stage.traffic.lane_closed(stage.start))
    stage.change(stage.traffic, oncoming=False)
    for place in cones:
        stage.put(place, bodies.CONE, left_m=-0.4 * place.width_m)
    yield from stage.with_patience(stream.run(stage), stage.until_past(far.pose, within_m=50.0))
