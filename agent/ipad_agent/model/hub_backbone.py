"""A backbone from the `transformers` library, such as DINOv2 or ResNet-50.

A checkpoint stores the architecture's settings beside its weights, so only training reads the hub.
"""

from itertools import pairwise
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from ipad_agent.model.config import IMAGENET_MEAN, IMAGENET_STD, Backbone
from ipad_sim.core.errors import InputError

_PROBE_SIDE = 448
"""Pixels, which strides of 14 and of every power of two up to 64 divide."""


class HubBackbone(nn.Module):
    """Starts with random weights."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.model = _build(backbone.model_type, backbone.settings)

    def forward(self, images: Tensor) -> list[Tensor]:
        """The chosen stages' outputs (B, width, h, w), for images (B, 3, H, W)."""
        return list(self.model(images).feature_maps)

    def load_pretrained(self, source: str) -> None:
        """Take the weights of a hub repository or a folder. They must cover the whole model."""
        try:
            trained, loading = type(self.model).from_pretrained(
                source, config=self.model.config, use_safetensors=True, output_loading_info=True
            )
        except Exception as error:  # Its HTTP library, and so its errors, change between releases.
            raise _unreadable(source, error) from error
        if missing := sorted(loading["missing_keys"]):
            raise InputError(
                f"backbone: {source} has no weights for {len(missing)} of the model's tensors, "
                f"such as {missing[0]}."
            )
        self.model.load_state_dict(trained.state_dict())


def describe(source: str, levels: int) -> Backbone:
    """The last `levels` stages of the model in a hub repository or a folder."""
    transformers = _transformers()
    try:
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
        pixels, _ = transformers.ImageProcessingMixin.get_image_processor_dict(source)
    except Exception as error:
        raise _unreadable(source, error) from error
    stages = list(getattr(config, "stage_names", None) or ())
    if len(stages) < levels:
        raise InputError(
            f"backbone: {source} is a {config.model_type} model with {len(stages)} stages of "
            f"features, and the neck needs {levels}. Name a model that AutoBackbone loads, such as "
            "facebook/dinov2-small. A timm ResNet goes under backbone_weights."
        )
    settings = _own_settings(config.model_type, config.to_dict())
    settings |= {"out_features": stages[-levels:], "out_indices": None}
    with torch.device("meta"):
        model = _build(config.model_type, settings).eval()
        maps = model(torch.zeros(1, 3, _PROBE_SIDE, _PROBE_SIDE)).feature_maps
    strides = tuple(_PROBE_SIDE // stage.shape[-1] for stage in maps)
    if maps[0].ndim != 4 or any(coarse % fine for fine, coarse in pairwise(strides)):
        raise InputError(f"backbone: {source} does not give grids of features that a neck merges.")
    normalises = pixels.get("do_normalize", True)
    mean, std = pixels.get("image_mean"), pixels.get("image_std")
    if not normalises:
        mean, std = [0.0] * 3, [1.0] * 3
    return Backbone(
        model_type=config.model_type,
        settings=settings,
        widths=tuple(stage.shape[1] for stage in maps),
        strides=strides,
        pixel_mean=tuple(255 * value for value in mean) if mean else IMAGENET_MEAN,
        pixel_std=tuple(255 * value for value in std) if std else IMAGENET_STD,
    )


def _build(model_type: str, settings: dict[str, Any]) -> Any:
    transformers = _transformers()
    # That type fetches weights when it is built.
    if model_type == "timm_backbone" or model_type not in transformers.CONFIG_MAPPING:
        raise InputError(
            f"transformers {transformers.__version__} cannot build a {model_type!r} backbone here."
        )
    try:
        config = transformers.AutoConfig.for_model(
            model_type, **_own_settings(model_type, settings)
        )
        return transformers.AutoBackbone.from_config(config)
    except Exception as error:  # Each architecture checks its settings in its own way.
        raise InputError(f"A {model_type} backbone cannot be built: {_gist(error)}") from error


def _own_settings(model_type: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Those of this architecture alone. The ones that all share can name code to download."""
    transformers = _transformers()
    own = transformers.AutoConfig.for_model(model_type).to_dict().keys()
    shared = transformers.PretrainedConfig().to_dict().keys()
    return {key: value for key, value in settings.items() if key in own and key not in shared}


def _transformers() -> ModuleType:
    try:
        import transformers
    except ImportError:
        raise InputError(
            "This model's backbone needs the transformers library. "
            "Install ipad-drive with its `backbones` extra."
        ) from None
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    return transformers


def _unreadable(source: str, error: Exception) -> InputError:
    return InputError(
        f"backbone: {source} cannot be read as a folder or a Hugging Face repository with "
        f"config.json, preprocessor_config.json and safetensors weights: {_gist(error)}"
    )


def _gist(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
