"""What `ipad score` or `ipad submit` was asked for."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ipad_eval.results.scene_metrics import METRICS, TWO_STAGE
from ipad_eval.runner.planners import PlannerSpec
from ipad_sim.core.errors import InputError
from ipad_sim.io.files import file_hash
from ipad_sim.replay.rules import PDMS, REACTIVE, REACTIVE_EPDMS, Rules

HUMAN, PDM_CLOSED = "human", "pdm-closed"
"""The baselines that read the scene, and not an observation."""
_FROM_A_CACHE_ALONE = (HUMAN, PDM_CLOSED, "constant-velocity")


@dataclass(frozen=True)
class SceneRequest:
    """Whose plans, on which scenes, under which metric.

    Attributes:
        planner: It or `submission` gives the plans.
        data: The data root; by default `OPENSCENE_DATA_ROOT`.
        split: A split's name or file. Without one, the scenes are those of `metric_cache`.
        synthetic: The folder that holds a two-stage split's `synthetic_scene_pickles`.
        tokens: If any, only these of the scenes; in two stages, the groups that hold them.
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
    synthetic: Path | None = None
    tokens: tuple[str, ...] = ()
    metric_cache: Path | None = None
    render_cameras: bool = False
    extend_plans: bool = False
    seed: int = 0
    pictures: bool = True

    def __post_init__(self) -> None:
        if (self.planner is None) == (self.submission is None):
            raise InputError("Give either --planner or --submission.")
        if self.rules not in METRICS:
            raise InputError(f"{self.rules.name} is none of NAVSIM's metrics.")
        if self.rules == TWO_STAGE:
            if self.split is None:
                raise InputError(
                    "Two stages are linked by their split's file. Name it with --split, such as "
                    "--split navhard_two_stage."
                )
            if self.planner and self.planner.name == HUMAN:
                raise InputError("No human drove the synthetic scenes of the second stage.")
        elif self.synthetic is not None:
            raise InputError("--synthetic goes with --metric epdms-two-stage.")
        if self.split is None and self.metric_cache is None:
            raise InputError("Say which scenes to use with --split, such as --split navtest.")

    @property
    def label(self) -> str:
        return self.planner.label if self.planner else str(self.submission)

    @property
    def observes(self) -> bool:
        """Whether the plans need more of a scene than an official cache holds."""
        return self.planner is not None and self.planner.name not in _FROM_A_CACHE_ALONE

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
        for name in ("submission", "data", "split", "synthetic", "metric_cache", "seed"):
            if value := getattr(self, name):
                words += [f"--{name.replace('_', '-')}", str(value)]
        words += ["--metric", self.rules.name]
        if self.rules == REACTIVE_EPDMS:
            words += ["--traffic", REACTIVE]
        flags = {"--render-cameras": self.render_cameras, "--extend-plans": self.extend_plans}
        return words + [flag for flag, given in flags.items() if given]
