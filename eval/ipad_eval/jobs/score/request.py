"""What `ipad score` or `ipad submit` was asked for, checked and turned into the runner's items."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ipad_eval.runner.dispatch import run_job
from ipad_eval.runner.job import Execution, Item, Job
from ipad_eval.runner.planners import PlannerSpec
from ipad_eval.runner.store import Run
from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import Plan
from ipad_sim.core.scene import Scene
from ipad_sim.datasets.caches import key_of
from ipad_sim.datasets.metric_cache import find_metric_caches, load_metric_cache
from ipad_sim.datasets.navsim.dataset import Dataset, Moment
from ipad_sim.datasets.navsim.splits import read_split
from ipad_sim.datasets.navsim.submission import read_submission
from ipad_sim.io.files import file_hash
from ipad_sim.io.yaml_files import suggest
from ipad_sim.replay.rules import EPDMS, PDMS, Rules, rules_named

HUMAN, PDM_CLOSED = "human", "pdm-closed"
"""The baselines that read the scene, and not an observation."""

_SCENE_DEADLINE_S = 900.0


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
        """What must not change when a run resumes. Data files may: they get repaired."""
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


class Task(NamedTuple):
    """An item's payload.

    Attributes:
        moment: The scene in its log, if there is a split.
        metric_cache: Its official cache, if those are used.
        plan: The submission's.
        source: Changes when the files that the scene comes from do.
        problem: Why the scene cannot be done, if that is known already.
    """

    moment: Moment | None = None
    metric_cache: Path | None = None
    plan: Plan | None = None
    source: str = ""
    problem: str = ""


@dataclass(frozen=True)
class Logs:
    """What workers need to know of the split.

    Attributes:
        history_frames: How many frames a scene offers to planners, with the present.
        example: Any scene, to see whether images are there at all.
    """

    dataset: Dataset
    history_frames: int
    example: Moment


def metric_named(name: str) -> Rules:
    """`pdms` or `epdms`. Reactive traffic and two-stage EPDMS are refused by name."""
    if any(word in name.lower() for word in ("pdms", "reactive", "two")):
        return rules_named(name)
    raise InputError(f"--metric {name}: choose pdms (NAVSIM v1.1) or epdms (v2.2).")


def list_scenes(request: Request, *, for_scoring: bool) -> tuple[list[Item], Logs | None]:
    """An item for every scene that is asked for, whether or not it can be found."""
    tasks: dict[str, Task] = {}
    logs = None
    if request.split is not None:
        dataset = Dataset.at(request.data)
        split = read_split(request.split, dataset.root)
        selection = dataset.select(split)
        maps: dict[str, str] = {}
        if for_scoring and request.metric_cache is None:
            dataset.check(split, selection, request.rules)
            maps = dataset.map_digests(selection)
        if selection.missing:
            print(f"warning: {selection.shortfall}", file=sys.stderr)
        tasks = {
            moment.token: Task(moment, source=key_of(moment.log.digest, maps.get(moment.location)))
            for moment in selection.moments
        }
        lost = Task(problem=f"It is not in the logs. {selection.cause}")
        tasks.update(dict.fromkeys(selection.missing, lost))
        logs = Logs(dataset, split.filter.num_history_frames, selection.moments[0])
    if request.metric_cache is not None:
        caches = _metric_caches(request.metric_cache, request.rules)
        lacking = f"It has no metric_cache.pkl in {request.metric_cache}."
        for token, task in list((tasks or dict.fromkeys(caches, Task())).items()):
            if (path := caches.get(token)) is None:
                tasks[token] = task._replace(problem=task.problem or lacking)
            else:  # Hashing would read gigabytes, and other content compresses to another size.
                source = key_of(task.source, path.stat().st_size)
                tasks[token] = task._replace(metric_cache=path, source=source)
    for token in request.tokens:
        if token not in tasks:
            raise InputError(f"{token} is not one of the scenes. {suggest(token, tasks)}")
    if chosen := set(request.tokens):
        tasks = {token: task for token, task in tasks.items() if token in chosen}
    if request.submission is not None:
        _add_plans(tasks, request.submission)

    # Listed by token, a run resumes after a lost log is back. The costs keep work log by log.
    items = [
        Item(token, task, cost=1 - 1e-9 * place, deadline_s=_SCENE_DEADLINE_S)
        for place, (token, task) in enumerate(tasks.items())
    ]
    return sorted(items, key=lambda item: item.id), logs


@contextmanager
def run_scenes(
    job: Job, items: list[Item], out: Path, execution: Execution, **manifest: Any
) -> Iterator[Run]:
    """`run_job`, which also does again each scene whose files have changed since its result."""
    with run_job(job, items, out, execution=execution, **manifest) as run:
        stale = [
            index
            for index, (item, record) in enumerate(zip(items, run.records(), strict=True))
            if record.result and record.result["source"] != item.payload.source
        ]
        if not stale:
            yield run
            return
        for index in stale:
            run.forget(index)
    with run_job(job, items, out, execution=execution, **manifest) as run:
        yield run


def check_version(scene: Scene, path: Path, rules: Rules) -> None:
    """Refuse a metric cache that NAVSIM's other version made."""
    made_for = rules_named(scene.prepared_for or "")
    if made_for != rules:
        raise InputError(
            f"{path} is a cache for {made_for.name.upper()} ({made_for.version}), not for "
            f"{rules.name.upper()}. Use --metric {made_for.name}, or leave out --metric-cache."
        )


def _metric_caches(folder: Path, rules: Rules) -> dict[str, Path]:
    caches = find_metric_caches(folder.absolute())
    for path in caches.values():
        scene = None
        with suppress(InputError):  # A damaged cache fails its own scene only.
            scene = load_metric_cache(path)
        if scene is not None:
            check_version(scene, path, rules)
            break
    return caches


def _add_plans(tasks: dict[str, Task], submission: Path) -> None:
    plans = read_submission(submission)
    if plans.keys().isdisjoint(tasks):
        raise InputError(f"{submission} has no plan for any of the {len(tasks):,} scenes.")
    for token, task in tasks.items():
        plan = plans.get(token, f"{submission} has no plan for it.")
        if isinstance(plan, str):
            tasks[token] = task._replace(problem=task.problem or plan)
        else:
            tasks[token] = task._replace(plan=plan)
