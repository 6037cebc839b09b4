"""Which models the study trains, on what, and where they are tested."""

from typing import NamedTuple

from ipad_agent.model.config import preset
from ipad_agent.training.recipe import read_recipe
from scenarios.millbrook.hills import Hills, levelled
from scenarios.millbrook.layout import HIGHBROOK, millbrook

STEPS = 700
BATCH_SIZE = 16
SEEDS = range(3)
SIZES = (5, 15, 45, 135)
"""Of the training sets, in routes. Each holds the smaller ones of its seed."""
TEST_ROUTES = 44
PROBE_REPEATS = 3


class Data(NamedTuple):
    """Generated routes and the expert's episodes on them."""

    town: str
    routes: int
    seed: int
    pitch_deg: float = 0.0


TOWNS = {
    "Level": levelled(millbrook()),
    "Hills": HIGHBROOK.over(millbrook()),
    "Steep": Hills(span_m=28, grades=(0.12, 0.18), seed=2).over(millbrook()),
}
DATA = {
    # A few routes more than the largest size, since `ipad train` holds some out.
    "level": Data("Level", 144, seed=11),
    "hills": Data("Hills", 144, seed=11, pitch_deg=3),
    "level_test": Data("Level", TEST_ROUTES, seed=12),
    "steep_test": Data("Steep", TEST_ROUTES, seed=12),
}

BASE = "tiny"
VARIANTS = {
    BASE: {},
    "K=1": {"model": {"iterations": 1}},
    "N=2": {"model": {"proposals": 2}},
    "no mapping": {"loss": {"mapping": 0.0}},
    "no prediction": {"loss": {"corners": 0.0, "validity": 0.0}},
}


class Run(NamedTuple):
    variant: str
    data: str
    routes: int
    seed: int

    @property
    def name(self):
        return "-".join(map(str, self)).replace(" ", "_").replace("=", "")

    def recipe(self, steps):
        recipe, changes = read_recipe(BASE), VARIANTS[self.variant]
        settings = {
            "model": preset(BASE, **changes.get("model", {})),
            "loss": recipe.loss.model_copy(update=changes.get("loss", {})),
            "steps": steps,
            "validate_every": steps,
            "batch_size": BATCH_SIZE,
            "validation_samples": BATCH_SIZE,
            "seed": self.seed,
            "gpu_precision": "32-true",
        }
        return recipe.model_copy(update=settings)


ABLATIONS = [Run(variant, "level", SIZES[-1], seed) for variant in VARIANTS for seed in SEEDS]
SLOPES = [
    *(Run(BASE, "hills", SIZES[-1], seed) for seed in SEEDS),
    *(Run(BASE, "level", size, seed) for size in SIZES for seed in SEEDS),
]
