"""The baseline's drives, which a gate's report draws beside the candidate's."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from ipad_eval.results import stored_drives
from ipad_eval.results.baselines import Key, ResultSet
from ipad_eval.results.drive_causes import moments_of
from ipad_eval.results.drive_scripts import write_missing_scripts
from ipad_eval.results.drives import drives_of
from ipad_eval.results.outlines import TOLERANCE_M, UNITS, Outline, OutlinedActor, path_of
from ipad_eval.results.reading import run_at
from ipad_eval.results.traces import trace_path, traced_motion
from ipad_eval.runner.store import Run
from ipad_sim.core.errors import InputError
from ipad_sim.core.vehicle import STEP_S
from ipad_sim.episode.records import DriveResult
from ipad_sim.episode.stored.drive import StoredDrive, load_drive
from ipad_sim.episode.stored.layout import thinned
from ipad_sim.io.files import write_bytes
from ipad_sim.io.tables import Table

MOST_OUTLINES = 1000
"""In a baseline file, so that it stays within the limit on a JSON file's values."""

_MOST_ROWS = 150
_MOST_ACTORS, _MOST_ACTOR_ROWS = 4, 40
_NEAR_M, _IN_SIGHT_M = 15.0, 40.0
_TOLERANCES = {"x_m": TOLERANCE_M, "y_m": TOLERANCE_M, "heading_rad": 0.06, "speed_mps": 0.6}


def with_outlines(found: ResultSet, folder: Path) -> ResultSet:
    """A run's results, for a baseline file."""
    keys = {each.key for each in found.results[:MOST_OUTLINES]}
    return found.model_copy(update={"outlines": _outlines(Run.read(folder), keys)})


def bring_drives(baseline: ResultSet, source: Path, found: ResultSet, out: Path) -> ResultSet:
    """Keep with the run at `out` what its report needs of the baseline's drives that differ.

    That is an outline of each, which is in the result, and their files if `source` is a run.
    """
    now = {each.key: each.fingerprint for each in found.results}
    changed = [
        each for each in baseline.results if now.get(each.key, each.fingerprint) != each.fingerprint
    ]
    keys, earlier = {each.key for each in changed}, run_at(source)
    sources = {
        key: earlier.folder / stored_drives.drive_path(item_id)
        for item_id, key in (_items(earlier) if earlier else ())
        if earlier and key in keys
    }
    run = Run.read(out)
    for item_id, key in _items(run):
        copy = out / stored_drives.baseline_drive_path(item_id)
        for stale in (copy, out / stored_drives.baseline_script_path(item_id)):
            stale.unlink(missing_ok=True)
        if key in sources and sources[key].is_file():
            write_bytes(copy, sources[key].read_bytes())
    write_missing_scripts(run)
    known = _outlines(earlier, keys) if earlier else baseline.outlines
    wanted = {each.fingerprint for each in changed}
    return baseline.model_copy(update={"outlines": {k: v for k, v in known.items() if k in wanted}})


def _items(run: Run) -> Iterator[tuple[str, Key]]:
    for item_id, trial in run.details.get("trials", {}).items():
        yield item_id, (trial["route"], trial["seed"])


def _outlines(run: Run, keys: Collection[Key]) -> dict[str, Outline]:
    """By fingerprint. A drive whose files are gone or damaged has none, and is judged as ever."""
    outlines = {}
    results = dict(zip(run.ids, drives_of(run), strict=True)) if run.kind == "drive" else {}
    for item_id, key in _items(run):
        if key in keys and results[item_id].fingerprint:
            with suppress(InputError, OSError, ValueError):
                outlines[results[item_id].fingerprint] = _outline(run, item_id, results[item_id])
    return outlines


def _outline(run: Run, item_id: str, result: DriveResult) -> Outline:
    path, moments = run.folder / stored_drives.drive_path(item_id), moments_of(result)
    if path.is_file():
        drive = load_drive(path)
        ego, actors = drive.tables["ego"], _nearest(drive, {each.actor_id for each in moments})
    else:  # A run of 0.1.0.
        time_s, x, y, heading, speed = traced_motion(run.folder / trace_path(item_id)).T
        ego = dict(zip(UNITS, (time_s / STEP_S, x, y, np.unwrap(heading), speed), strict=True))
        actors = []
    rows, slack = _few_rows(ego, _TOLERANCES, _MOST_ROWS)
    return Outline(path=path_of(rows), slack=slack, actors=tuple(actors), moments=tuple(moments))


def _few_rows(table: Table, tolerances: dict[str, float], most: int) -> tuple[Table, int]:
    table, slack = {name: table[name] for name in ("step", *tolerances)}, 1
    while len((rows := thinned(table, 0, table["step"], tolerances, slack))["step"]) > most:
        slack *= 2
    return rows, slack


def _nearest(drive: StoredDrive, named: Collection[int | None]) -> list[OutlinedActor]:
    """Those that a mishap names, then those that came nearest, for as long as they were near."""
    actors, ego = drive.actors(), drive.tables["ego"]
    actors["heading_rad"] = np.unwrap(actors["heading_rad"])
    away_m = np.hypot(*(actors[axis] - ego[axis][actors["step"]] for axis in ("x_m", "y_m")))
    ids, starts = np.unique(actors["id"], return_index=True)
    least_m = np.minimum.reduceat(away_m, starts) * ~np.isin(ids, [i for i in named if i])
    tolerances = {name: 2 * _TOLERANCES[name] for name in ("x_m", "y_m", "heading_rad")}
    outlined = []
    for place in sorted(np.argsort(least_m, kind="stable")[:_MOST_ACTORS]):
        if least_m[place] < _NEAR_M:
            first, last = np.flatnonzero((actors["id"] == ids[place]) & (away_m < _IN_SIGHT_M))[
                [0, -1]
            ]
            own = {name: values[first : last + 1] for name, values in actors.items()}
            size = round(10 * own["length_m"][0]), round(10 * own["width_m"][0])
            rows, _ = _few_rows(own, tolerances, _MOST_ACTOR_ROWS)
            kind = drive.tables["actors"]["kind"][place]
            outlined.append(OutlinedActor(id=ids[place], kind=kind, size=size, path=path_of(rows)))
    return outlined
