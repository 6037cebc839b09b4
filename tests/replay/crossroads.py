"""A made-up city of crossroads, and seeded scenes of busy traffic in it, as NAVSIM's files.

The crossroads differ in direction, bends, speed limits and the spacing of their baselines' points.
"""

import json
from collections import defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np
import pyogrio.raw
import pyproj
import shapely

from ipad_sim.core.geometry import rotate, to_local, to_world
from ipad_sim.datasets.navsim.logs import CAMERA_KEYS
from tests.navsim.navsim_data import write_log

LOCATION = "us-ma-boston"
_OTHER_CITIES = ("sg-one-north", "us-nv-las-vegas-strip", "us-pa-pittsburgh-hazelwood")
_CAMERA = {
    "data_path": "",
    "cam_intrinsic": np.eye(3),
    "sensor2lidar_rotation": np.eye(3),
    "sensor2lidar_translation": np.zeros(3),
}
PRESENT, FRAMES = 3, 12
_ORIGIN = np.array([331_000.0, 4_690_000.0])
_SPACINGS_M = (0.25, 0.5, 1.0, 2.0)
_DIRECTIONS_RAD = (0.3, np.pi - 0.02, -1.2, 2.0)
_JUNCTION_M, _ARM_M = 14.0, 90.0
_WIDTHS_M = (3.5, 3.5), (3.5, 3.5), (3.0, 8.0), (3.5, 3.5)  # By arm: the inner and outer lane.


class Way(NamedTuple):
    """A lane or connector."""

    id: int
    block: int
    line: shapely.LineString
    width_m: float


class Crossroads(NamedTuple):
    """Ways by (arm, lane), and for connectors by (arm, lane, the arm that they lead to)."""

    centre: np.ndarray
    incoming: dict
    outgoing: dict
    connectors: dict


def _resampled(points, spacing_m, random):
    line = shapely.LineString(points)
    count = max(4, round(line.length / spacing_m))
    places = np.arange(count + 1) + np.pad(random.uniform(-0.3, 0.3, count - 1), 1)
    return shapely.LineString(
        shapely.get_coordinates(line.interpolate(places / count, normalized=True))
    )


def _crossroads(site):
    random, ids = np.random.default_rng(site), iter(range(1000 * site + 1000, 10**6))
    centre = np.array([*(_ORIGIN + 600 * site), _DIRECTIONS_RAD[site]])
    incoming, outgoing, connectors, ends = {}, {}, {}, {}
    for arm, widths_m in enumerate(_WIDTHS_M):
        along_m = np.linspace(0, _ARM_M, 900)
        headings = random.choice([0, 0.012, -0.02]) * np.maximum(along_m - 10, 0)
        axis = np.cumsum(0.1 * np.c_[np.cos(headings), np.sin(headings)], axis=0)
        axis += [_JUNCTION_M - 0.1, 0]
        left = np.c_[-np.sin(headings), np.cos(headings)]
        for ways, side in ((incoming, 1), (outgoing, -1)):
            block = next(ids)
            for lane, width_m in enumerate(widths_m):
                offset_m = side * (sum(widths_m[:lane]) + width_m / 2)
                points = to_world(rotate(axis + offset_m * left, arm * np.pi / 2), centre)
                ends[side, arm, lane] = points[0], (points[0] - points[1]) * 10
                line = _resampled(points[::-side], _SPACINGS_M[site], random)
                ways[arm, lane] = Way(next(ids), block, line, width_m)
    for arm in range(4):
        for turn, lanes in ((1, [1]), (2, [0, 1]), (3, [0])):
            block, goal = next(ids), (arm + turn) % 4
            for lane in lanes:
                (start, inward), (end, back) = ends[1, arm, lane], ends[-1, goal, lane]
                pull_m, t = 0.4 * np.hypot(*(end - start)), np.linspace(0, 1, 300)[:, None]
                curve = (1 - t) ** 3 * start + 3 * t * (1 - t) ** 2 * (start + pull_m * inward)
                curve += 3 * t**2 * (1 - t) * (end + pull_m * back) + t**3 * end
                line = _resampled(curve, _SPACINGS_M[site], random)
                connectors[arm, lane, goal] = Way(next(ids), block, line, 3.5)
    return Crossroads(centre, incoming, outgoing, connectors)


@cache
def city():
    return [_crossroads(site) for site in range(len(_SPACINGS_M))]


def _outline(*ways, margin_m=0.0):
    strips = [way.line.buffer(way.width_m / 2 + margin_m, cap_style="flat") for way in ways]
    return shapely.union_all(strips).simplify(0.02)


def _layers():
    """By the name of each of nuPlan's layers, its rows."""
    layers, random = defaultdict(list), np.random.default_rng(0)

    def add(layer, shape, fid=None, **columns):
        layers[layer].append({"shape": shape, "fid": fid or len(layers[layer]) + 1, **columns})

    def with_baseline(way, **owner):
        add(
            "baseline_paths", way.line, **{"lane_fid": np.nan, "lane_connector_fid": np.nan} | owner
        )
        return {"speed_limit_mps": random.choice([np.nan, 5.0, 9.0, 14.0])}

    sides = {"left_boundary_fid": 1, "right_boundary_fid": 1}
    for number, site in enumerate(city(), start=1):
        square = to_world(shapely.get_coordinates(shapely.box(-14, -14, 14, 14)), site.centre)
        add("intersections", shapely.Polygon(square), number)
        add("carpark_areas", shapely.Polygon(square + 40))
        add("boundaries", shapely.LineString(square))
        blocks = defaultdict(list)
        for (_, lane), way in [*site.incoming.items(), *site.outgoing.items()]:
            blocks[way.block].append(way)
            columns = with_baseline(way, lane_fid=way.id) | sides | {"lane_index": lane}
            add(
                "lanes_polygons",
                _outline(way),
                way.id,
                lane_fid=way.id,
                lane_group_fid=way.block,
                **columns,
            )
        for block, ways in blocks.items():
            add("lane_groups_polygons", _outline(*ways, margin_m=0.3), block)
        links = defaultdict(list)
        for (arm, lane, goal), way in site.connectors.items():
            before, after = site.incoming[arm, lane], site.outgoing[goal, lane]
            links[way.block, before.block, after.block].append(way)
            columns = with_baseline(way, lane_connector_fid=way.id)
            columns |= {"exit_lane_fid": before.id, "entry_lane_fid": after.id}
            add("lane_connectors", way.line, way.id, lane_group_connector_fid=way.block, **columns)
            add(
                "gen_lane_connectors_scaled_width_polygons",
                _outline(way),
                lane_connector_fid=way.id,
                **sides,
            )
        for (block, before, after), ways in links.items():
            columns = {"from_lane_group_fid": before, "to_lane_group_fid": after}
            add(
                "lane_group_connectors",
                _outline(*ways, margin_m=0.3).convex_hull,
                block,
                intersection_fid=number,
                **columns,
            )
    for name in ("generic_drivable_areas", "crosswalks", "road_segments", "walkways"):
        add(name, shapely.box(*(_ORIGIN - 900), *(_ORIGIN - 899)))
    add("stop_polygons", shapely.box(*(_ORIGIN - 900), *(_ORIGIN - 899)), stop_polygon_type_fid=0)
    return layers


def write_maps(root):
    path = root / LOCATION / "1.0.0" / "map.gpkg"
    path.parent.mkdir(parents=True)
    listing = {name: {"version": "1.0.0", "layers": {}} for name in (LOCATION, *_OTHER_CITIES)}
    (root / "nuplan-maps-v1.0.json").write_text(json.dumps(listing))
    settings = np.array([["projectedCoordSystem"], ["epsg:32619"]], dtype=object)
    pyogrio.raw.write(path, None, list(settings), ["key", "value"], layer="meta")
    degrees = pyproj.Transformer.from_crs("EPSG:32619", "EPSG:4326", always_xy=True)
    for name, rows in _layers().items():
        columns = {key: np.array([row[key] for row in rows]) for key in rows[0]}
        shapes = shapely.transform(
            columns.pop("shape"), lambda points: np.column_stack(degrees.transform(*points.T))
        )
        options = {"layer": name, "geometry_type": "Unknown", "crs": "EPSG:4326"}
        pyogrio.raw.write(path, shapely.to_wkb(shapes), [*columns.values()], [*columns], **options)
    for name in _OTHER_CITIES:  # The devkit opens all four.
        (root / name).symlink_to(LOCATION)


def _poses_along(line, along_m):
    here, ahead = (
        shapely.get_coordinates(line.interpolate(np.clip(along_m, 0, line.length - 0.2) + lead_m))
        for lead_m in (0, 0.1)
    )
    return np.column_stack([here, np.arctan2(*(ahead - here).T[::-1])])


def _objects(random, site, route_line, ego_m):
    """Each object's name, pose at present, size, speed, and the frames in which it is sighted."""
    always, objects = range(FRAMES), []

    def add(line, along_m, aside_m=0.0, turn=0.0, name="vehicle", speed=None, frames=always):
        (pose,) = _poses_along(line, np.array([along_m]))
        pose = to_world(np.array([0, aside_m, turn + random.normal(0, 0.05)]), pose)
        size = (random.uniform(4, 5.2), 1.9) if random.random() < 0.85 else (11.0, 2.9)
        speed = random.choice([0.0, *random.uniform(0, 13, 2)]) if speed is None else speed
        objects.append((name, pose, size if name == "vehicle" else (0.6, 0.6), speed, frames))

    for way in random.permutation(np.array([*site.connectors.values()], object))[:3]:
        add(way[2], random.uniform(0, way[2].length), random.normal(0, 0.4))
    crossing = [way.line for way in site.connectors.values() if way.line.crosses(route_line)]
    if crossing:  # About to pull out across the route, unless the ego is in its way.
        line = crossing[random.integers(len(crossing))]
        meeting_m = line.project(shapely.get_geometry(line.intersection(route_line), 0))
        add(line, meeting_m - random.uniform(4, 9), speed=random.choice([0, 1.5]))
    lanes = [*site.incoming.values(), *site.outgoing.values()]
    for way in (lanes[index] for index in random.integers(len(lanes), size=3)):
        turn = np.pi * (random.random() < 0.2)
        add(way.line, random.uniform(0, _ARM_M), random.uniform(-0.5, 0.5) * way.width_m, turn)
    add(route_line, ego_m - random.uniform(2, 14), random.normal(0, 0.3))
    add(route_line, ego_m - random.uniform(14, 25), random.normal(0, 0.3))
    add(route_line, ego_m + random.uniform(-8, 30), random.choice([-3.5, 0, 3.5]))
    kerb_m = ego_m + random.uniform(5, 25)
    for _ in range(2):
        add(route_line, kerb_m + random.uniform(0, 9), random.uniform(-7, -2), speed=0.0)
    add(route_line, ego_m + 15, frames=range(PRESENT + 2, FRAMES))
    add(route_line, ego_m + random.uniform(0, 30), random.uniform(-6, 6), 1.5, "pedestrian", 1.0)
    once = [PRESENT + random.integers(3)]
    add(route_line, ego_m + random.uniform(0, 40), random.normal(0, 3), 0, "traffic_cone", 0, once)
    return [objects[index] for index in random.permutation(len(objects))]


def describe(seed):
    """A log's frames, whose fourth is the scene, and proposals (4, 8, 3) for it."""
    random = np.random.default_rng(seed)
    site = city()[seed % len(city())]
    arm, lane, goal = list(site.connectors)[random.integers(len(site.connectors))]
    route = site.incoming[arm, lane], site.connectors[arm, lane, goal], site.outgoing[goal, lane]
    line = shapely.LineString(np.concatenate([way.line.coords for way in route]))
    ego_m, speed = _ARM_M + random.uniform(-22, 4), random.uniform(1, 10)
    times_s = (np.arange(FRAMES) - PRESENT) / 2
    egos = _poses_along(line, ego_m + speed * times_s)
    objects, frames = _objects(random, site, line, ego_m), []
    for frame, (time_s, ego) in enumerate(zip(times_s, egos)):
        seen = [(row, *item) for row, item in enumerate(objects) if frame in item[-1]]
        boxes, velocities = np.zeros((len(seen), 7)), np.zeros((len(seen), 3))
        for at, (_, _, pose, size, object_speed, _) in enumerate(seen):
            x, y, heading = to_local(to_world(np.array([object_speed * time_s, 0, 0]), pose), ego)
            boxes[at] = x, y, 1, *size, 1.6, heading
            velocities[at, :2] = object_speed * np.cos(heading), object_speed * np.sin(heading)
        tokens = [f"{item[0]:016x}" for item in seen]
        frames.append(
            {
                "token": f"{seed:012x}{frame:04x}",
                "scene_token": f"{seed:016x}",
                "log_name": f"crossroads-{seed}",
                "timestamp": 1_630_000_000_000_000 + 10**8 * seed + 500_000 * frame,
                "map_location": LOCATION,
                "roadblock_ids": [str(way.block) for way in route],
                "ego2global_translation": np.array([*ego[:2], 0]),
                "ego2global_rotation": np.array([np.cos(ego[2] / 2), 0, 0, np.sin(ego[2] / 2)]),
                "ego_dynamic_state": [speed, 0.0, 0.0, 0.0],
                "traffic_lights": [(route[1].id, seed % 7 == 0 and frame > PRESENT + 3)],
                "driving_command": np.array([0, 1, 0, 0]),
                "cams": dict.fromkeys(CAMERA_KEYS.values(), _CAMERA),
                "lidar_path": "",
                "anns": {
                    "gt_boxes": boxes,
                    "gt_names": np.array([item[1] for item in seen]),
                    "gt_velocity_3d": velocities,
                    "track_tokens": tokens,
                    "instance_tokens": tokens,
                },
            }
        )

    proposals = []
    for acceleration, aside_m in ((-3, 0), (-0.5, 0), (2, 0), (0.5, random.uniform(-4, 4))):
        future_s = np.minimum(
            times_s[PRESENT + 1 :], -speed / acceleration if acceleration < 0 else 4
        )
        poses = _poses_along(line, ego_m + speed * future_s + acceleration * future_s**2 / 2)
        poses = to_world(np.outer(np.minimum(future_s / 2, 1), [0, aside_m, 0]), poses)
        proposals.append(to_local(poses, egos[PRESENT]))
    return frames, np.array(proposals)


def write_root(root, seeds):
    """A data root with the split `scenes.yaml`. Return each scene's proposals, by its token."""
    write_maps(root / "maps")
    proposals = {}
    for seed in seeds:
        frames, proposals[f"{seed:012x}{PRESENT:04x}"] = describe(seed)
        write_log(root / "navsim_logs" / "test" / f"crossroads-{seed}.pkl", frames)
    scene_filter = {"num_history_frames": PRESENT + 1, "num_future_frames": FRAMES - PRESENT - 1}
    (root / "scenes.yaml").write_text(json.dumps(scene_filter))
    return proposals
