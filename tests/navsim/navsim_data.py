"""Small data roots made from the reference logs, and NAVSIM's own scripts run on them."""

import copy
import csv
import os
import pickle
import subprocess
import warnings

import numpy as np
import pytest
import yaml

SPLIT = "chosen"


def read_log(path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        return pickle.loads(path.read_bytes())


def write_log(path, frames):
    """In a form that NumPy 1.23 also reads."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pickle.dumps(frames, protocol=3).replace(b"numpy._core.", b"numpy.core."))


def make_root(folder, golden, logs, **scene_filter):
    """A data root with the golden maps, `logs` as {name: frames}, and the split `SPLIT`."""
    for name, frames in logs.items():
        write_log(folder / "navsim_logs" / "test" / f"{name}.pkl", frames)
    (folder / "maps").mkdir()
    for entry in (golden / "maps").glob("[!.]*"):
        (folder / "maps" / entry.name).symlink_to(entry)
    config = folder / "config" / "train_test_split"
    (config / "scene_filter").mkdir(parents=True)
    split = {"defaults": [{"scene_filter": SPLIT}], "data_split": "test"}
    (config / f"{SPLIT}.yaml").write_text(yaml.safe_dump(split))
    scene_filter = {
        "_target_": "navsim.common.dataclasses.SceneFilter",
        "_convert_": "all",
        "num_history_frames": 4,
        "num_future_frames": 10,
        "frame_interval": 1,
        **scene_filter,
    }
    (config / "scene_filter" / f"{SPLIT}.yaml").write_text(yaml.safe_dump(scene_filter))
    return folder


def read_rows(path):
    with path.open(newline="") as file:
        return {row["token"]: row for row in csv.DictReader(file)}


def assert_same_rows(ours, official):
    assert ours.keys() == official.keys()
    for token, row in official.items():
        assert list(ours[token]) == list(row)
        assert ours[token]["valid"] == row["valid"]
        for name in list(row)[3:]:
            mine, theirs = (float(each[name] or "nan") for each in (ours[token], row))
            assert mine == pytest.approx(theirs, abs=1e-6, nan_ok=True), (token, name)


def run_official(python, script, root, *overrides, **environment):
    """Run one of NAVSIM's scripts on `SPLIT`."""
    words = ("--config-dir", root / "config", f"train_test_split={SPLIT}", *overrides)
    run_script(python, script, root, *words, **environment)


def run_script(python, script, root, *words, **environment):
    """Run one of NAVSIM's scripts on one thread, with its results under `root / "experiments"`."""
    environment |= {
        "OPENSCENE_DATA_ROOT": root,
        "NUPLAN_MAPS_ROOT": root / "maps",
        "NAVSIM_EXP_ROOT": root / "experiments",
        "OMP_NUM_THREADS": 1,
    }
    done = subprocess.run(
        [python, "-m", f"navsim.planning.script.{script}", *words, "worker=sequential"],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        cwd=root,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr[-3000:]


def disturbed(frames, lane_map, name, rng):
    """A scene's 14 frames with another ego state, route, crowd and lights."""
    frames = copy.deepcopy(frames[:14])
    shift = rng.normal(0, rng.choice([0.3, 1.5, 6.0]), 2)
    speed = rng.choice([0.0, 0.5, 1.0, 1.0, 1.6, -0.2])
    route = _random_route(lane_map, frames[3]["ego2global_translation"][:2] + shift, rng)
    lights = [lane.id for block in route if block.is_connector for lane in block.lanes]
    crowd = int(rng.choice([0, 6, 220]))
    kinds = rng.choice(
        ["vehicle", "pedestrian", "bicycle", "barrier"], crowd, p=[0.4, 0.2, 0.1, 0.3]
    )
    boxes = np.tile([0.0, 0.0, 0.5, 2.0, 0.9, 1.5, 0.0], (crowd, 1))
    boxes[:, :2] = rng.normal([15, 0], [12, 4] if crowd < 10 else [50, 35], (crowd, 2))
    boxes[:, 6] = rng.uniform(-np.pi, np.pi, crowd)
    velocities = rng.normal(0, 2, (crowd, 3))
    for number, frame in enumerate(frames):
        frame.update(token=f"{rng.integers(1 << 62):016x}", log_name=name)
        frame["ego2global_translation"] = frame["ego2global_translation"] + [*shift, 0]
        frame["ego_dynamic_state"][0] *= float(speed)
        frame["roadblock_ids"] = [str(block.id) for block in route]
        frame["traffic_lights"] = [(lane, bool(rng.random() < 0.25)) for lane in lights]
        seen = np.flatnonzero(rng.random(crowd) < (1.0 if number == 3 else 0.4))
        anns, tokens = frame["anns"], [f"{name}-{index}" for index in seen]
        anns["gt_boxes"] = np.concatenate([anns["gt_boxes"].reshape(-1, 7), boxes[seen]])
        anns["gt_names"] = np.concatenate([anns["gt_names"].astype(str), kinds[seen]])
        anns["gt_velocity_3d"] = np.concatenate(
            [anns["gt_velocity_3d"].reshape(-1, 3), velocities[seen]]
        )
        anns["instance_tokens"] = [*anns["instance_tokens"], *tokens]
        anns["track_tokens"] = [f"{name}-{token}" for token in anns["track_tokens"]] + tokens
    return frames


def _random_route(lane_map, position, rng):
    """A walk from near the ego, which may start late and skip blocks."""
    near = lane_map.blocks_near(position, rng.choice([0.5, 0.5, 15.0]))
    near = near or lane_map.nearest_blocks(position)
    walk = [near[rng.integers(len(near))]]
    while walk[-1].successors and len(walk) < 24:
        walk.append(walk[-1].successors[rng.integers(len(walk[-1].successors))])
    kept = [block for block in walk[rng.choice([0, 0, 2]) :] if rng.random() < 0.8]
    return kept or walk
