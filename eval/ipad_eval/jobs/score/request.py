"""What `ipad score` or `ipad submit` was asked for."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ipad_eval.runner.planners import PlannerSpec
from ipad_sim.core.errors import InputError
from ipad_sim.io.files import file_hash
from ipad_sim.replay.rules import EPDMS, PDMS, Rules, rules_named

HUMAN, PDM_CLOSED = "human", "pdm-closed"
"""The baselines that read the scene, and not an observation."""


@dataclass(frozen=True)
class Request:
    """Whose plans, on which scenes, under which metric.

    Attributes:
        planner: It or `submission` gives the plans.
        data: The data root; by default `OPENSCENE_DATA_ROOT`.
        split: A split's name or file. Without one, the scenes are those of `metric_cache`.
        tokens: If any, only these of the scenes.
        metric_cache: Official caches to score against, in place of scenes that we prepare.
        render_cameras: Draw the planner's cameras from the boxes and the map.
        extend_plans: Continue a plan that ends too early at its last velocity.
        pictures: Draw each scene in which a rule was broken, and each of `tokens`.
    """

    planner: PlannerSpec | None = None
    submission: Path | None = None
    rules: Rules = PDMS
    data: Path | None = None
    split: str | None = None
    tokens: tuple[str, ...] = ()
    metric_cache: Path | None = None
    render_cameras: bool = False
    extend_plans: bool = False
    seed: int = 0
    pictures: bool = True

    def __post_init__(self) -> None:
        if (self.planner is None) == (self.submission is None):
            raise InputError("Give either --planner or --submission.")
        if self.rules not in (PDMS, EPDMS):
            raise InputError(f"NAVSIM's metrics are pdms and epdms, not {self.rules.name}.")
        if self.split is None and self.metric_cache is None:
            raise InputError("Say which scenes to use with --split, such as --split navtest.")

    @property
    def label(self) -> str:
        return self.planner.label if self.planner else str(self.submission)

    def identity(self) -> dict[str, Any]:
        """What must not change when a run resumes. A scene whose files do is done again."""
        return {
            "metric": self.rules.name,
            "metric version": self.rules.version,
            "simulator": "log replay",
            "planner": self.planner.hash if self.planner else None,
            "submission": file_hash(self.submission) if self.submission else None,
            "scenes": "official metric cache" if self.metric_cache else "logs and maps",
            "images": "rendered" if self.render_cameras else "real",
            "plans extended": self.extend_plans,
            "seed": self.seed,
        }

    def options(self) -> list[str]:
        """The words that ask for this on a command line, less the tokens."""
        words = self.planner.options if self.planner else []
        for name in ("submission", "data", "split", "metric_cache", "seed"):
            if value := getattr(self, name):
                words += [f"--{name.replace('_', '-')}", str(value)]
        words += ["--metric", self.rules.name]
        flags = {"--render-cameras": self.render_cameras, "--extend-plans": self.extend_plans}
        return words + [flag for flag, given in flags.items() if given]


def metric_named(name: str) -> Rules:
    """`pdms` or `epdms`. Reactive traffic and two-stage EPDMS are refused by name."""
    if any(word in name.lower() for word in ("pdms", "reactive", "two")):
        return rules_named(name)
    raise InputError(f"--metric {name}: choose pdms (NAVSIM v1.1) or epdms (v2.2).")
