"""Time a two-stage run beside NAVSIM's own scripts, and project it to navhard_two_stage.

python benchmarks/two_stage.py REFERENCE/navsim [--navsim-python PATH] [--copies N]

Both sides score the constant-velocity agent on one core, as commands, timed by CPU seconds. A first
run starts from the logs and synthetic scenes; for NAVSIM that is metric caching and then scoring.
A later run reuses what the first prepared. Start-up is told from the time for a scene by a second
run: for us on N copies of the split under new tokens, and for NAVSIM with `--help`, which imports
all that it needs and scores nothing.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from ipad_sim.datasets.navsim.splits import read_split

NAVHARD_SCENES = 5912
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")}


def measure(command, **environment):
    """CPU seconds and peak MB."""
    environment = os.environ | ONE_THREAD | {k: str(v) for k, v in environment.items()}
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        log.seek(0)
        assert status == 0, log.read()[-3000:].decode()
    peak_mb = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return usage.ru_utime + usage.ru_stime, peak_mb


def make_root(golden, root, copies):
    """A data root with copies of the miniature split. Returns how many scenes it has."""
    split = read_split(str(golden / "two_stage/config/train_test_split/two_stage.yaml"), golden)
    groups, scenes = split.groups, root / "split" / "synthetic_scene_pickles"
    for folder in (
        scenes,
        root / "navsim_logs/test",
        root / "config/train_test_split",
        root / "maps",
    ):
        folder.mkdir(parents=True)
    for entry in (golden / "maps").glob("[!.]*"):
        (root / "maps" / entry.name).symlink_to(entry)
    followers = {token for group in groups for token in group.followers}
    token = re.compile("|".join(token for group in groups for token in group.tokens))
    mapping = []
    for copy in range(copies):
        # Names keep their length, so that they can be replaced within a pickle.
        def renamed(text, copy=copy):
            return token.sub(lambda match: f"{copy:03x}{match[0][3:]}", text)

        def log_name(name, copy=copy):
            return f"{copy:03x}{name[3:]}"

        mapping += json.loads(renamed(json.dumps(groups)))
        for name in split.filter.log_names:
            content = (golden / "navsim_logs/golden" / f"{name}.pkl").read_bytes()
            text = renamed(content.decode("latin1")).replace(name, log_name(name))
            (root / "navsim_logs/test" / f"{log_name(name)}.pkl").write_bytes(text.encode("latin1"))
        for path in (golden / "two_stage/synthetic_scene_pickles").iterdir():
            text = path.read_bytes().decode("latin1")
            if followers.isdisjoint(token.findall(text[:400])):
                continue
            for name in split.filter.log_names:
                text = text.replace(name, log_name(name))
            (scenes / f"{copy}-{path.name}").write_bytes(renamed(text).encode("latin1"))
    scene_filter = {
        "_target_": "navsim.common.dataclasses.SceneFilter",
        "_convert_": "all",
        "num_history_frames": 4,
        "num_future_frames": 8,
        "has_route": True,
        "max_scenes": None,
        "log_names": None,
        "frame_interval": 1,
        "include_synthetic_scenes": True,
        "tokens": [token for group in mapping for token in group[:2]],
        "reactive_synthetic_initial_tokens": [t for g in mapping for pair in g[2] for t in pair],
    }
    content = {"data_split": "test", "scene_filter": scene_filter, "reactive_all_mapping": mapping}
    (root / "config/train_test_split/split.yaml").write_text(json.dumps(content))
    return len(scene_filter["tokens"]) + len(scene_filter["reactive_synthetic_initial_tokens"])


def ours(root):
    """A first run's and a later run's CPU seconds, and the peak MB."""
    command = [sys.executable, "-m", "ipad_eval.cli", "score", "--metric", "epdms-two-stage"]
    command += ["--data", root, "--split", "split", "--planner", "constant-velocity"]
    command += ["--workers", "0", "--no-pictures", "--out"]
    shutil.rmtree(root / "cache", ignore_errors=True)
    (first_s, peak_mb), (later_s, _) = (
        measure([*command, tempfile.mkdtemp(dir=root)], IPAD_CACHE=root / "cache") for _ in range(2)
    )
    return first_s, later_s, peak_mb


def official(python, root, *, idle=False):
    words = ["--config-dir", root / "config", "train_test_split=split", "worker=sequential"]
    words += [f"synthetic_scenes_path={root / 'split/synthetic_scene_pickles'}"]
    places = {"OPENSCENE_DATA_ROOT": root, "NUPLAN_MAPS_ROOT": root / "maps"}
    (caching_s, _), (scoring_s, peak_mb) = (
        measure(
            [
                python,
                "-m",
                f"navsim.planning.script.{script}",
                *["--help"] * idle,
                *words,
                *more,
            ],
            NAVSIM_EXP_ROOT=root / "experiments",
            **places,
        )
        for script, *more in (["run_metric_caching"], ["run_pdm_score", "experiment_name=x"])
    )
    return caching_s + scoring_s, scoring_s, peak_mb


def show(side, sizes, small, large):
    """Print two sizes' figures and their projection. Returns the projected seconds."""
    slopes = [(b - a) / (sizes[1] - sizes[0]) for a, b in zip(small, large, strict=True)]
    projected = [b + s * (NAVHARD_SCENES - sizes[1]) for b, s in zip(large, slopes, strict=True)]
    rows = (*zip(sizes, (small, large), strict=True), (f"projected to {NAVHARD_SCENES}", projected))
    for scenes, (first_s, later_s, peak_mb) in rows:
        print(f"{side}, {scenes} scenes: {first_s:.1f} s, later {later_s:.1f} s, {peak_mb:.0f} MB")
    print(f"{side}, each scene: {slopes[0] * 1000:.1f} ms, later {slopes[1] * 1000:.1f} ms")
    return projected[:2]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("golden", type=Path, help="the reference data's navsim folder")
    parser.add_argument("--navsim-python", help="an interpreter that imports NAVSIM v2.2")
    parser.add_argument("--copies", type=int, default=10, help="of the split, for our larger run")
    options = parser.parse_args()
    golden = options.golden.resolve()
    os.environ.pop("NUPLAN_MAPS_ROOT", None)
    with tempfile.TemporaryDirectory() as folder:
        split, copies = Path(folder) / "split", Path(folder) / "copies"
        sizes = make_root(golden, split, 1), make_root(golden, copies, options.copies)
        ours(split)  # Compiles what is not compiled yet.
        our_s = show("Ours", sizes, ours(split), ours(copies))
        if python := options.navsim_python:
            their_s = show(
                "Official",
                (0, sizes[0]),
                official(python, split, idle=True),
                official(python, split),
            )
            first, later = (theirs / mine for theirs, mine in zip(their_s, our_s, strict=True))
            print(f"Projected ratio: {first:.0f} for a first run, {later:.0f} for a later one")


if __name__ == "__main__":
    main()
