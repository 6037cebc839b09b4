"""Label proposals with the authors' Bench2Drive code. Runs in an interpreter that has NAVSIM.

python released_labels.py CHECKOUT INPUTS.npz OUTPUTS.npz
"""

import ast
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch


def definition(path, name, namespace):
    """One function out of a module whose imports are not at hand."""
    nodes = ast.walk(ast.parse(path.read_text()))
    (node,) = (n for n in nodes if isinstance(n, ast.FunctionDef) and n.name == name)
    node.decorator_list = []
    exec(compile(ast.Module([node], []), str(path), "exec"), namespace)
    return namespace[name]


def main():
    pad, given = Path(sys.argv[1]) / "navsim/agents/pad", dict(np.load(sys.argv[2]))
    scoring = runpy.run_path(str(pad / "score_module/compute_b2d_score.py"))
    count = len(given["proposals"])
    agent = SimpleNamespace(
        training=True,
        b2d=True,
        ray=False,
        cuda_map=False,
        map_infos={"Town02": given["lanes"].astype(float)},
        train_metric_cache_paths=given["boxes"],
        get_scores=scoring["get_scores"],
    )
    targets = {
        "trajectory": torch.tensor(given["experts"]),
        "lidar2world": torch.tensor(given["world_from_lidar"]),
        "token": range(count),
        "town_name": ["Town02"] * count,
    }
    compute_score = definition(pad / "pad_agent.py", "compute_score", scoring)
    results = compute_score(agent, targets, torch.tensor(given["proposals"]), test=False)
    np.savez(sys.argv[3], **dict(zip(("scores", "corners", "valid", "areas"), results[2:])))  # noqa: B905


if __name__ == "__main__":
    main()
