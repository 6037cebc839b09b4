"""Which models the study trains, on what, and where they are tested."""

from typing import NamedTuple

from ipad_agent.training.recipe import Recipe
from ipad_sim.scenarios import SCENARIO_TYPES
from scenarios.millbrook.hills import Hills, levelled
from scenarios.millbrook.layout import HIGHBROOK, millbrook


class Size(NamedTuple):
    training_routes: int
    steps: int
    replayed_routes: int
    driven_routes: int
    probe_scenes: int
    seeds: int
    drive_s: float = 30
    """A test route that is not over by then is scored as it stands."""


FULL = Size(88, steps=300, replayed_routes=20, driven_routes=80, probe_scenes=128, seeds=3)
TOY = Size(2, steps=2, replayed_routes=1, driven_routes=2, probe_scenes=16, seeds=2, drive_s=5)
BATCH_SIZE = 16
LEARNING_RATE = 1e-3

TOWNS = {
    "Level": levelled(millbrook()),
    "Hills": HIGHBROOK.over(millbrook()),
    "Steep": Hills(span_m=28, grades=(0.12, 0.18), seed=2).over(millbrook()),
}
ON_THE_OPEN_ROAD = (
    "HardBreakRoute",
    "StaticCutIn",
    "ParkingCutIn",
    "Accident",
    "ParkedObstacle",
    "ConstructionObstacle",
    "HazardAtSideLane",
    "DynamicObjectCrossing",
)
"""Junctions are level in every town, so the tests keep to hazards that lie ahead between them."""


class Routes(NamedTuple):
    town: str
    types: tuple[str, ...]
    seed: int
    pitch_deg: float = 0.0


ROUTES = {
    "level": Routes("Level", tuple(SCENARIO_TYPES), seed=11),
    "hills": Routes("Hills", tuple(SCENARIO_TYPES), seed=11, pitch_deg=3),
    "steep": Routes("Steep", ON_THE_OPEN_ROAD, seed=12),
}


class Arm(NamedTuple):
    """Each differs from `level` in one thing."""

    title: str
    routes: str = "level"
    depth: float = 0.0
    decoupling: float = 0.0


ARMS = {
    "level": Arm("Level ground only"),
    "hills": Arm("Hills and pitch", routes="hills"),
    "depth": Arm("Depth supervision", depth=1.0),
    "decoupled": Arm("Decoupling loss", decoupling=1.0),
}
START = "start"
"""The name of the model that they all start from."""


def model_name(arm, seed):
    return f"{arm}-{seed}"


def recipe(checkpoint, arm, seed, steps):
    """The checkpoint's own recipe, shortened and at a lower rate."""
    own = checkpoint.description.training["recipe"]
    schedule = {"learning_rate": LEARNING_RATE, "warmup_steps": steps // 20, "final_fraction": 0.05}
    decoupling = {"ipad_eval.jobs.probe.decoupling:loss": arm.decoupling}
    changes = {
        "optimiser": own["optimiser"] | schedule,
        "loss": own["loss"] | {"sights": arm.depth},
        "own_losses": decoupling if arm.decoupling else {},
        "steps": steps,
        "epochs": None,
        "validate_every": -(-steps // 3),
        "batch_size": BATCH_SIZE,
        "validation_samples": BATCH_SIZE,
        "seed": seed,
        "gpu_precision": "32-true",
    }
    return Recipe.model_validate(own | changes)
