"""The synthetic weights and images that the reference folder's `ipad/README.md` specifies."""

import json
import math
import re
import zlib

import numpy as np
import torch

from ipad_agent.model.released import PREFIX


def noise(name, shape):
    state = np.random.RandomState(zlib.crc32(name.encode()))
    return (2 * state.random_sample(math.prod(shape)) - 1).reshape(shape)


def _weight(name, entry):
    shape = entry["shape"]
    if entry["role"] == "unused" or name.endswith("num_batches_tracked"):
        return np.zeros(shape)
    unit = noise(name, shape)
    for endings, centre, spread in (
        ("running_var", 1, 0.25),
        ("sampling_offsets.bias", 0, 2),
        (("bias", "running_mean"), 0, 0.1),
        ("bn2.weight", 0.3, 0.1),
        ("" if len(shape) == 1 else (), 1, 0.2),
        (("level_embeds", "cams_embeds", "row_embed.weight", "col_embed.weight"), 0, 0.5),
        ("init_feature.weight", 0, 1.5),
    ):
        if name.endswith(endings):
            return centre + spread * unit
    gain = 1
    if "img_backbone" in name:
        gain = 1.25
    elif name.endswith(
        ("lateral_convs.0.conv.weight", "output_proj.weight", "ffns.0.layers.1.weight")
    ):
        gain = 0.5
    elif name == "hist_encoding.weight":
        gain = 0.125
    elif name.endswith("traj_decoder.mlp.6.weight"):
        gain = np.array([[24], [24], [2]])
    return gain * math.sqrt(3 / math.prod(shape[1:])) * unit


def state_dict(reference, benchmark):
    """What a Lightning checkpoint of `navsim` or `b2d` holds."""
    made, state = {}, {}
    for entry in json.loads((reference / "ipad/state_dict_keys.json").read_text())[benchmark]:
        name = re.sub(r"head\.\d", "head.0", entry["key"].removeprefix(PREFIX))
        if name not in made:
            made[name] = np.asarray(_weight(name, entry), dtype=entry["dtype"])
            assert zlib.crc32(made[name].tobytes()) == entry["crc32"], name
        state[entry["key"]] = torch.from_numpy(made[name])
    return state


def images(case, count, height, width):
    """(count, 4, H, W, 3), already normalised."""
    samples = [
        sum(
            scale
            * noise(f"{case}/{index}/{block}", (4, 3, height // block, width // block))
            .repeat(block, 2)
            .repeat(block, 3)
            for scale, block in ((1.5, 32), (0.75, 8), (0.25, 1))
        )
        for index in range(count)
    ]
    return torch.tensor(np.stack(samples), dtype=torch.float32).movedim(2, -1).contiguous()
