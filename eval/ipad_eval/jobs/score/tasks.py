"""The scenes that a request asks for, as the runner's items, and when a stored one is stale."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from ipad_eval.jobs.score.request import SceneRequest
from ipad_eval.results.scene_metrics import TWO_STAGE
from ipad_eval.results.scenes import SceneInputs
from ipad_eval.runner.job import Item, Job
from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import Plan
from ipad_sim.core.scene import Scene
from ipad_sim.datasets.caches import content_digest, key_of
from ipad_sim.datasets.metric_cache import TrainingCacheError, load_metric_cache
from ipad_sim.datasets.metric_cache_folder import CacheFolder
from ipad_sim.datasets.navsim.dataset import LOGS_FOLDER, Dataset, data_root, maps_root
from ipad_sim.datasets.navsim.logs import Moment
from ipad_sim.datasets.navsim.splits import Group, read_split
from ipad_sim.datasets.navsim.submission import read_submission
from ipad_sim.datasets.navsim.synthetic import TOKEN_LENGTH
from ipad_sim.datasets.navsim.two_stage import groups_of, scenes_folder, select_followers
from ipad_sim.io.files import file_hash
from ipad_sim.io.yaml_files import suggest
from ipad_sim.replay.comfort import MAX_PREVIOUS_INTERVAL_S
from ipad_sim.replay.rules import EXTENDED_COMFORT, Rules, rules_named

_SCENE_DEADLINE_S = 900.0


class Task(NamedTuple):
    """An item's payload.

    Attributes:
        moment: The scene in its log, if there is a split.
        metric_cache: Its official cache, if those are used.
        plan: The submission's.
        source: Changes when the log, map or cache that the scene comes from does.
        problem: Why the scene cannot be done, if that is known already.
        previous: The scene just before, where extended comfort needs it and the run lacks it.
    """

    token: str
    moment: Moment | None = None
    metric_cache: Path | None = None
    plan: Plan | None = None
    source: str = ""
    problem: str = ""
    previous: "Task | None" = None

    @property
    def log_name(self) -> str:
        if self.moment is not None:
            return self.moment.log.name
        return self.metric_cache.parents[2].name if self.metric_cache else ""


@dataclass(frozen=True)
class Logs:
    """What workers need to know of the split.

    Attributes:
        history_frames: How many frames a scene offers to planners, with the present.
        future_frames: How many follow, for a NAVSIM agent that reads the whole scene.
        examples: Any scene of each stage, to see whether images are there at all.
    """

    dataset: Dataset
    history_frames: int
    future_frames: int
    examples: tuple[Moment, ...]


@dataclass
class Listing:
    """A task for every scene that is asked for, whether or not it can be found.

    Attributes:
        groups: Of a two-stage split.
        maps: The folder of nuPlan's maps, where official caches need it.
        warnings: What readers of the results should know about where the scenes come from.
        submitted: How a submission's plans were made, as far as it says.
    """

    tasks: dict[str, Task] = field(default_factory=dict)
    logs: Logs | None = None
    groups: list[Group] = field(default_factory=list)
    maps: Path | None = None
    warnings: list[str] = field(default_factory=list)
    submitted: SceneInputs = field(default_factory=SceneInputs)

    @property
    def items(self) -> list[Item]:
        """By token, so that a run resumes after a lost log is back. Costs keep work log by log."""
        items = [
            Item(token, task, cost=1 - 1e-9 * place, deadline_s=_SCENE_DEADLINE_S)
            for place, (token, task) in enumerate(self.tasks.items())
        ]
        return sorted(items, key=lambda item: item.id)


def list_scenes(request: SceneRequest, *, for_scoring: bool) -> Listing:
    listing = Listing()
    if request.split is not None:
        _add_split(listing, request, request.split, for_scoring=for_scoring)
    if request.metric_cache is not None:
        _add_caches(listing, request, CacheFolder.read(request.metric_cache.absolute()))
    for token in request.tokens:
        if token not in listing.tasks:
            raise InputError(f"{token} is not one of the scenes. {suggest(token, listing.tasks)}")
    if request.submission is not None:
        _add_plans(listing, request.submission)
    if chosen := set(request.tokens):
        listing.groups = [group for group in listing.groups if chosen & set(group.tokens)]
        chosen.update(token for group in listing.groups for token in group.tokens)
        listing.tasks = _only(listing.tasks, chosen, request.rules)
    listing.tasks = {token: _with_cache_digest(task) for token, task in listing.tasks.items()}
    return listing


class SceneJob(Job):
    """A job whose items are tasks, and whose results hold their `SceneInputs`."""

    def is_current(self, item: Item, result: Mapping[str, Any]) -> bool:
        """Whether the log, map, cache and images are still those that a result was made from."""
        stored, task = SceneInputs.model_validate(result), item.payload
        if stored.source != task.source:
            return False
        return stored.sensor_digest == sensor_digest(task, stored.sensor_files)


def sensor_digest(task: Task, files: Sequence[str]) -> str:
    """Stands for the content of files in the sensor folder of a task's log."""
    if not files or task.moment is None:
        return ""
    try:
        return key_of(*(file_hash(task.moment.log.images_folder / name) for name in files))
    except OSError:  # Reading them for the planner names the file and the cause.
        return "unreadable"


def check_version(scene: Scene, path: Path, rules: Rules) -> None:
    """Refuse a metric cache that NAVSIM's other version made."""
    made_for = rules_named(scene.prepared_for or "")
    if made_for.name != rules.prepared_as:
        raise InputError(
            f"{path} is a cache for {made_for.name.upper()} ({made_for.version}), not for "
            f"{rules.name.upper()}. Use --metric {made_for.name}, or leave out --metric-cache."
        )


def _add_split(listing: Listing, request: SceneRequest, name: str, *, for_scoring: bool) -> None:
    # As in NAVSIM, caches and the split's file are enough to score a two-stage submission.
    caches_suffice = request.rules == TWO_STAGE and request.metric_cache and not request.observes
    if caches_suffice:
        root = data_root(request.data) or Path.cwd()
    else:
        root = Dataset.at(request.data).root
    split = read_split(name, root)
    if split.groups and request.rules != TWO_STAGE:
        raise InputError(f"{name} is a two-stage split. Add --metric epdms-two-stage.")
    folder = scenes_folder(split, root, request.synthetic)
    has_scenes = (root / LOGS_FOLDER).is_dir() and (request.synthetic or folder.is_dir())
    if caches_suffice and not has_scenes and split.filter.tokens and not split.filter.max_scenes:
        listing.groups = groups_of(split, split.filter.tokens)
        listing.tasks = {token: Task(token) for group in listing.groups for token in group.tokens}
        return

    dataset = Dataset.at(root)
    selection = dataset.select(split)
    if request.rules == TWO_STAGE:
        listing.groups = groups_of(split, selection.tokens)
        selection += select_followers(listing.groups, folder)
    prepares = for_scoring and request.metric_cache is None
    if prepares:
        dataset.check(split, selection, request.rules)
    maps = dataset.map_digests(selection) if prepares or request.render_cameras else {}
    if selection.missing:
        print(f"warning: {selection.shortfall}", file=sys.stderr)
    for moment in sorted(selection.moments, key=lambda moment: moment.location):
        source = key_of(moment.log.digest, maps.get(moment.location))
        listing.tasks[moment.token] = Task(moment.token, moment, source=source)
    for token in selection.missing:
        listing.tasks[token] = Task(token, problem=f"It is not in the data. {selection.cause}")
    examples = selection.moments[0], selection.moments[-1]
    listing.logs = Logs(
        dataset, split.filter.num_history_frames, split.filter.num_future_frames, examples
    )


def _add_caches(listing: Listing, request: SceneRequest, folder: CacheFolder) -> None:
    if request.rules.reactive:
        listing.maps = maps_root(data_root(request.data) or Path.cwd())
    for path in folder.paths.values():
        try:
            scene = load_metric_cache(path)
        except TrainingCacheError:
            raise
        except InputError:  # A damaged cache fails its own scene only.
            continue
        check_version(scene, path, request.rules)
        break
    maps_digest = "" if listing.maps is None else _maps_digest(listing.maps)
    if request.split is None:
        if any(len(token) == TOKEN_LENGTH for token in folder.paths):
            raise InputError(
                f"{folder.root} holds synthetic scenes. Score them with --metric epdms-two-stage "
                "and their --split."
            )
        listing.tasks = {token: Task(token) for token in (*folder.paths, *folder.missing)}
        if folder.missing and not request.tokens:
            listing.warnings.append(folder.shortfall)
        elif folder.listed is None and not request.tokens:
            listing.warnings.append(
                f"{folder.root} has no list of its caches, so the scenes are whichever are there. "
                "--split checks that they are all."
            )
    lacking = f"It has no metric_cache.pkl in {request.metric_cache}."
    for token, task in listing.tasks.items():
        if (cache := folder.paths.get(token)) is None:
            listing.tasks[token] = task._replace(problem=task.problem or lacking)
        else:
            listing.tasks[token] = task._replace(
                metric_cache=cache, source=key_of(task.source, maps_digest)
            )


def _maps_digest(maps: Path) -> str:
    """Which of the maps a cache needs is known only once it is read."""
    paths = sorted(maps.glob("*/*/map.gpkg"))
    if not paths:
        raise InputError(
            f"Reactive traffic needs nuPlan's maps besides the caches, and {maps} has none. "
            "Name the data with --data, or set NUPLAN_MAPS_ROOT."
        )
    return key_of(*map(content_digest, paths))


def _add_plans(listing: Listing, path: Path) -> None:
    submission, tasks = read_submission(path), listing.tasks
    if submission.plans.keys().isdisjoint(tasks):
        raise InputError(f"{path} has no plan for any of the {len(tasks):,} scenes.")
    for token, task in tasks.items():
        plan = submission.plans.get(token, f"{path} has no plan for it.")
        if isinstance(plan, str):
            tasks[token] = task._replace(problem=task.problem or plan)
        else:
            tasks[token] = task._replace(plan=plan)
    listing.submitted = SceneInputs(images=submission.images, warning=submission.warning)


def _with_cache_digest(task: Task) -> Task:
    if task.metric_cache is None:
        return task
    caches = [each.metric_cache for each in (task, task.previous) if each and each.metric_cache]
    try:
        return task._replace(source=key_of(task.source, *map(content_digest, caches)))
    except InputError as error:
        return task._replace(problem=task.problem or str(error))


def _only(tasks: dict[str, Task], chosen: set[str], rules: Rules) -> dict[str, Task]:
    """The chosen tasks, each able to get the score that it has among them all."""
    kept = {token: task for token, task in tasks.items() if token in chosen}
    if EXTENDED_COMFORT not in rules.sub_scores or rules == TWO_STAGE:
        return kept
    logs = {task.log_name for task in kept.values()}
    timeline = sorted(
        (task.log_name, time_us, token)
        for token, task in tasks.items()
        if task.log_name in logs and (time_us := _timestamp_us(task)) is not None
    )
    for (earlier_log, earlier_us, earlier), (log, time_us, token) in pairwise(timeline):
        adjacent = log == earlier_log and (time_us - earlier_us) * 1e-6 < MAX_PREVIOUS_INTERVAL_S
        if adjacent and token in chosen and earlier not in chosen:
            kept[token] = kept[token]._replace(
                previous=tasks[earlier], source=key_of(kept[token].source, earlier)
            )
    return kept


def _timestamp_us(task: Task) -> int | None:
    """None for a scene that cannot be scored."""
    if task.problem:
        return None
    if task.moment is not None:
        return int(task.moment.log.frames().timestamps_us[task.moment.frame])
    assert task.metric_cache is not None
    with suppress(InputError):
        return load_metric_cache(task.metric_cache).timestamp_us
    return None
