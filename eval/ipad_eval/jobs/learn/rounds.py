"""`ipad learn`: drive, have the expert label what was reached, train, and go round again."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, ValidationError

from ipad_agent.model.checkpoint import Checkpoint, check_weights
from ipad_agent.model.config import Positive
from ipad_agent.model.inference import find_device
from ipad_agent.model.network import IpadNetwork
from ipad_agent.training.module import LAST
from ipad_agent.training.recipe import Recipe, Steps, read_recipe
from ipad_agent.training.run import train
from ipad_eval.jobs.learn.collect import collect
from ipad_eval.jobs.learn.settings import Collecting
from ipad_eval.runner.job import Execution
from ipad_eval.runner.planners import PlannerSpec
from ipad_sim.core.errors import InputError, RunStopped
from ipad_sim.datasets.episode_source import EpisodeSource
from ipad_sim.io.files import file_hash, write_bytes
from ipad_sim.io.yaml_files import Document, read_yaml, suggest
from ipad_sim.maps import Route
from ipad_sim.replay.rules import CLOSED_LOOP, EMBEDDED, rules_named
from ipad_sim.scenarios import SCENARIO_TYPES

DEFAULT = Path(__file__).with_name("default.yaml")
RESULT = "model.safetensors"


class Round(Document):
    """The latest model drives some routes, then trains on every episode so far."""

    routes: int = Field(ge=1)
    """How many of the route file's. Those that have been driven least come first."""
    emphasis: dict[str, Positive] = Field(default_factory=dict)
    """How many times as often as the others some scenario types are driven."""
    changes: dict[str, Any] = Field(default_factory=dict)
    """To the recipe, but not to the network's shape. Like `emphasis`, they hold from then on."""
    steps: Steps
    learning_rate: Positive
    final_fraction: float = Field(ge=0, le=1)
    """Of the learning rate, at the round's end."""

    def applied_to(self, recipe: Recipe, number: int) -> Recipe:
        rates = self.model_dump(include={"learning_rate", "final_fraction"})
        seed = recipe.seed + number
        return recipe.changed(
            {"steps": self.steps, "epochs": None, "seed": seed, "optimiser": rates}
        )


class Curriculum(Collecting):
    """Until there is a model, the expert drives."""

    recipe: str
    """A training recipe: a bundled one's name, or a file beside this one."""
    rounds: tuple[Round, ...] = Field(min_length=1)
    fading: float = Field(1.0, gt=0, le=1)
    """A round's samples are drawn this much as often as those of the round after it."""


def learn(
    curriculum_file: Path,
    routes: Sequence[Route],
    out: Path,
    *,
    towns: Path | None,
    execution: Execution,
    init: Path | None = None,
) -> Path:
    """Run or resume every round, and return the final checkpoint's path.

    Each round has its own folders, so rounds may be added to a finished run. `init` is a
    checkpoint that drives the first round, and whose weights that round trains on from.
    """
    curriculum = read_yaml(curriculum_file, Curriculum)
    beside = curriculum_file.parent / curriculum.recipe
    recipe = read_recipe(beside if beside.is_file() else curriculum.recipe)
    recipes = recipes_of(curriculum, recipe, curriculum_file)
    types = {scenario.type for route in routes for scenario in route.scenarios}
    types.update(SCENARIO_TYPES)
    for name in (name for part in curriculum.rounds for name in part.emphasis):
        if name not in types:
            raise InputError(
                f"{curriculum_file}: there is no scenario type {name!r}. {suggest(name, types)}"
            )
    if (most := max(part.routes for part in curriculum.rounds)) > len(routes):
        raise InputError(f"{curriculum_file}: a round needs {most} routes, not {len(routes)}.")
    if init:
        check_weights(Checkpoint.load(init).weights, recipes[0].model, str(init))
    find_device(execution.device)
    _refuse_foreign_result(out)

    turns = Turns(routes)
    collecting = Collecting(**curriculum.model_dump(include=set(Collecting.model_fields)))
    sources: list[EpisodeSource] = []
    model = init
    emphasis: dict[str, float] = {}
    for number, (part, settings) in enumerate(zip(curriculum.rounds, recipes, strict=True)):
        print(f"Round {number + 1} of {len(curriculum.rounds)}", file=sys.stderr)
        folder = out / f"round{number + 1}"
        emphasis |= part.emphasis
        if not collect(
            turns.take(part.routes, emphasis),
            folder / "data",
            towns=towns,
            student=_student(model, settings, folder) if model else None,
            seed=settings.seed,
            execution=execution,
            settings=collecting,
        ):
            raise RunStopped(f"{folder / 'data'}: some routes have no episode; see above.")
        for source in sources:
            source.weights = source.weights * curriculum.fading
        sources.append(EpisodeSource(folder / "data"))
        model = train(settings, sources, folder / "training", init=model, device=execution.device)
    write_bytes(out / RESULT, (folder / "training" / LAST).read_bytes())
    return out / RESULT


def recipes_of(curriculum: Curriculum, recipe: Recipe, file: Path) -> list[Recipe]:
    """Each round's, checked before any is run."""
    recipes = []
    for number, part in enumerate(curriculum.rounds):
        try:
            recipe = recipe.changed(part.changes)
        except ValidationError as error:
            problem = error.errors()[0]
            place = "".join(f".{key}" for key in problem["loc"])
            raise InputError(
                f"{file}: round {number + 1}, changes{place}: {problem['msg']}"
            ) from None
        if number == 0:
            weights = IpadNetwork(recipe.model).state_dict()
        check_weights(
            weights, recipe.model, f"{file}: after round {number + 1}'s changes, the network"
        )
        if rules_named(recipe.rules).prepared_as != EMBEDDED.name:
            raise InputError(
                f"{file}: its recipe needs `rules: {EMBEDDED.name}` or `{CLOSED_LOOP.name}`."
            )
        recipes.append(part.applied_to(recipe, number))
    return recipes


def _student(model: Path, recipe: Recipe, folder: Path) -> PlannerSpec:
    """The last round's weights, choosing among proposals as this round's recipe does."""
    checkpoint = Checkpoint.load(model)
    if checkpoint.description.model != recipe.model:
        student, model = checkpoint.with_model(recipe.model), folder / "student.safetensors"
        if not model.exists() or Checkpoint.load(model).description != student.description:
            student.save(model)
    return PlannerSpec.resolve(str(model))


class Turns:
    """Deals out routes in the file's order, and an emphasised type's sooner."""

    def __init__(self, routes: Sequence[Route]) -> None:
        self._routes = routes
        self._types = [route.scenarios[0].type if route.scenarios else "" for route in routes]
        self._waits = np.arange(1.0, len(routes) + 1)
        """How long each route has yet to wait. A whole turn lasts as long as there are routes."""

    def take(self, count: int, emphasis: Mapping[str, float]) -> list[Route]:
        rates = np.array([emphasis.get(name, 1.0) for name in self._types])
        taken = np.argsort(self._waits / rates, kind="stable")[:count]
        self._waits -= rates * (self._waits / rates)[taken[-1]]
        self._waits[taken] += len(self._routes)
        return [self._routes[index] for index in taken]


def _refuse_foreign_result(out: Path) -> None:
    """The result may be replaced only where it is a copy of a round's checkpoint."""
    if (out / RESULT).exists():
        own = map(file_hash, out.glob(f"round*/training/{LAST}"))
        if file_hash(out / RESULT) not in own:
            raise InputError(f"{out / RESULT} is not from this run. Move it, or use another --out.")
