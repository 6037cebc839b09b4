"""Score a fixed vocabulary of trajectories in every scene of a NAVSIM split.

    python examples/label_vocabulary.py navtrain vocabulary.npy labels/

The vocabulary is (N, T, 3): x, y and heading in the ego frame, evenly spaced up to 4 s. Each scene
gets labels/TOKEN.npz, with an array (N,) for each sub-score. Run it again to resume.
"""

import argparse
import hashlib
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

import ipad_sim


def label(tokens, scenes, vocabulary, traffic, out):
    for token in tokens:
        result = ipad_sim.score_proposals(
            scenes.scene(token),
            vocabulary,
            dt_s=4 / vocabulary.shape[1],
            traffic=traffic,
            human_filter=False,
        )
        labels = {name: values.astype(np.float32) for name, values in result.sub_scores.items()}
        del labels["two_frame_extended_comfort"]  # It needs the plan of the scene before.
        with (out / f"{token}.part").open("wb") as file:
            np.savez_compressed(file, score=result.score.astype(np.float32), **labels)
        (out / f"{token}.part").replace(out / f"{token}.npz")  # Whole, or not there at all.
    return len(tokens)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split")
    parser.add_argument("vocabulary", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", help="by default OPENSCENE_DATA_ROOT")
    parser.add_argument("--traffic", choices=["log-replay", "reactive"], default="log-replay")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    options = parser.parse_args()
    scenes = ipad_sim.load_split(options.split, data=options.data, metric="epdms")
    vocabulary, out = np.load(options.vocabulary), options.out

    # Labels of another vocabulary, or under other traffic, must not be taken for done.
    wanted = f"{hashlib.sha256(vocabulary.tobytes()).hexdigest()} {options.traffic}\n"
    out.mkdir(parents=True, exist_ok=True)
    if not any(out.iterdir()):
        (out / "made_from.txt").write_text(wanted)
    if not (out / "made_from.txt").is_file() or (out / "made_from.txt").read_text() != wanted:
        parser.error(f"{out} holds other files or labels. Choose another folder.")

    left = [token for token in scenes.tokens if not (out / f"{token}.npz").exists()]
    by_log = [list(tokens) for _, tokens in groupby(left, scenes.log_name)]
    work = partial(label, scenes=scenes, vocabulary=vocabulary, traffic=options.traffic, out=out)
    with ProcessPoolExecutor(options.workers) as pool:
        print(f"Labelled {sum(pool.map(work, by_log)):,} of {len(scenes):,} scenes in {out}.")


if __name__ == "__main__":
    main()
