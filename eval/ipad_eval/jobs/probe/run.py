"""`ipad probe` from start to end: list the work, have it done, and write `probe.json`."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from ipad_eval.jobs.probe import findings, summary
from ipad_eval.jobs.probe.audit import describe_audit
from ipad_eval.jobs.probe.collisions import Failures
from ipad_eval.jobs.probe.controls import CONTROLS
from ipad_eval.jobs.probe.job import (
    NULLS,
    PLANNER,
    UNTRAINED,
    Check,
    Introduce,
    ProbeJob,
    Reenact,
    Try,
    read_arrays,
)
from ipad_eval.jobs.probe.report import FORMAT_VERSION, RESULTS, write_page
from ipad_eval.jobs.probe.subjects import POOLINGS
from ipad_eval.jobs.probe.summary import Json
from ipad_eval.jobs.probe.trials import Arrays, Part, chunks, joined
from ipad_eval.jobs.probe.verdict import judge
from ipad_eval.runner.dispatch import run_job
from ipad_eval.runner.job import Execution, Item
from ipad_eval.runner.store import Record
from ipad_sim.io.files import write_text

_SCENES_PER_ITEM = 32
_COSTS = {
    Part.SLOPES: 12.0,
    Part.POSITIONS: 3.0,
    Part.SIZES: 3.0,
    Part.PAIRS: 2.0,
    Part.CHOICE: 2.0,
    Part.STOPS: 11.0,
    Part.NUDGES: 50.0,
}
"""Of one scene, where a scene of an audit costs 1."""

_COLLISION_COST = 100.0
_NO_VERDICT: Json = {"verdict": None, "evidence": [], "fault": None, "reason": None, "advice": None}

_Done = Sequence[tuple[Item, Record]]


def run_probe(job: ProbeJob, out: Path, execution: Execution, *, audit_scenes: int) -> Json:
    """Do what `out` still lacks, then write `probe.json` and `report.html`. Returns the former."""
    items = list(_items(job, audit_scenes))
    identity = {
        "probe version": FORMAT_VERSION,
        "planners": [spec.hash for spec in job.planners],
        "layers": job.layers,
        "seed": job.design.seed,
        "repeats": job.design.repeats,
        "data": [audit.identity for audit in job.audits],
        "--run": job.failures and job.failures.identity,
    }
    with run_job(job, items, out, kind="probe", identity=identity, execution=execution) as run:
        done = list(zip(items, run.records(), strict=True))
        planners, controls = [], []
        for number in range(len(job.planners)):
            own = [(item, record) for item, record in done if item.payload.planner == number]
            subjects = _subjects(own, out)
            planners.append(_planner(job, number, own, subjects))
            controls += [{"name": name, **subjects[name]} for name in CONTROLS if name in subjects]
        document = {
            "version": FORMAT_VERSION,
            "product_version": version("ipad-drive"),
            "seed": job.design.seed,
            "repeats": job.design.repeats,
            "pooling": POOLINGS[0],
            "complete": all(record.result is not None for _, record in done),
            "planners": planners,
            "controls": controls,
            "across": summary.across(planners),
        }
        write_text(out / RESULTS, json.dumps(document, allow_nan=False))
        write_page(document, out)
        return document


def _items(job: ProbeJob, audit_scenes: int) -> Iterator[Item]:
    audited = [_evenly(audit.items(), audit_scenes) for audit in job.audits]
    for number in range(len(job.planners)):
        name = f"planner {number + 1}"
        yield Item(f"{name}, examples", Introduce(number))
        for part in Part:
            for numbers in chunks(job.design.numbers(part), _SCENES_PER_ITEM):
                scenes = f"{name}, {part.value} {numbers[0]} to {numbers[-1]}"
                yield Item(scenes, Try(number, part, numbers), _COSTS[part] * len(numbers))
            for numbers in chunks(job.design.null_numbers(part), _SCENES_PER_ITEM):
                scenes = f"{name} untrained, {part.value} {numbers[0]} to {numbers[-1]}"
                yield Item(scenes, Try(number, part, numbers, True), _COSTS[part] * len(numbers))
        for audit, items in enumerate(audited):
            for item in items:
                task = Check(number, audit, item.payload)
                yield replace(item, id=f"{name}, data {audit + 1}, {item.id}", payload=task)
    if job.failures:
        for number, collision in enumerate(job.failures.collisions):
            name = f"collision {number + 1}, on route {collision.item}"
            yield Item(name, Reenact(job.failures.planner, number, collision), _COLLISION_COST)


def _evenly(items: list[Item], most: int) -> list[Item]:
    count = min(most, len(items))
    return [items[place * len(items) // count] for place in range(count)]


def _subjects(done: _Done, folder: Path) -> dict[str, Json]:
    """Each subject's figures. A failure takes away its family of parts, and the verdict."""
    tries = [(item.payload.part, record) for item, record in done if isinstance(item.payload, Try)]
    broken = {part.family for part, record in tries if record.result is None}
    found: dict[str, dict[Part, list[Arrays]]] = {PLANNER: defaultdict(list)}
    for part, record in tries:
        if part.family not in broken:
            for subject, piece in read_arrays(folder / record.files[0]).items():
                found.setdefault(subject, defaultdict(list))[part].append(piece)
    arrays = {
        name: {part: joined(pieces) for part, pieces in parts.items()}
        for name, parts in found.items()
    }
    subjects = {name: summary.describe(own) for name, own in arrays.items() if name not in NULLS}
    if broken:
        return {name: _NO_VERDICT | own for name, own in subjects.items()}
    nulls = [summary.describe_null(arrays[name]) for name in NULLS if name in arrays]
    twin = [subjects[UNTRAINED]] if UNTRAINED in subjects else []
    against = {PLANNER: twin + nulls, UNTRAINED: nulls}
    judged = {name: judge(own, against.get(name, [])) | own for name, own in subjects.items()}
    return {name: own | findings.in_words(own) for name, own in judged.items()}


def _planner(job: ProbeJob, number: int, done: _Done, subjects: dict[str, Json]) -> Json:
    spec = job.planners[number]
    about = next(record.result for item, record in done if isinstance(item.payload, Introduce))
    checks = [
        (item.payload.audit, record) for item, record in done if isinstance(item.payload, Check)
    ]
    return {
        "name": spec.label,
        "hash": spec.hash,
        **(about or {"rig": None, "rates_candidates": None, "notices": [], "examples": []}),
        "problems": [f"{item.id}: {record.problem}" for item, record in done if record.problem],
        **subjects[PLANNER],
        "untrained": subjects.get(UNTRAINED),
        "audits": [
            describe_audit(audit, [record for which, record in checks if which == index])
            for index, audit in enumerate(job.audits)
        ],
        "run": _run(job.failures, done)
        if job.failures and job.failures.planner == number
        else None,
    }


def _run(failures: Failures, done: _Done) -> Json:
    collisions = [
        {"route": hit.item, "words": hit.words, "time_s": hit.time_s, **record.result}
        for item, record in done
        if isinstance(item.payload, Reenact) and record.result is not None
        for hit in [item.payload.collision]
    ]
    return {
        "folder": str(failures.folder),
        "total": len(failures.collisions),
        "notices": list(failures.notices),
        "collisions": collisions,
    }
