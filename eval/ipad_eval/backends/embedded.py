"""The embedded world as a backend."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from ipad_eval.backends.replays import Film
from ipad_eval.backends.request import Backend, Request, Trial, video_path
from ipad_eval.results.abilities import junction_share
from ipad_eval.results.circumstances import with_circumstances
from ipad_eval.results.drive_causes import mishaps, moments_of
from ipad_eval.results.drive_scripts import page_script
from ipad_eval.results.drives import stored
from ipad_eval.results.smoothness import metric_file, metric_path
from ipad_eval.results.stored_drives import drive_path, script_path
from ipad_eval.results.traces import fingerprint, trace_file, trace_line, trace_path
from ipad_eval.runner.in_process import load_here
from ipad_eval.runner.job import Execution, Item, Job, Outcome
from ipad_eval.runner.planners import PlannerSpec
from ipad_eval.runner.plugins import Plugins
from ipad_eval.runner.store import file_stem
from ipad_eval.runner.worker import Worker
from ipad_sim.control.pilot import check_timing
from ipad_sim.core.cameras import ImageSource
from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import Planner, declared_inputs, image_notices
from ipad_sim.drivers.course import WorldDriver
from ipad_sim.drivers.loop import drive
from ipad_sim.episode.measures import take_measures
from ipad_sim.episode.records import EMBEDDED, DriveResult
from ipad_sim.episode.stored.recorder import Recorder
from ipad_sim.io.files import file_hash
from ipad_sim.maps import load_town, town_files
from ipad_sim.scenarios import start_episode

_REPEATED_STEPS = 10
"""Of each route, driven again afterwards to learn whether the planner repeats itself."""


class Embedded(Backend):
    simulator = EMBEDDED
    # The planner's own limit catches its hangs. A large network on a CPU may take hours a route.
    deadline_s = 6 * 3600.0

    def prepare(self, request: Request, execution: Execution) -> tuple[Job, Execution]:
        towns = _town_files(request)
        if execution.address is None:  # Elsewhere this machine may lack what the planner needs.
            check_timing(load_here(request.planner, execution))
        for name, path in towns.items():
            load_town(name, path.parent)  # Compiled once here, and not by every worker.
        job = _DriveJob(
            request.planner,
            towns,
            request.blank_cameras,
            request.video,
            request.replays,
            request.plugins,
        )
        return job, execution

    def rehearse(self, request: Request, execution: Execution) -> Iterator[str]:
        """Also set every route's scenarios up, as the run would."""
        self.prepare(request, execution)
        towns = _town_files(request)
        for trial in request.trials:
            town = load_town(trial.route.town, towns[trial.route.town].parent)
            if reason := start_episode(town, trial.route, seed=trial.seed).record().invalid_reason:
                raise InputError(f"{trial.source}: route {trial.route.id}: {reason}")
        yield f"The set-up is sound for {len(request.trials)} routes."

    def identity(self, request: Request) -> Mapping[str, Any]:
        towns = {name: file_hash(path) for name, path in _town_files(request).items()}
        routes = (trial.route for trial in request.trials)
        origins = {route.id: route.variant_of for route in routes if route.variant_of}
        shared = {"swept routes' traffic": origins} if origins else {}
        return {"towns": towns, **shared, **request.plugins.identity}


def _town_files(request: Request) -> dict[str, Path]:
    return town_files((trial.route.town for trial in request.trials), request.towns)


@dataclass(frozen=True)
class _DriveJob(Job):
    planner: PlannerSpec
    towns: Mapping[str, Path]
    blank_cameras: bool
    video: bool
    replays: bool
    plugins: Plugins

    def inputs(self) -> Sequence[Path]:
        return [*self.planner.inputs, *self.plugins.sources, *self.towns.values()]

    def start(self, worker: Worker) -> Callable[[Item], Outcome]:
        planner = worker.load_planner(self.planner)
        check_timing(planner)
        self.plugins.load_on_node(worker.local)
        return partial(self._drive, worker, planner)

    def _drive(self, worker: Worker, planner: Planner, item: Item) -> Outcome:
        trial: Trial = item.payload
        town = load_town(trial.route.town, worker.local(self.towns[trial.route.town]).parent)
        episode = start_episode(town, trial.route, seed=trial.seed)
        lines, recorder = [], Recorder(episode, planner.cameras)
        for step in drive(episode, planner, blank_cameras=self.blank_cameras):
            lines.append(trace_line(step))
            recorder.add(step.control, step.plan, replanned=step.replanned)
        record = episode.record()

        again = start_episode(town, trial.route, seed=trial.seed, plan=episode.plan)
        repeated = islice(drive(again, planner, blank_cameras=self.blank_cameras), _REPEATED_STEPS)
        trace = trace_file(lines)
        files = {trace_path(item.id): trace}
        record = replace(
            record,
            measures=replace(record.measures, junction_share=junction_share(town, episode.plan)),
            given=("world state",)
            if isinstance(planner, WorldDriver)
            else declared_inputs(planner),
            fingerprint=fingerprint(trace),
            repeatable=list(map(trace_line, repeated)) == lines[:_REPEATED_STEPS],
            notices=tuple(image_notices(planner, ImageSource.RENDERED)),
        )
        if not lines:  # None of its scenarios could be set up.
            return Outcome(stored(record), files)

        measures = replace(record.measures, values=take_measures(recorder.meter.log()))
        files[metric_path(item.id)] = metric_file([state.ego for state in recorder.states[:-1]])
        record, kept = _kept(item.id, replace(record, measures=measures), recorder)
        files |= kept

        found = mishaps(record)
        film = Film(episode, recorder, found, planner.cameras, blank_cameras=self.blank_cameras)
        if self.video:
            path, steps = video_path(item.id), film.whole()
        else:
            path = f"replays/{file_stem(item.id)}.mp4"
            steps = film.around_failures() if self.replays else []
        if steps:
            files[path] = film.video(steps)
            record = replace(record, video=path, video_steps=tuple(steps))
        return Outcome(stored(record), files)


def _kept(
    item_id: str, record: DriveResult, recorder: Recorder
) -> tuple[DriveResult, dict[str, bytes]]:
    """The result with what the drive shows of its failures, and the drive's two files."""
    whole = recorder.drive()
    record, content = with_circumstances(record, whole), whole.to_bytes()
    script = page_script(whole, content, moments_of(record))
    return record, {drive_path(item_id): content, script_path(item_id): script}
