"""Does the probe rank two trained networks rightly, when it is known what each was taught?

    python -m benchmarks.probe_ranking runs/ranking

For each of three seeds, two small iPad networks start from the same weights and see the same
images of a vehicle on sloping roads. One is taught to stop short of its true distance, and the
other short of where its height in the image would put it on level ground.
"""

import argparse
import math
from functools import cache
from pathlib import Path

import numpy as np
import torch

from ipad_agent.model.checkpoint import Checkpoint, Description, StoredCamera
from ipad_agent.model.config import preset
from ipad_agent.model.network import Inputs, IpadNetwork
from ipad_agent.preprocessing import Preprocessor, stack
from ipad_eval.jobs.probe import stops, tunnel
from ipad_eval.jobs.probe.job import ProbeJob
from ipad_eval.jobs.probe.projection import project
from ipad_eval.jobs.probe.run import run_probe
from ipad_eval.jobs.probe.staging import VEHICLES, Rig, Stage, Studio, random_body, random_look
from ipad_eval.jobs.probe.trials import Design
from ipad_eval.runner.job import Execution
from ipad_eval.runner.planners import PlannerSpec
from ipad_sim import Camera

SEEDS = range(3)
TEACHERS = ("distance", "height")
IMAGES, STEPS, BATCH = 3000, 500, 32
CAMERA = Camera.mounted("front", width=96, height=48, fov_rad=1.1, position_m=(1.4, 0.0, 1.8))
MODEL = preset(
    "tiny",
    views=[{"name": "front", "width": CAMERA.width, "height": CAMERA.height}],
    history_s=(),
    patch=4,
    widths=(16, 32),
    depths=(0, 1),
    neck_levels=1,
    proposals=2,
    channels=32,
    heads=2,
    mlp_width=64,
)
DESCRIPTION = Description(
    model=MODEL,
    rig=(StoredCamera.of(CAMERA),),
    image_source="rendered",
    jpeg_quality=None,
    rules="embedded",
    rules_version="",
    training={},
)


@cache
def lessons():
    """The inputs, and each teacher's plans (N, T, 3). None of the scenes is one of the probe's."""
    rng, studio = np.random.default_rng(99), Studio(Rig([CAMERA], ()), stops.SPEED_MPS)
    prepared, seeming_m, preprocessor = [], [], Preprocessor(MODEL)
    for _ in range(IMAGES):
        ahead_m, grade = math.exp(rng.uniform(math.log(8), math.log(40))), rng.uniform(-0.1, 0.1)
        vehicle = tunnel.standing(
            random_body(rng, VEHICLES), ahead_m, rng.uniform(-0.5, 0.5), grade
        )
        pitch_rad = math.radians(rng.uniform(-3, 3))
        stage = Stage(
            random_look(rng), int(rng.integers(1, 4)), (vehicle,), (grade, grade), pitch_rad
        )
        foot_m = stops.foot_m(vehicle)
        row = project(stage.pitched(CAMERA), foot_m).down
        seeming_m.append([foot_m[0], stops.ground_ahead_m(CAMERA, row)])
        prepared.append(preprocessor.prepare(studio.shoot(stage).observation))
    stops_m = np.clip(np.transpose(seeming_m) - 6, 0, 20)
    plans = [np.stack([stops.straight(each, MODEL.poses) for each in own]) for own in stops_m]
    return stack(prepared), dict(zip(TEACHERS, torch.tensor(np.array(plans)).float(), strict=True))


def taught(inputs, plans, seed):
    torch.manual_seed(seed)
    network = IpadNetwork(MODEL)
    optimiser = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=STEPS)
    for batch in torch.randint(IMAGES, (STEPS, BATCH)):
        proposals = network(Inputs(*(tensor[batch] for tensor in inputs))).proposals
        optimiser.zero_grad()
        (proposals - plans[batch, None]).abs().mean().backward()
        optimiser.step()
        schedule.step()
    return Checkpoint(DESCRIPTION, network.state_dict())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    torch.set_num_threads(1)
    print("| Seed | Taught from | Verdict | Height share | Rank |\n|---|---|---|---|---|")
    right = 0
    for seed in SEEDS:
        paths = {teacher: out / f"{teacher}-{seed}.safetensors" for teacher in TEACHERS}
        if not all(path.exists() for path in paths.values()):
            inputs, plans = lessons()
            for teacher, path in paths.items():
                taught(inputs, plans[teacher], seed).save(path)
        # The one that should come last is named first, so that a tie cannot pass.
        specs = [PlannerSpec.resolve(str(paths[teacher])) for teacher in TEACHERS[::-1]]
        job = ProbeJob(specs, [], Design(seed, repeats=1), [])
        document = run_probe(job, out / f"probe-{seed}", Execution(workers=0), audit_scenes=1)
        ranking = [row["planner"] for row in document["across"]["ranking"]]
        for teacher, planner in zip(TEACHERS, document["planners"][::-1], strict=True):
            share = planner["stops"]["height_share"]
            share = share and "{:.2f} ({:.2f} to {:.2f})".format(share["value"], *share["interval"])
            rank = ranking.index(planner["name"]) + 1
            print(f"| {seed} | {teacher} | `{planner['verdict']}` | {share} | {rank} |", flush=True)
        right += ranking[0] == str(paths["distance"])
    print(f"\nRanked rightly for {right} of {len(SEEDS)} seeds.")
    raise SystemExit(right < len(SEEDS))


if __name__ == "__main__":
    main()
