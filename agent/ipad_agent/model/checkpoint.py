"""One safetensors file that holds a model and all that is needed to run it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import safetensors.torch
import torch
from pydantic import Field, ValidationError, field_validator, model_validator
from safetensors import SafetensorError, safe_open
from torch import Tensor

from ipad_agent.model.config import ModelConfig, Width
from ipad_agent.model.network import IpadNetwork
from ipad_sim.core.cameras import Camera, ImageSource
from ipad_sim.core.errors import InputError
from ipad_sim.io.files import write_bytes
from ipad_sim.io.yaml_files import Document

FORMAT_VERSION = 1

_METADATA_KEY = f"ipad-drive/checkpoint/{FORMAT_VERSION}"
_Row3 = tuple[float, float, float]
_Row4 = tuple[float, float, float, float]


class StoredCamera(Document):
    """A `Camera`, as JSON."""

    name: str
    width: Width
    height: Width
    intrinsic: tuple[_Row3, _Row3, _Row3]
    ego_from_camera: tuple[_Row4, _Row4, _Row4, _Row4]

    @field_validator("ego_from_camera")
    @classmethod
    def _invertible(cls, matrix: Any) -> Any:
        if np.linalg.matrix_rank(matrix) < len(matrix):
            raise ValueError("is not a camera's pose")
        return matrix

    @classmethod
    def of(cls, camera: Camera) -> "StoredCamera":
        return cls(**camera.to_json())

    def camera(self) -> Camera:
        return Camera.from_json(self.model_dump())


class Description(Document):
    """What a checkpoint says about its weights."""

    model: ModelConfig
    rig: tuple[StoredCamera, ...]
    """The cameras that took the training images, one for each of the model's views."""
    image_source: ImageSource
    jpeg_quality: Annotated[int, Field(ge=1, le=100)] | None
    rules: str
    """The name of the rules whose scores the scorer learnt."""
    rules_version: str
    training: dict[str, Any]
    """The record of how the weights came about. Nothing depends on it."""

    @model_validator(mode="after")
    def _check(self) -> "Description":
        if [camera.name for camera in self.rig] != [view.name for view in self.model.views]:
            raise ValueError("the rig does not match the model's views")
        return self


@dataclass(frozen=True, eq=False)
class Checkpoint:
    description: Description
    weights: Mapping[str, Tensor]

    def network(self) -> IpadNetwork:
        """A new network with these weights, in evaluation mode."""
        with torch.random.fork_rng(devices=[]):
            network = IpadNetwork(self.description.model)
        network.load_state_dict(self.weights)
        return network.eval()

    def with_model(self, model: ModelConfig) -> "Checkpoint":
        """The same weights under other settings, such as another way of choosing a proposal."""
        return Checkpoint(self.description.model_copy(update={"model": model}), self.weights)

    def save(self, path: Path) -> None:
        weights = {name: tensor.cpu().contiguous() for name, tensor in self.weights.items()}
        metadata = {_METADATA_KEY: self.description.model_dump_json()}
        write_bytes(path, safetensors.torch.save(weights, metadata))

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        if not path.is_file():
            raise InputError(f"There is no checkpoint file at {path}.")
        try:
            with safe_open(path, "pt") as file:
                description = _description(path, file.metadata() or {})
                names = file.keys()
                weights = {name: file.get_tensor(name) for name in names}
        except SafetensorError as error:
            raise InputError(
                f"{path} is not a whole safetensors file ({error}). Copy it again, or, if it is "
                "one of iPad's Lightning checkpoints, import it with `ipad convert`."
            ) from None
        check_weights(weights, description.model, str(path))
        return cls(description, weights)


def check_weights(weights: Mapping[str, Tensor], config: ModelConfig, source: str) -> None:
    """Refuse weights that are not finite, or that a network of this configuration cannot take."""
    with torch.device("meta"):
        wanted = {name: list(t.shape) for name, t in IpadNetwork(config).state_dict().items()}
    for name in sorted(wanted.keys() | weights.keys()):
        found = list(weights[name].shape) if name in weights else None
        if found != wanted.get(name):
            raise InputError(
                f"{source} does not fit the model: its tensor {name} is {found or 'absent'}, "
                f"where the model's is {wanted.get(name) or 'absent'}."
            )
        if not weights[name].isfinite().all():
            raise InputError(f"{source}: the tensor {name} is not finite. Use another checkpoint.")


def _description(path: Path, metadata: Mapping[str, str]) -> Description:
    if _METADATA_KEY not in metadata:
        if any(key.startswith(_METADATA_KEY.rpartition("/")[0]) for key in metadata):
            raise InputError(f"{path} is in a newer checkpoint format. Upgrade ipad-drive.")
        raise InputError(f"{path} holds tensors, but it is not an ipad-drive checkpoint.")
    try:
        return Description.model_validate_json(metadata[_METADATA_KEY])
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise InputError(
            f"{path} has a damaged description, or one from a newer ipad-drive: "
            f"{place}: {problem['msg']}."
        ) from None
