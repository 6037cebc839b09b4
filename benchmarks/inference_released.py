"""The authors' side of `inference.py`, which runs it in their checkout and sends it requests."""

import importlib
import sys
import time
from pathlib import Path

import timm
import torch


def main():
    name, folder = sys.argv[1], Path(sys.argv[2])
    sys.path.insert(0, str(Path.cwd()))
    create = timm.create_model
    timm.create_model = lambda model, **options: create(model, **options | {"pretrained": False})
    configs = importlib.import_module(
        f"navsim.agents.pad.{'navsim' if name == 'navsim' else 'b2d'}_config"
    )
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    model = importlib.import_module("navsim.agents.pad.pad_model").PadModel(configs.PadConfig())
    model.eval()
    for request in map(str.strip, sys.stdin):
        started = time.process_time()
        if request == "save":
            torch.save(model.state_dict(prefix="agent._pad_model."), folder / "weights.pt")
        elif request == "load":
            features, last_layer = torch.load(folder / "case.pt")
            model._trajectory_head[0].traj_decoder.mlp[-1].load_state_dict(last_layer)
        else:
            torch.save(model(features)["proposals"], folder / "proposals.pt")
        print(f"={1000 * (time.process_time() - started)}", flush=True)


if __name__ == "__main__":
    main()
