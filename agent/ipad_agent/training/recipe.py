"""What a training run does, as a YAML file describes it."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator, model_validator

from ipad_agent.model.config import IMITATION, TOTAL, ModelConfig, Positive, Status, with_preset
from ipad_agent.model.hub_backbone import describe
from ipad_sim.core.errors import InputError
from ipad_sim.datasets.samples import POSE_PERIOD_S
from ipad_sim.io.yaml_files import Document, read_yaml, suggest
from ipad_sim.replay.rules import EXTENDED_COMFORT, Rules, rules_named

BUNDLED = Path(__file__).with_name("recipes")
MAX_STEPS = 100_000_000

Weight = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Steps = Annotated[int, Field(ge=1, le=MAX_STEPS)]


def labelled_sub_scores(rules: Rules) -> tuple[str, ...]:
    """Those that one sample can label. Extended comfort needs the plan of the frame before."""
    return tuple(name for name in rules.sub_scores if name != EXTENDED_COMFORT)


class Optimiser(Document):
    """AdamW. The defaults make it the paper's: plain Adam at a constant rate."""

    learning_rate: Positive = 1e-4
    betas: tuple[Annotated[float, Field(ge=0, lt=1)], Annotated[float, Field(ge=0, lt=1)]] = (
        0.9,
        0.999,
    )
    weight_decay: Weight = 0.0
    """On matrices and convolutions only."""
    warmup_steps: int = Field(default=0, ge=0)
    final_fraction: Fraction = 1.0
    """After warming up, the rate falls along a cosine to this fraction of itself."""
    clip_norm: Positive | None = None
    muon: bool = False
    """Whether hidden matrices take Muon's orthogonal steps: a small model then learns faster."""

    def rate_at(self, step: int, steps: int) -> float:
        """The learning rate of one step, counted from 0, out of `steps`."""
        if step < self.warmup_steps:
            return self.learning_rate * (step + 1) / self.warmup_steps
        done = (step - self.warmup_steps) / max(steps - self.warmup_steps, 1)
        left = (1 + math.cos(math.pi * done)) / 2
        return self.learning_rate * (self.final_fraction + (1 - self.final_fraction) * left)


class LossWeights(Document):
    """The defaults are the paper's."""

    proposals: Weight = 1.0
    """The distance from the expert of the nearest proposal."""
    discount: Fraction = 0.1
    """Each round of proposals counts this much of the next."""
    all_proposals: Weight = 0.0
    """Their mean distance, which keeps those that are never nearest from staying as they began."""
    path: Weight = 0.0
    """Their mean distance from the expert's path, each at its own pace, so paces can differ."""
    axes: tuple[Weight, Weight, Weight] = (1.0, 1.0, 1.0)
    """What x, y and heading count for in the distance."""
    score: Weight = 1.0
    sub_scores: Weight = 0.0
    """Each of the scorer's other outputs."""
    imitation_distance_m: Positive = 1.0
    """The target of the `imitation` output is exp(-distance / this)."""
    mapping: Weight = 2.0
    corners: Weight = 1.0
    validity: Weight = 0.1
    objects: Weight = 0.0
    """Where the model's `object_tokens` are, and what they say of their actors."""
    hazards: Positive = 1.0
    """How many times as much as other actors a person or a fast vehicle nearby counts there."""
    sights: Weight = 0.0
    """The depth and class that the model's `sight_head` gives each cell."""


class Augmentation(Document):
    grid_mask: Fraction = 0.0
    """The share of batches whose images are masked by a grid of squares."""
    colour: Fraction = 0.0
    """The strength of changes to brightness, contrast, saturation and hue; 1 is the released."""
    hide_speed: Fraction = 0.0
    """The share of samples whose speed is withheld, so that the network cannot lean on it."""
    hide_target: Fraction = 0.0
    """The share whose target point is withheld."""
    hide_history: Fraction = 0.0
    """The share whose earlier observations are withheld."""
    route_noise_m: float = Field(default=0.0, ge=0, le=10)
    """The greatest standard deviation of an error in the ego's place on the sparse route."""


class Recipe(Document):
    backbone: str | None = None
    """A pretrained model in place of our ResNet: a Hugging Face repository, or a folder."""
    model: ModelConfig
    rules: str
    """What labels the proposals: pdms, epdms, bench2drive, embedded or closed-loop."""
    backbone_weights: str | None = None
    """ImageNet weights under timm's names: a Hugging Face repository, or a folder or file."""
    freeze_backbone: bool = False
    batch_size: int = Field(64, ge=1, le=65536)
    """Over all devices together."""
    steps: Steps | None = None
    epochs: Annotated[int, Field(ge=1, le=100_000)] | None = None
    """The budget, if `steps` does not give it."""
    validate_every: Steps | None = None
    """Steps between validations, each of which saves the run. The default is one epoch."""
    validation_samples: Steps | None = None
    """Validate on no more than this many, evenly spaced."""
    seed: int = Field(0, ge=0, lt=2**32)
    gpu_precision: Literal["32-true", "16-mixed", "bf16-mixed"] = "bf16-mixed"
    """A CPU always trains in float32."""
    freeze_batch_norm: bool = False
    optimiser: Optimiser = Optimiser()
    loss: LossWeights = LossWeights()
    own_losses: dict[str, Positive] = Field(default_factory=dict, max_length=32)
    """The weight of each of the user's functions, named `module:function`."""
    augmentation: Augmentation = Augmentation()

    @field_validator("backbone")
    @classmethod
    def _beside_the_recipe(cls, source: str | None, info: ValidationInfo) -> str | None:
        if source and info.context:
            folder = info.context["folder"] / Path(source).expanduser()
            return str(folder) if folder.is_dir() else source
        return source

    @field_validator("model", mode="before")
    @classmethod
    def _with_backbone(cls, given: Any, info: ValidationInfo) -> Any:
        source = info.data.get("backbone")
        if not source or not isinstance(given, dict) or given.get("backbone"):
            return given
        levels = with_preset(given).get("neck_levels", 1)
        if not isinstance(levels, int) or levels < 1:
            raise ValueError("neck_levels must be a whole number, from 1.")
        # Pretrained models expect RGB, whatever order a released preset has.
        return given | {"backbone": describe(source, levels), "colour_order": "rgb"}

    @field_validator("rules")
    @classmethod
    def _known_rules(cls, name: str) -> str:
        return rules_named(name).name

    @model_validator(mode="after")
    def _check(self) -> "Recipe":
        model, rules = self.model, rules_named(self.rules)
        if (self.steps is None) == (self.epochs is None):
            raise ValueError("give either steps or epochs.")
        if self.backbone and self.backbone_weights:
            raise ValueError("give either backbone or backbone_weights.")
        poses = round(rules.horizon_s / POSE_PERIOD_S)
        if model.poses != poses or rules.steps % model.label_steps:
            raise ValueError(
                f"the {rules.name} rules need a model with poses: {poses}, "
                f"and label_steps that divide {rules.steps}."
            )
        known = (TOTAL, IMITATION, *labelled_sub_scores(rules))
        for name in model.sub_scores:
            if name == EXTENDED_COMFORT:
                raise ValueError(
                    f"{name} compares a plan with the one before, which training does not have, "
                    "so it has no labels. Remove it from sub_scores."
                )
            if name not in known:
                raise ValueError(f"the {rules.name} rules give no {name!r}. {suggest(name, known)}")
        for name, weight in model.choice.items():
            term = "score" if name == TOTAL else "sub_scores"
            if weight and not getattr(self.loss, term):
                raise ValueError(f"the model chooses by {name}, so loss.{term} cannot be 0.")
        if bool(self.loss.objects) != bool(model.object_tokens):
            raise ValueError("give both model.object_tokens and loss.objects, or neither.")
        if self.loss.sights and not model.sight_head:
            raise ValueError("loss.sights needs a model with `sight_head: true`.")
        if self.augmentation.hide_speed and model.status not in (Status.SCALED, Status.ROUTE):
            raise ValueError("hide_speed needs a model with `status: scaled` or `status: route`.")
        if self.augmentation.hide_target and not model.target_optional:
            raise ValueError("hide_target needs a model with `target_optional: true`.")
        if bool(self.augmentation.hide_history) != model.history_optional:
            raise ValueError("give both hide_history and model.history_optional, or neither.")
        return self

    def changed(self, changes: Mapping[str, Any]) -> "Recipe":
        """With other values for some keys. A section such as `loss` keeps its other keys."""
        settings = self.model_dump()
        for key, value in changes.items():
            is_section = isinstance(value, dict) and isinstance(settings.get(key), dict)
            settings[key] = settings[key] | value if is_section else value
        return Recipe.model_validate(settings)


def departures(recipe: Recipe) -> list[str]:
    """For one of the released networks, the settings that differ from its released recipe."""
    if recipe.model.status in (Status.SCALED, Status.ROUTE):
        return []
    released = read_recipe(recipe.model.status.value)
    ignored = {"seed", "validate_every", "validation_samples", "backbone_weights"}
    changed = [
        key for key, value in recipe if value != getattr(released, key) and key not in ignored
    ]
    return changed + ["backbone_weights"] * (not recipe.backbone_weights and not recipe.backbone)


def read_recipe(name: str | Path) -> Recipe:
    """A YAML file, or a bundled recipe by its name."""
    bundled = {path.stem: path for path in BUNDLED.glob("*.yaml")}
    path = Path(name)
    if not path.is_file() and not path.suffix:
        if str(name).lower() not in bundled:
            raise InputError(f"There is no recipe {str(name)!r}. {suggest(str(name), bundled)}")
        path = bundled[str(name).lower()]
    recipe = read_yaml(path, Recipe)
    if recipe.backbone_weights and (beside := path.parent / recipe.backbone_weights).exists():
        return recipe.model_copy(update={"backbone_weights": str(beside)})
    return recipe
