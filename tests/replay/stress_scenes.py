"""Seeded scenes where the golden set is thin: comfort bounds, red lights and dense traffic.

Each is a winding four-lane road at UTM-sized coordinates, as plain arrays that both our scorer and
the official one are given. `RandomState` is used because its streams never change.
"""

import numpy as np

from ipad_sim.core.geometry import to_world
from ipad_sim.core.scene import Area, Polygons, RoadMap, Scene, StopAreas, Tracks
from ipad_sim.core.vehicle import PACIFICA
from ipad_sim.replay.comfort import sample_past
from ipad_sim.replay.rules import EPDMS
from ipad_sim.replay.scorer import with_reference

KINDS = ("comfort", "lights", "dense")
SEEDS = range(15)
PROPOSALS = 24
LANE_M = 3.6
TIMES_S = np.arange(51) * 0.1
KNOTS_S = np.arange(1, 9) * 0.5


class Road:
    """An arc through the ego's pose. A place on it is `along` the arc and `left` of it."""

    def __init__(self, curvature):
        self.curvature = curvature

    def poses(self, along, left=0.0):
        turn, radius = along * self.curvature, 1 / self.curvature
        x, y = (radius - left) * np.sin(turn), radius - (radius - left) * np.cos(turn)
        return np.stack(np.broadcast_arrays(x, y, turn), axis=-1)

    def strip(self, start, end, right, left):
        along = np.linspace(start, end, 12)
        return np.vstack([self.poses(along, right), self.poses(along[::-1], left)])[:, :2]


def _map(road):
    outlines, areas = [], []
    for start in range(-32, 110, 16):
        outlines.append(road.strip(start, start + 16, -1.5 * LANE_M, 2.5 * LANE_M))
        areas.append(Area.DRIVABLE | Area.INTERSECTION if start == 16 else Area.DRIVABLE)
    # The left lanes come in short pieces, so that a great many lie under the proposals.
    for lane, piece_m in ((1, 1), (0, 48), (2, 2), (-1, 24)):
        for start in range(-24, 110, piece_m):
            sides = (lane - 0.5) * LANE_M, (lane + 0.5) * LANE_M
            outlines.append(road.strip(start, start + piece_m, *sides))
            areas.append(Area.LANE | Area.ROUTE if lane < 1 else Area.LANE)
    return np.array(outlines), np.array(areas)


def _objects(random, road, count, speed):
    is_agent = random.rand(count) < 0.6
    pace = is_agent * (random.rand(count) < 0.85) * (speed + random.uniform(-3, 5, count))
    start = random.uniform(-40, 100, count)
    lane = random.choice([-3, -2, -1, 0, 1, 2, 3], count, p=[0.2, 0.2, 0.1, 0.02, 0.1, 0.18, 0.2])
    drift = (pace != 0) * random.normal(0, 0.25, count)
    if count > 100:  # One touches the ego at present, and one closes in from behind.
        is_agent[:2], start[:2], lane[:2] = True, (0, -12), (0.45, 0)
        pace[:2], drift[:2] = (speed + 0.5, speed + 4), (0.5, 0)
    along = start[:, None] + pace[:, None] * TIMES_S
    left = (lane * LANE_M + random.normal(0, 0.3, count))[:, None] + drift[:, None] * TIMES_S
    in_the_way = (np.abs(left) < 2.7) & (np.abs(along - speed * TIMES_S - 4) < 11)
    left[2:] += 4 * LANE_M * in_the_way[2:].any(axis=1, keepdims=True)  # The human gets through.
    poses = road.poses(along, left)
    poses[..., 2] += random.normal(0, 0.15, (count, 1))
    first, last = random.randint(-60, 30, (count, 1)), random.randint(30, 120, (count, 1))
    first[:2] = 0
    poses[(np.arange(51) < first) | (np.arange(51) > last)] = np.nan
    sizes = np.where(is_agent[:, None], random.uniform((0.6, 0.6), (6, 2.2), (count, 2)), 0.4)
    return poses, sizes, is_agent, np.abs(pace)


def _proposal(random, road, speed, wildness):
    times = np.arange(1, 81) * 0.05
    surge = (
        wildness * random.uniform(0, 18) * np.sin(random.uniform(0.5, 2) * times + random.rand())
    )
    acceleration = (
        random.uniform(-3 - 3 * wildness, 1.5 + 2 * wildness) + random.choice([-1, 1]) * surge
    )
    pace = np.maximum(speed + np.cumsum(acceleration) * 0.05, -4 * (random.rand() < 0.2))
    weave = wildness * random.uniform(0, 5) * (1 - np.cos(random.uniform(1, 4) * times))
    left = random.normal(0, 3) * (times / 4) ** 2 + weave
    poses = road.poses(np.cumsum(pace) * 0.05, left)
    poses[:, 2] += np.arctan2(np.gradient(left, times), np.maximum(np.abs(pace), 2))
    return poses[9::10]


def describe(seed):
    """The arrays of one scene, with its proposals."""
    random, kind = np.random.RandomState(seed), KINDS[seed % len(KINDS)]
    road = Road(random.choice([-1, 1]) / random.uniform(45, 300))
    heading = random.uniform(-np.pi, np.pi) if seed % 2 else np.pi - 0.01
    origin = np.array([*random.uniform((3e5, 1e5), (7e5, 4.7e6)), heading])
    speed = random.uniform(2, 14)
    jolt = (0, 0)
    if kind == "comfort":  # Sensor spikes are the only way to break two of the bounds.
        jolt = [(0.5, 0), (-3, 5), (0, 24), (2, -75), (-1, 0.5)][seed // len(KINDS)]

    past_s = np.array([-1.5, -1.0, -0.5, 0]) - [random.uniform(-1e-3, 1e-3), 0, 0, 0]
    past = np.zeros((4, 11))
    past[:, :3], past[:, 3] = to_world(road.poses(speed * past_s), origin), speed
    past[:, 5:7] = random.normal(0, 0.3, (4, 2))
    past[-1, 4:7] = 0.05, *jolt

    outlines, areas = _map(road)
    lights = [road.strip(s, s + 12, y - 1.8, y + 1.8) for s, y in ((17, 0), (30, -3.6), (9, 3.6))]
    change = random.randint(1, 9, (3, 1)) * 5
    red = (np.arange(41) < change) == (random.rand(3, 1) < 0.6)
    count = {"comfort": 2, "lights": 8, "dense": 160}[kind]
    poses, sizes, is_agent, speeds = _objects(random, road, count, speed)
    wildness = (kind == "comfort") * random.rand(PROPOSALS)
    stops = np.minimum(speed * KNOTS_S, 4) if kind == "lights" and seed > 1 else speed * KNOTS_S
    timestamp_us = 1_630_000_000_000_000 + random.randint(10**9)
    return {
        "times_us": timestamp_us + (past_s * 1e6).astype(np.int64),
        "past": past,
        "outlines": to_world(outlines, origin),
        "areas": areas,
        "centerline": to_world(road.poses(np.arange(-20, 110, 0.5)), origin),
        "lights": to_world(np.array(lights), origin),
        "red": red & (kind == "lights"),
        "track_poses": to_world(poses, origin),
        "track_sizes": sizes,
        "is_agent": is_agent,
        "track_speeds": speeds,
        "reference": to_world(road.poses(speed * random.uniform(0.3, 1) * TIMES_S), origin),
        "human": road.poses(stops),
        "proposals": np.array([_proposal(random, road, speed, each) for each in wildness]),
    }


def build(arrays, rules):
    """Our scene from what `describe` gives."""
    tracks = [arrays[name] for name in ("track_poses", "track_sizes", "is_agent", "track_speeds")]
    scene = Scene(
        road_map=RoadMap(Polygons.from_outlines(arrays["outlines"]), arrays["areas"]),
        vehicle=PACIFICA,
        ego_state=arrays["past"][-1],
        tracks=Tracks(*tracks),
        step_s=rules.step_s,
        red_lights=StopAreas(Polygons.from_outlines(arrays["lights"]), arrays["red"]),
        expert_poses=arrays["human"],
        centerline=arrays["centerline"][:, :2],
        past_states=sample_past(arrays["times_us"], arrays["past"]) if rules is EPDMS else None,
        timestamp_us=int(arrays["times_us"][-1]),
    )
    return with_reference(scene, arrays["reference"], rules)
