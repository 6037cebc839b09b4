"""A data root of our own making, with the quirks that upstream's readers and writer allow for."""

import json
import pickle
import sqlite3
from contextlib import closing

import numpy as np
import pyogrio.raw
import pyproj
import shapely

ORIGIN = np.array([664_000.0, 3_998_000.0])
SPEED_MPS = 8.0
LOG = "2021.05.25.14.16.10_veh-35_00083_00485"
LOCATION = "us-nv-las-vegas-strip"
TOKENS = [f"{number:015x}e" for number in range(16)]
SCENES = TOKENS[3:6]


def make_download(root):
    """The split `navtest`: three scenes of a drive down one lane, towards a van parked in it."""
    _write_map(root / "maps" / LOCATION / "9.15.1915" / "map.gpkg")
    listing = {LOCATION: {"version": "9.15.1915", "layers": {}}}
    (root / "maps" / "nuplan-maps-v1.0.json").write_text(json.dumps(listing))
    log = root / "navsim_logs" / "test" / f"{LOG}.pkl"
    log.parent.mkdir(parents=True)
    log.write_bytes(pickle.dumps(_frames(), protocol=5))
    config = root / "config" / "train_test_split"
    (config / "scene_filter").mkdir(parents=True)
    (config / "navtest.yaml").write_text("defaults:\n  - scene_filter: navtest\ndata_split: test")
    (config / "scene_filter" / "navtest.yaml").write_text(
        f"frame_interval: 1\nlog_names: [{LOG}]\ntokens: {SCENES}"
    )
    return root


def _frames():
    """The frames share calibration arrays. One has no objects, so its names are of type float."""
    calibration = {
        "sensor2lidar_rotation": np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]]),
        "sensor2lidar_translation": np.array([1.6, 0.0, 1.5]),
        "cam_intrinsic": np.array([[1500.0, 0, 960], [0, 1500, 540], [0, 0, 1]]),
    }
    frames = []
    for number, token in enumerate(TOKENS):
        x = 10 + SPEED_MPS * number / 2
        can_bus = np.array([*(ORIGIN + np.array([x, 0])), 600, 1, 0, 0, 0])
        vans = ["parked-van"] * (number != 7)
        frames.append(
            {
                "token": token,
                "timestamp": 1_621_952_170_000_000 + 500_000 * number,
                "map_location": LOCATION,
                "roadblock_ids": ["101", "201", "102"],
                "ego2global_translation": can_bus[:3],
                "ego2global_rotation": can_bus[3:],
                "ego_dynamic_state": [SPEED_MPS, 0.0, 0.0, 0.0],
                "traffic_lights": [(401, False)],
                "driving_command": np.array([0, 1, 0, 0]),
                "cams": {"CAM_F0": {"data_path": f"{LOG}/CAM_F0/{token}.jpg", **calibration}},
                "anns": {
                    "gt_boxes": np.array([[67 - x, 0, 1, 5, 2, 2, 0]] * len(vans)).reshape(-1, 7),
                    "gt_names": np.array(["vehicle"] * len(vans)),
                    "gt_velocity_3d": np.zeros((len(vans), 3)),
                    "track_tokens": vans,
                },
            }
        )
    return frames


def _write_map(path):
    """In degrees, with heights, an id as text, empty cells, and a header that GDAL remarks on."""
    path.parent.mkdir(parents=True)
    degrees = pyproj.Transformer.from_crs("EPSG:32611", "EPSG:4326", always_xy=True)

    def layer(name, shapes, **columns):
        shapes = shapely.transform(
            np.array(shapes, dtype=object),
            lambda points: np.column_stack(degrees.transform(*(points + ORIGIN).T)),
        )
        pyogrio.raw.write(
            path,
            shapely.to_wkb(shapely.force_3d(shapes, 600)),
            [np.array(values) for values in columns.values()],
            list(columns),
            layer=name,
            geometry_type="Unknown",
            crs="EPSG:4326",
        )

    stretches = (0, 80), (100, 300), (80, 100)
    *roads, junction = (shapely.box(start, -2, end, 2) for start, end in stretches)
    *lines, link = (shapely.LineString([(s, 0), (e, 0)]).segmentize(1) for s, e in stretches)
    settings = np.array([["projectedCoordSystem"], ["epsg:32611"]], dtype=object)
    pyogrio.raw.write(path, None, list(settings), ["key", "value"], layer="meta")
    layer("lane_groups_polygons", roads, fid=[101, 102])
    layer(
        "lane_group_connectors",
        [junction],
        fid=[201],
        from_lane_group_fid=[101],
        to_lane_group_fid=[102],
    )
    layer(
        "lanes_polygons",
        roads,
        fid=[301, 302],
        speed_limit_mps=[SPEED_MPS, np.nan],
        lane_group_fid=[101, 102],
    )
    layer(
        "lane_connectors",
        [link],
        fid=[401],
        exit_lane_fid=[301],
        entry_lane_fid=[302],
        lane_group_connector_fid=[201],
        speed_limit_mps=[np.nan],
    )
    as_text = np.array(["401"], dtype=object)
    layer("gen_lane_connectors_scaled_width_polygons", [junction], lane_connector_fid=as_text)
    layer(
        "baseline_paths",
        [*lines, link],
        lane_fid=[301, 302, np.nan],
        lane_connector_fid=[np.nan, np.nan, 401],
    )
    layer("intersections", [junction], fid=[501])
    layer("carpark_areas", [shapely.box(0, 5, 20, 20)], fid=[601])
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA application_id = 0")
