"""Everything that fixes the network's shape and the meaning of its inputs and outputs."""

import math
from enum import Enum
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from ipad_sim.io.yaml_files import Document, suggest
from ipad_sim.replay import rules

TOTAL = "score"
"""The scorer's output for the rules' total."""
IMITATION = "imitation"
"""The scorer's output for closeness to the expert's poses."""

HASTE_M = 15.0

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)

Width = Annotated[int, Field(ge=1, le=4096)]
Count = Annotated[int, Field(ge=1, le=64)]
Positive = Annotated[float, Field(gt=0)]


class Status(str, Enum):
    """The layout of the ego status vector."""

    NAVSIM = "navsim"
    """Velocity, acceleration and NAVSIM's four commands."""
    BENCH2DRIVE = "bench2drive"
    """Speed, target point and CARLA's six commands."""
    SCALED = "scaled"
    """Speed, target point and every command, each scaled to vary by about one."""
    ROUTE = "route"
    """Those, then the sparse route's points before and after the target, and their commands."""


class View(Document):
    """One camera's image, at the size at which the network reads it."""

    name: str
    width: Width
    height: Width


class Backbone(Document):
    """An architecture of the transformers library. A recipe's `backbone` key fills this in."""

    model_type: str
    settings: dict[str, Any]
    widths: tuple[Width, ...] = Field(min_length=1, max_length=64)
    """Channels of each stage that the neck merges."""
    strides: tuple[Width, ...] = Field(min_length=1, max_length=64)
    """Pixels to a cell of each."""
    pixel_mean: tuple[float, float, float]
    pixel_std: tuple[Positive, Positive, Positive]
    """With the mean, of red, green and blue from 0 to 255."""


class ModelConfig(Document):
    """A network. The defaults are the paper's; `preset: NAME` starts from another set."""

    views: tuple[View, ...] = Field(min_length=1, max_length=8)
    history_s: tuple[Annotated[float, Field(ge=0.05, le=10, multiple_of=0.05)], ...] = Field(
        (), max_length=8
    )
    """The ages of the earlier images that it also reads. Pillars are projected into those too."""
    history_in_stem: bool = False
    """Whether those are read by the backbone's first layer alone, which costs next to nothing."""
    history_optional: bool = False
    """Whether it can plan from one observation, which then stands in as at a route's start."""
    colour_order: Literal["rgb", "bgr"] = "rgb"
    status: Status = Status.SCALED
    target_optional: bool = False
    """Whether it can do without the target point; for the `scaled` and `route` statuses."""
    replan_period_s: float = Field(0.1, ge=0.05, le=3, multiple_of=0.05)
    """Time between plans in closed loop."""
    origin: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """The network's own frame, as a pose in the ego frame. Its poses are those of that point."""
    origin_height_m: float = 0.0

    backbone: Backbone | None = None
    """In place of the ResNet that `patch`, `widths` and `depths` describe."""
    patch: Annotated[int, Field(ge=2, le=16)] | None = None
    """Side of the patches that replace ResNet's 7x7 stem and pooling, in pixels."""
    widths: tuple[Width, ...] = Field((64, 128, 256, 512), min_length=1, max_length=5)
    """Channels of each stage. The first has the stem's stride, and each later one doubles it."""
    depths: tuple[Annotated[int, Field(ge=0, le=32)], ...] = (3, 4, 6, 3)
    """Residual blocks in each stage. Only the first may have none."""
    neck_levels: Count = 1
    """How many of the last stages the neck merges. Each one more halves the output stride."""
    neck_smoothing: bool = True
    """Whether the neck ends in a 3x3 convolution. If not, it is also the value projection."""
    image_summary: bool = False
    """Whether the first queries also get each camera's features, max-pooled."""
    object_tokens: Annotated[int, Field(ge=0, le=256)] = 0
    """How many cells, of any camera, every query attends to as actors with a place and speed."""
    sight_head: bool = False
    """Whether each cell can be taught its depth and class."""

    proposals: Annotated[int, Field(ge=1, le=1024)] = 64
    """N."""
    poses: Count = 8
    """T."""
    iterations: Count = 4
    """K."""
    channels: Width = 256
    heads: Count = 8
    mlp_width: Width = 1024
    dropout: float = Field(0.0, ge=0, lt=1)
    self_anchors: Literal["pose", "query"] = "pose"
    """Where self-attention looks: where the pose's x and y point, or around the query itself."""
    pillars: Literal["full", "diagonal"] = "full"
    """Every height at every corner, as in the paper, or one height a corner, as released."""
    heights_m: tuple[float, ...] = Field((-2.0, 2 / 3, 10 / 3, 6.0), min_length=1, max_length=16)
    """Of the pillars' points, in the network's frame."""
    offset_spread: float = Field(1.0, ge=0)
    """Before training, the i-th point of a pillar is sampled i times this many cells from it."""
    half_length_m: Positive = 2.838
    half_width_m: Positive = 1.2485
    centre_ahead_m: float = 1.461
    decode_last: bool = True
    """Whether the last queries are decoded and driven, as in the paper, or only scored."""
    pose_rates: tuple[Positive, Positive, Positive] | None = None
    """If given, the pose MLP emits mean rates of x, y and heading, in these units a second."""
    corner_unit_m: Positive = 1.0
    """The unit of the prediction head's corners."""
    query_init: Literal["independent", "factored"] = "independent"
    """Whether each query starts as its own noise, or as its proposal's plus its time's."""
    pose_steps: bool = False
    """Whether the pose MLP emits a speed and a turn for each step, in place of `pose_rates`."""
    scoring_pass: bool = False
    """Whether the scorer starts afresh from the finished proposals, and visits their poses."""

    label_steps: Annotated[int, Field(ge=1, le=200)] = 40
    """S: the steps that the rules simulate over T poses."""
    sub_scores: tuple[str, ...] = Field((TOTAL,), min_length=1, max_length=32)
    """The scorer's outputs: `score`, `imitation`, and any sub-score of the rules."""
    choice: dict[str, Annotated[float, Field(ge=0)]] = Field({TOTAL: 1.0}, min_length=1)
    """A proposal's rating is the product of these outputs, each raised to its weight."""
    consensus: float = Field(0.0, ge=0)
    """The rating's logarithm falls by this for each metre of mean distance from the others.

    A briefly trained scorer rates the slowest proposal too well, and this keeps the car moving.
    """
    haste: float = Field(0.0, ge=0)
    """The rating's logarithm falls by this for a proposal that stands, and not at all at `HASTE_M`.

    Standing is safe and easy to imitate exactly, so a scorer in doubt would wait for good.
    """

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: Any) -> Any:
        return with_preset(given) if isinstance(given, dict) else given

    @model_validator(mode="after")
    def _check(self) -> "ModelConfig":
        if len(self.depths) != len(self.widths) or 0 in self.depths[1:]:
            raise ValueError(
                "depths needs one entry for each of widths, and only the first may be 0"
            )
        if self.neck_levels > min(len(self.stage_widths), len(self.stage_strides)):
            raise ValueError("neck_levels cannot exceed the number of widths")
        if len(set(self.history_s)) < len(self.history_s):
            raise ValueError("history_s names an age twice")
        if self.channels % (2 * self.heads):
            raise ValueError("channels must be a multiple of twice the heads")
        if self.label_steps % self.poses:
            raise ValueError("label_steps must be a multiple of poses")
        if self.target_optional and self.status not in (Status.SCALED, Status.ROUTE):
            raise ValueError("target_optional needs `status: scaled` or `status: route`")
        if self.scoring_pass and self.status not in (Status.SCALED, Status.ROUTE):
            raise ValueError("scoring_pass needs `status: scaled` or `status: route`")
        if (self.object_tokens or self.pose_steps) and any((*self.origin, self.origin_height_m)):
            raise ValueError("object_tokens and pose_steps need the default origin")
        if self.object_tokens and self.history_s and not self.history_in_stem:
            raise ValueError("object_tokens with history_s need history_in_stem")
        if self.history_in_stem and self.history_s:
            widths = {view.width for view in self.views}
            if self.backbone or not self.patch or self.equal_views or len(widths) > 1:
                raise ValueError(
                    "history_in_stem needs our ResNet with a patch, and views of one width and of "
                    "different heights"
                )
        if self.pillars == "diagonal" and len(self.heights_m) != 4:
            raise ValueError("diagonal pillars need four heights_m")
        if len({view.name for view in self.views}) < len(self.views):
            raise ValueError("views names a camera twice")
        if len(set(self.sub_scores)) < len(self.sub_scores):
            raise ValueError("sub_scores names an output twice")
        sides = [side for view in self.views for side in (view.width, view.height)]
        if not self.equal_views and any(side % self.stride for side in sides):
            raise ValueError(
                f"views of different sizes need sides that are multiples of {self.stride}"
            )
        for name in self.choice:
            if name not in self.sub_scores:
                raise ValueError(
                    f"choice weighs {name!r}, which is not among sub_scores. "
                    f"{suggest(name, self.sub_scores)}"
                )
        return self

    @property
    def status_size(self) -> int:
        return {Status.SCALED: 14, Status.ROUTE: 40}.get(self.status, 11)

    @property
    def needs_target_point(self) -> bool:
        return self.status is not Status.NAVSIM and not self.target_optional

    @property
    def equal_views(self) -> bool:
        return len({(view.width, view.height) for view in self.views}) == 1

    @property
    def frames(self) -> int:
        """F: the present, and each earlier moment."""
        return 1 + len(self.history_s)

    @property
    def stage_widths(self) -> tuple[int, ...]:
        return self.backbone.widths if self.backbone else self.widths

    @property
    def stage_strides(self) -> tuple[int, ...]:
        if self.backbone:
            return self.backbone.strides
        return tuple((self.patch or 4) << stage for stage in range(len(self.widths)))

    @property
    def deepest_stride(self) -> int:
        """Pixels to a cell of the backbone's last stage."""
        return self.stage_strides[-1]

    @property
    def stride(self) -> int:
        """Pixels to a cell of the feature maps that the proposals read."""
        return self.stage_strides[-self.neck_levels]


def _views(names: str, width: int, height: int) -> tuple[View, ...]:
    return tuple(View(name=name, width=width, height=height) for name in names.split())


_RELEASED: dict[str, Any] = {
    "pillars": "diagonal",
    "decode_last": False,
    "sub_scores": (*rules.BENCH2DRIVE.sub_scores, TOTAL),
}

PRESETS: dict[str, dict[str, Any]] = {
    "navsim": _RELEASED
    | {
        "views": _views("back front front_left front_right", 768, 432),
        "colour_order": "bgr",
        "status": Status.NAVSIM,
    },
    "bench2drive": _RELEASED
    | {
        "views": _views("front front_left front_right back", 1024, 576),
        "status": Status.BENCH2DRIVE,
        # The lidar's frame: 0.39 m behind the car's centre, x to the right and y forward.
        "origin": (1.01, 0.0, -math.pi / 2),
        "origin_height_m": 1.84,
        "poses": 6,
        "label_steps": 6,
        "dropout": 0.1,
        "heights_m": tuple(-1.84 + 4 * level / 3 for level in range(4)),
        "half_length_m": 2.042,
        "half_width_m": 0.925,
        "centre_ahead_m": 0.39,
    },
    "tiny": {
        "views": _views("front", 384, 96) + _views("left right back", 128, 48),
        "target_optional": True,
        "replan_period_s": 0.25,
        "patch": 4,
        "widths": (16, 32, 64),
        "depths": (0, 1, 2),
        "neck_levels": 2,
        "neck_smoothing": False,
        "image_summary": True,
        "proposals": 16,
        "poses": 6,
        "label_steps": 6,
        "iterations": 2,
        "channels": 64,
        "heads": 4,
        "mlp_width": 96,
        "self_anchors": "query",
        "heights_m": (0.0, 1.2, 4.0),
        "offset_spread": 0.2,
        "half_length_m": 2.45,
        "half_width_m": 1.2,
        "centre_ahead_m": 1.4,
        "pose_rates": (4.0, 0.7, 0.15),
        "corner_unit_m": 10.0,
        "query_init": "factored",
        "sub_scores": (TOTAL, IMITATION, *rules.EMBEDDED.sub_scores),
        "choice": dict.fromkeys((TOTAL, *rules.EMBEDDED.multipliers), 1.0),
        "consensus": 0.2,
    },
}
PRESETS["small"] = PRESETS["tiny"] | {
    "views": _views("front", 320, 112) + _views("left right", 320, 64) + _views("back", 320, 48),
    "history_s": (0.5,),
    "history_in_stem": True,
    "status": Status.ROUTE,
    "widths": (24, 32, 48, 96),
    "depths": (0, 1, 1, 1),
    "neck_levels": 3,
    "object_tokens": 24,
    "sight_head": True,
    "proposals": 12,
    "mlp_width": 128,
    "half_width_m": 1.06,
    "pose_rates": None,
    "pose_steps": True,
    "scoring_pass": True,
    "choice": dict.fromkeys((IMITATION, *rules.EMBEDDED.multipliers), 1.0),
    "consensus": 0.0,
}


def with_preset(given: dict[str, Any]) -> dict[str, Any]:
    """Settings laid over those of the `preset` that they name, if they name one."""
    if "preset" not in given:
        return given
    changes = dict(given)
    name = str(changes.pop("preset"))
    if name not in PRESETS:
        raise ValueError(f"there is no preset {name!r}. {suggest(name, PRESETS)}")
    return PRESETS[name] | changes


def preset(name: str, **changes: Any) -> ModelConfig:
    """The configuration of a named preset, with any changes."""
    return ModelConfig.model_validate({"preset": name, **changes})
