"""A checkpoint as an ONNX file or a `torch.export` program, with a description of its inputs."""

import json
import logging
import warnings
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ipad_agent.model.checkpoint import Checkpoint, Description
from ipad_agent.model.network import Inputs, IpadNetwork
from ipad_agent.preprocessing import STATUS_FORMULAS, Preprocessor
from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import Command
from ipad_sim.datasets.samples import POSE_PERIOD_S
from ipad_sim.io.files import atomic_path, write_text

FORMAT_VERSION = 1
TOLERANCE_M = 1e-3
_SCORE_TOLERANCE = 1e-3
OUTPUTS = {
    "plan": "(T, 3) x, y, heading of the rear axle in the ego frame, dt_s apart from dt_s on.",
    "proposals": "(N, T, 3), the candidates, in the same form.",
    "scores": "(N,), from 0 to 1. The plan is the proposal with the highest.",
}

_Program = Callable[[Sequence[Tensor]], Sequence[Any]]


class Standalone(nn.Module):
    """One moment's images and numbers in, and poses in the ego frame out."""

    ego_from_frame: Tensor

    def __init__(self, network: IpadNetwork) -> None:
        super().__init__()
        self.network = network
        ego_from_frame = torch.from_numpy(Preprocessor(network.config).ego_from_frame).float()
        self.register_buffer("ego_from_frame", ego_from_frame)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Takes each view's images (F, height, width, 3), `image_from_ego` and `status`."""
        *views, image_from_ego, status = inputs
        image_from_frame = image_from_ego.flatten(0, 1) @ self.ego_from_frame
        outputs = self.network(
            Inputs(self._sheets(views)[None], image_from_frame[None], status[None])
        )
        proposals, scores = self._to_ego(outputs.proposals[0]), outputs.ratings[0]
        return proposals.index_select(0, scores.argmax()[None])[0], proposals, scores

    def _sheets(self, views: Sequence[Tensor]) -> Tensor:
        config, layout = self.network.config, self.network.encoder.layout
        count, height, width = layout.shape
        rows = count // config.frames * height
        sheets = torch.zeros(config.frames, rows, width, 3)
        for images, window in zip(views, layout.pixels[: len(views)], strict=True):
            below, beside = rows - window.rows.stop, width - window.columns.stop
            margins = (0, 0, window.left, beside, window.top, below)
            sheets = sheets + functional.pad(images.float(), margins)
        sheets = sheets.view(count, height, width, 3)
        return sheets.flip(-1) if config.colour_order == "bgr" else sheets

    def _to_ego(self, poses: Tensor) -> Tensor:
        """As `Preprocessor.poses_to_ego`."""
        ahead, left, turn = self.network.config.origin
        x, y = (poses[..., :2] @ self.ego_from_frame[:2, :2].T + self.ego_from_frame[:2, 3]).unbind(
            -1
        )
        heading = poses[..., 2] + turn
        heading = (
            torch.remainder(heading + torch.pi, 2 * torch.pi) - torch.pi
            if any((ahead, left, turn))
            else heading
        )
        cos, sin = heading.cos(), heading.sin()
        return torch.stack(
            [x - cos * ahead + sin * left, y - sin * ahead - cos * left, heading], -1
        )


def description_path(out: Path) -> Path:
    return out.with_name(f"{out.name}.json")


def export(checkpoint: Checkpoint, out: Path) -> float:
    """Write `out` and its description, once the file is seen to plan as the checkpoint does.

    Returns:
        The greatest difference between their proposals on a trial input, in metres.
    """
    write = {".onnx": _write_onnx, ".pt2": _write_program}.get(out.suffix.lower())
    if write is None:
        raise InputError(f"--out must end in .onnx or .pt2, and {out} does not.")
    model = Standalone(checkpoint.network()).eval().requires_grad_(False)
    description = _describe(checkpoint.description)
    with atomic_path(out) as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The exporters' remarks on their own internals.
        run = write(model, _trial(description, seed=0), list(description["inputs"]), scratch)
        trial = _trial(description, seed=1)
        _, proposals, scores = (np.asarray(output) for output in run(trial))
        _, wanted, wanted_scores = (output.numpy() for output in model(*trial))
        error_m = float(np.abs(proposals - wanted).max())
        score_error = float(np.abs(scores - wanted_scores).max())
        if not (error_m < TOLERANCE_M and score_error < _SCORE_TOLERANCE):
            raise InputError(
                f"The exported network does not plan as the checkpoint does: its proposals are "
                f"off by {error_m:.2g} m, and its scores by {score_error:.2g}. "
                "Nothing was written."
            )
    write_text(description_path(out), json.dumps(description, indent=2) + "\n")
    return error_m


def _write_onnx(
    model: nn.Module, inputs: Sequence[Tensor], names: list[str], path: Path
) -> _Program:
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise InputError("ONNX needs more libraries. Install ipad-drive with its `onnx` extra.")
    import onnx
    import onnxruntime

    for library in ("torch.onnx", "onnxscript"):
        logging.getLogger(library).setLevel(logging.ERROR)
    program = torch.onnx.export(
        model,
        tuple(inputs),
        input_names=names,
        output_names=list(OUTPUTS),
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    exported = program.model_proto
    for node in exported.graph.node:  # Stack traces, with the paths of this installation.
        node.ClearField("metadata_props")
    onnx.save(exported, path, format="protobuf")
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda given: session.run(None, dict(zip(names, map(Tensor.numpy, given), strict=True)))


def _write_program(
    model: nn.Module, inputs: Sequence[Tensor], _: list[str], path: Path
) -> _Program:
    program = torch.export.export(model, tuple(inputs))
    for module in program.graph_module.modules():
        for node in module.graph.nodes:
            node.meta.pop("stack_trace", None)
    with path.open("wb") as file:
        torch.export.save(program, file)
    with path.open("rb") as file:
        loaded = torch.export.load(file).module()
    return lambda given: loaded(*given)


def _describe(description: Description) -> dict[str, Any]:
    config = description.model
    inputs: dict[str, Any] = {
        f"images_{view.name}": {
            "shape": [config.frames, view.height, view.width, 3],
            "dtype": "uint8",
            "meaning": "RGB, one image for each of ages_s, resized bilinearly without antialiasing "
            "(OpenCV's INTER_LINEAR).",
        }
        for view in config.views
    }
    cameras = [
        stored.camera().resized(view.width, view.height)
        for stored, view in zip(description.rig, config.views, strict=True)
    ]
    inputs["image_from_ego"] = {
        "shape": [config.frames, len(cameras), 3, 4],
        "dtype": "float32",
        "meaning": "For each age and camera, from (x, y, z, 1) in the present ego frame to "
        "(u * depth, v * depth, depth) in the resized image. An earlier image's matrix includes "
        "the car's motion since then.",
        "at_rest": [[camera.image_from_ego[:3].tolist() for camera in cameras]] * config.frames,
    }
    inputs["status"] = {
        "shape": [config.status_size],
        "dtype": "float32",
        "meaning": "Each entry by its formula, from the ego's velocity (vx, vy) in m/s, its "
        "acceleration (ax, ay) in m/s^2, the target point (tx, ty) in m and the command's number. "
        "The sparse route's point before the target is (px, py), and the one after it (nx, ny). "
        "target_command and next_command hold from the target on, and from that next point on.",
        "formulas": STATUS_FORMULAS[config.status],
        "commands": {command.name: command.value for command in Command},
    }
    return {
        "format_version": FORMAT_VERSION,
        "frames": "The ego frame is on the ground under the rear axle: x forward, y left, z up; "
        "metres and radians. In an image u runs right and v down from the top-left corner.",
        "ages_s": [0.0, *config.history_s],
        "dt_s": POSE_PERIOD_S,
        "replan_period_s": config.replan_period_s,
        "image_source": description.image_source.value,
        "jpeg_quality": description.jpeg_quality,
        "jpeg_note": "If jpeg_quality is set, pass a simulator's raw images through JPEG at that "
        "quality before resizing them, as the training images were.",
        "cameras": [stored.model_dump() for stored in description.rig],
        "inputs": inputs,
        "outputs": OUTPUTS,
    }


def _trial(description: dict[str, Any], seed: int) -> list[Tensor]:
    """Inputs of noise, through the checkpoint's own cameras."""
    *views, calibration, status = description["inputs"].values()
    rng = np.random.default_rng(seed)
    arrays = [
        *(rng.integers(256, size=view["shape"], dtype=np.uint8) for view in views),
        np.array(calibration["at_rest"], np.float32),
        rng.random(status["shape"], np.float32),
    ]
    return [torch.from_numpy(array) for array in arrays]
