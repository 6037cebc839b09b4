"""ImageNet weights for the backbone."""

from pathlib import Path

from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.torch import load_file

from ipad_agent.model.resnet import ResNet
from ipad_sim.core.errors import InputError

_FILE_NAME = "model.safetensors"


def load_backbone(backbone: ResNet, source: str) -> None:
    """Load a timm ResNet from a safetensors file, its folder or its Hugging Face repository."""
    path = Path(source).expanduser()
    if path.is_dir():
        path /= _FILE_NAME
    elif not path.exists():
        try:
            path = Path(hf_hub_download(source, _FILE_NAME))
        except Exception as error:  # Its HTTP library, and so its errors, change between releases.
            raise InputError(
                f"backbone_weights: {source} is not a path here, and fetching it from the Hugging "
                f"Face hub failed ({type(error).__name__}). Download its {_FILE_NAME}, and give "
                "that file in the recipe."
            ) from error
    try:
        weights = load_file(path)
    except SafetensorError as error:
        raise InputError(f"{path} is not a whole safetensors file ({error}).") from None
    wanted = backbone.state_dict()
    for name, tensor in wanted.items():
        if name not in weights or weights[name].shape != tensor.shape:
            raise InputError(
                f"{path} does not fit the model's backbone, which needs a tensor {name} "
                f"of shape {list(tensor.shape)}."
            )
    backbone.load_state_dict({name: weights[name] for name in wanted})
