"""Time one plan: the bundled model's, and a released network's beside the authors' code.

python benchmarks/inference.py [--preset navsim|bench2drive] [--device cuda]
    [--ipad-checkout DIR --ipad-python PATH] [--repeats N]

On a CPU, times are CPU time on one thread. On a GPU they are wall time, including the copy to it.
The released networks get the same random weights on both sides. In the first case proposals lie
all round the car, and in the second they fan out ahead, as a trained model's do.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch

from ipad_agent import load_planner
from ipad_agent.model.config import preset
from ipad_agent.model.inference import Inference
from ipad_agent.model.network import IpadNetwork
from ipad_agent.model.released import from_state_dict, released_rig
from ipad_agent.preprocessing import Preprocessor, stack
from ipad_sim import Command, Observation

# Mean and spread of the proposals' x, y and heading in the ego frame.
CASES = {"all round": ((0, 0, 0), (12, 12, 1)), "ahead": ((14, 0, 0), (6, 5, 0.3))}


def observe(cameras):
    rng = np.random.default_rng(0)
    images = {
        camera.name: rng.integers(256, size=(camera.height // 8, camera.width // 8, 3), dtype="u1")
        .repeat(8, 0)
        .repeat(8, 1)
        for camera in cameras
    }
    rig = {camera.name: camera for camera in cameras}
    return Observation(np.array([5.0, 0]), np.zeros(2), Command.LEFT, np.ones(2), images, rig)


def time_ms(function, device):
    clock = time.process_time if device.type == "cpu" else time.perf_counter
    started = clock()
    function()
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return 1000 * (clock() - started)


def median_ms(function, device, repeats):
    return statistics.median([time_ms(function, device) for _ in range(repeats + 3)][3:])


def spread_proposals(network, inputs, mean, spread):
    """Set the pose head's last layer so that the first proposals have about this distribution."""
    frames, last = Preprocessor(network.config), network.pose_head[-1]
    hidden = network.pose_head[:-1](network.status_encoder(inputs.status) + network.queries)
    spread = torch.tensor(spread)[[1, 0, 2] if frames.origin.any() else [0, 1, 2]]
    last.weight *= (spread / (hidden @ last.weight.T).std(0))[:, None]
    mean = torch.tensor(frames.poses_from_ego(np.array(mean, float)))
    last.bias.copy_(mean - (hidden @ last.weight.T).mean(0))


class Released:
    """The authors' network, in its own interpreter."""

    def __init__(self, arguments, folder):
        self.folder = folder
        script = Path(__file__).with_name("inference_released.py").resolve()
        self.process = subprocess.Popen(
            [arguments.ipad_python, "-W", "ignore", script, arguments.preset, folder],
            cwd=arguments.ipad_checkout,
            env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.ask("save")
        self.checkpoint = from_state_dict(torch.load(folder / "weights.pt"), "the released code")

    def ask(self, request):
        print(request, file=self.process.stdin, flush=True)
        return float(next(line for line in self.process.stdout if line[0] == "=")[1:])

    def set_case(self, network, inputs):
        images = network.encoder.normalise(inputs.sheets).movedim(-1, 2).contiguous()
        last_row = torch.tensor([0.0, 0, 0, 1]).expand(1, 4, 1, 4)
        features = {
            "camera_feature": images,
            "lidar2img": torch.cat([inputs.image_from_frame, last_row], 2),
            "img_shape": torch.tensor([[images.shape[-2:]]]).float(),
            "ego_status": inputs.status[:, None],
        }
        torch.save((features, network.pose_head[-1].state_dict()), self.folder / "case.pt")
        self.ask("load")


@torch.no_grad()
def time_preset(arguments, device, released):
    config = preset(arguments.preset)
    inputs = stack([Preprocessor(config).prepare(observe(released_rig(arguments.preset, config)))])
    for case, distribution in CASES.items():
        torch.manual_seed(0)
        network = released.checkpoint.network() if released else IpadNetwork(config).eval()
        spread_proposals(network, inputs, *distribution)
        if released:
            released.set_case(network, inputs)
        encoded = []
        hook = network.encoder.register_forward_hook(lambda *_, into=encoded: into.append(1))
        inference = Inference(network, device)
        proposals = inference(inputs).proposals
        hook.remove()
        run = partial(inference, inputs)
        line = f"{arguments.preset}, proposals {case}, {len(encoded)} cameras encoded:"
        if device.type == "cuda":
            graph = partial(Inference(network, device, graph=True), inputs)
            print(
                f"{line} {median_ms(run, device, 50):.1f} ms in float32; "
                f"{median_ms(graph, device, 50):.1f} ms for all four in float16 with a CUDA graph"
            )
            continue
        pairs = [
            (time_ms(run, device), released.ask("time") if released else np.nan)
            for _ in range(arguments.repeats)
        ]
        ours, theirs = np.min(pairs, axis=0)
        line += f" {ours:,.0f} ms"
        if released:
            apart_m = (torch.load(released.folder / "proposals.pt") - proposals).abs().max()
            line += (
                f"; released code {theirs:,.0f} ms, {theirs / ours:.2f} times as long; "
                f"proposals within {apart_m:.0e} m"
            )
        print(line, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", choices=["navsim", "bench2drive"], default="navsim")
    parser.add_argument("--planner", default="default", help="the checkpoint to time in full")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--ipad-checkout", type=Path)
    parser.add_argument("--ipad-python", help="an interpreter that imports the authors' PadModel")
    parser.add_argument("--repeats", type=int, default=3, help="on a CPU; the least time counts")
    arguments = parser.parse_args()
    device = torch.device(arguments.device)
    if bool(arguments.ipad_checkout) != bool(arguments.ipad_python):
        parser.error("--ipad-checkout and --ipad-python go together")
    if device.type == "cpu":
        torch.set_num_threads(1)

    planner = load_planner(arguments.planner, device=arguments.device)
    plan_ms = median_ms(partial(planner.plan, observe(planner.cameras)), device, 50)
    print(f"{arguments.planner}: {plan_ms:.1f} ms a plan, from raw images", flush=True)
    if device.type == "cuda":
        graph = {"cuda_graph": True}
        planner = load_planner(arguments.planner, device=arguments.device, arguments=graph)
        plan_ms = median_ms(partial(planner.plan, observe(planner.cameras)), device, 50)
        print(f"{arguments.planner}: {plan_ms:.1f} ms with a CUDA graph", flush=True)
    if not arguments.ipad_checkout or device.type != "cpu":
        time_preset(arguments, device, None)
        return
    with tempfile.TemporaryDirectory() as folder:
        released = Released(arguments, Path(folder))
        with released.process:
            time_preset(arguments, device, released)


if __name__ == "__main__":
    main()
