"""Import the checkpoints that the authors' code writes (github.com/Kguo-cs/iPad)."""

import math
import re
import zipfile
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

import torch
from torch import Tensor

from ipad_agent.model.checkpoint import Checkpoint, Description, StoredCamera, check_weights
from ipad_agent.model.config import ModelConfig, preset
from ipad_sim.core.cameras import Camera, ImageSource
from ipad_sim.core.errors import InputError
from ipad_sim.core.vehicle import LINCOLN_MKZ
from ipad_sim.io.files import file_hash
from ipad_sim.replay import rules

PREFIX = "agent._pad_model."
MAX_UNPACKED_BYTES = 2 * 10**9
"""A released network with its optimiser's state takes about a sixth of this."""

_REFINER = "_trajectory_head.0.Bev_refiner."
_LAYER = _REFINER + "bev_decoder.layers.0."
_NAMES = {
    "_backbone.level_embeds": "encoder.level_embedding",
    "_backbone.cams_embeds": "encoder.view_embedding",
    "_backbone.img_backbone.": "encoder.backbone.",
    "_backbone.img_neck.lateral_convs.0.conv.": "encoder.lateral.0.",
    "_backbone.img_neck.fpn_convs.0.conv.": "encoder.smoothing.",
    "hist_encoding.": "status_encoder.",
    "init_feature.weight": "queries",
    "_trajectory_head.0.traj_decoder.mlp.": "pose_head.",
    _REFINER + "positional_encoding.row_embed.weight": "refiner.self_attention.row_embedding",
    _REFINER + "positional_encoding.col_embed.weight": "refiner.self_attention.column_embedding",
    _LAYER + "attentions.0.": "refiner.self_attention.",
    _LAYER + "attentions.1.deformable_attention.": "refiner.cross_attention.",
    _LAYER + "attentions.1.": "refiner.cross_attention.",
    _LAYER + "ffns.0.layers.0.0.": "refiner.expand.",
    _LAYER + "ffns.0.layers.1.": "refiner.contract.",
    _LAYER + "norms.": "refiner.norms.",
    "scorer.pred_score.mlp.": "score_head.",
    "scorer.pred_area.mlp.": "map_head.",
    "scorer.pred_col_agent.mlp.": "agent_head.",
}
_UNUSED = re.compile(r".*\.bev_decoder\.(reference_points|ref_3d|hybird_ref_2d|ref_2d)")
_ITERATION = re.compile(r"_trajectory_head\.(\d+)\.")
_BENCH2DRIVE_JPEG_QUALITY = 20

# Metres ahead, left and up, then yaw and field of view in degrees.
_CENTRE_M = LINCOLN_MKZ.rear_axle_to_centre_m
_MOUNTS: dict[str, dict[str, tuple[float, ...]]] = {
    # Nominal: NAVSIM's logs bring their own calibration.
    "navsim": {
        "back": (-0.47, 0.0, 1.43, 180, 63.7),
        "front": (1.65, 0.0, 1.49, 0, 63.7),
        "front_left": (1.63, 0.14, 1.49, 55, 63.7),
        "front_right": (1.63, -0.14, 1.49, -55, 63.7),
    },
    "bench2drive": {
        "front": (_CENTRE_M + 0.8, 0.0, 1.6, 0, 70),
        "front_left": (_CENTRE_M + 0.27, 0.55, 1.6, 55, 70),
        "front_right": (_CENTRE_M + 0.27, -0.55, 1.6, -55, 70),
        "back": (_CENTRE_M - 2.0, 0.0, 1.6, 180, 110),
    },
}


def convert(source: Path, destination: Path) -> Description:
    """Write one of the authors' Lightning checkpoints as one of ours."""
    if not source.is_file():
        raise InputError(f"There is no checkpoint file at {source}.")
    if destination.exists():
        raise InputError(f"{destination} exists already. Remove it, or name another file.")
    try:
        with zipfile.ZipFile(source) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"{source} unpacks to over {MAX_UNPACKED_BYTES:,} bytes.")
        state = dict(torch.load(source, map_location="cpu", weights_only=True)["state_dict"])
    except InputError:
        raise
    except Exception as error:  # A damaged pickle can raise nearly anything.
        refused = re.search(r"GLOBAL (\S+)", str(error))
        cause = f"it holds a {refused[1]}, which is not plain data" if refused else "it is damaged"
        raise InputError(
            f"{source} cannot be read as a Lightning checkpoint: {cause}, or it is another kind of "
            "file. It must hold a `state_dict` of tensors."
        ) from None
    checkpoint = from_state_dict(state, str(source))
    record = {
        "converted_from_sha256": file_hash(source),
        "product_version": version("ipad-drive"),
    }
    description = checkpoint.description.model_copy(update={"training": record})
    Checkpoint(description, checkpoint.weights).save(destination)
    return description


def from_state_dict(state: Mapping[str, Tensor], source: str) -> Checkpoint:
    """Our checkpoint for the authors' tensors. The benchmark, N and K are read from them."""
    weights: dict[str, Tensor] = {}
    iterations = set()
    for key, tensor in state.items():
        if _UNUSED.fullmatch(str(key)):
            continue
        name = own_name(str(key))
        if name is None or not isinstance(tensor, Tensor):
            raise InputError(f"{source} holds {key}, which the released iPad network does not.")
        iterations.update(_ITERATION.findall(key))
        first = weights.setdefault(name, tensor)
        if first is not tensor and not first.equal(tensor):
            raise InputError(f"{source}: {key} differs between iterations, which share weights.")
    try:
        proposals = len(weights["refiner.self_attention.row_embedding"])
        name = {8: "navsim", 6: "bench2drive"}[
            len(weights["refiner.self_attention.column_embedding"])
        ]
        weights["encoder.level_embedding"] = weights["encoder.level_embedding"][0]
        config = preset(name, proposals=proposals, iterations=len(iterations))
    except (LookupError, TypeError, ValueError):
        raise InputError(f"{source} is neither of iPad's two released networks.") from None
    check_weights(weights, config, source)

    on_navsim = name == "navsim"
    if on_navsim:  # Its mapping head was trained on off-road and off-route.
        weights |= {key: -weights[key] for key in ("map_head.6.weight", "map_head.6.bias")}
    used_rules = rules.PDMS if on_navsim else rules.BENCH2DRIVE
    description = Description(
        model=config,
        rig=tuple(StoredCamera.of(camera) for camera in released_rig(name, config)),
        image_source=ImageSource.REAL if on_navsim else ImageSource.CARLA,
        jpeg_quality=None if on_navsim else _BENCH2DRIVE_JPEG_QUALITY,
        rules=used_rules.name,
        rules_version=used_rules.version,
        training={},
    )
    return Checkpoint(description, weights)


def own_name(key: str) -> str | None:
    """Our name for one of the authors' tensors, if we have one."""
    key = _ITERATION.sub("_trajectory_head.0.", key)
    for theirs, ours in _NAMES.items():
        if key.startswith(PREFIX + theirs):
            return ours + key.removeprefix(PREFIX + theirs)
    return None


def released_rig(name: str, config: ModelConfig) -> tuple[Camera, ...]:
    """The cameras of the preset `navsim` or `bench2drive`, at the sizes of a model's views."""
    cameras = []
    for view in config.views:
        ahead, left, up, yaw, fov = _MOUNTS[name][view.name]
        cameras.append(
            Camera.mounted(
                view.name,
                width=view.width,
                height=view.height,
                fov_rad=math.radians(fov),
                position_m=(ahead, left, up),
                yaw_rad=math.radians(yaw),
            )
        )
    return tuple(cameras)
