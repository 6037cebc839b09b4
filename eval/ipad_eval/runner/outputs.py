"""What each command writes, so that nothing of the user's is replaced."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from ipad_eval.runner.store import MANIFEST, Run, file_stem
from ipad_sim.core.errors import InputError

_GATE = "run/gate.json"
_OF_EVERY_RUN = (
    _GATE,
    "run/items/*.json",
    "run/planner",
    "run/arrays",
    "run/repeats",
    "run/baseline",
)
OUTPUTS = {
    "drive": (
        "results.json",
        "report.html",
        "traces/{item}.csv",
        "metrics/{item}/metric_info.json",
        "videos/{item}.mp4",
        "drives/{item}.npz",
        "replays/{item}.mp4",
        "replays/{item}.js",
        "replays/baseline/{item}.js",
        "logs/{item}.log",
    ),
    "score": (
        "scores.csv",
        "summary.json",
        "report.html",
        "pictures/{item}.png",
        "pictures/{item}.jpg",
        "proposals/{item}.npz",
    ),
    "submit": ("submission.pkl",),
    "probe": ("probe.json", "report.html", "pictures/planner*-*.png"),
    "collect": ("episodes/{item}.episode",),
    "search": ("found.yaml", "boundary.png", "cases.csv", "report.html"),
    "regress": ("junit.xml", "summary.md"),
}
"""Patterns by the kind of run. `regress` adds its own to a run of `drive` or `score`."""


def check_out(out: Path, kind: str, ids: Iterable[str], *, also: Sequence[str] = ()) -> None:
    """Refuse a folder that is no run of this kind, and holds a file that the run would write."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: is a file. --out names a folder.")
    earlier = Run.read(out) if (out / MANIFEST).is_file() else None
    if earlier is not None and (earlier.kind == kind or any(out.glob("run/items/*.json"))):
        return  # It is resumed, or else refused for what differs.
    refuse_existing(out, [*OUTPUTS.get(kind, ()), *(() if earlier else _OF_EVERY_RUN)], ids)
    for name in also:
        _refuse_if_there(out / name)


def refuse_existing(out: Path, patterns: Iterable[str], ids: Iterable[str] = ()) -> None:
    """Refuse a folder that holds any of these files."""
    stems = [file_stem(name) for name in ids]
    for pattern in patterns:
        if "{item}" not in pattern:
            for path in out.glob(pattern):
                _refuse_if_there(path)
        elif (out / pattern.partition("/")[0]).exists():
            for stem in stems:
                _refuse_if_there(out / pattern.format(item=stem))


def check_inputs(out: Path, kind: str, inputs: Sequence[Path | str | None]) -> None:
    """Refuse an input that a run of this kind would write, or that is the run's folder itself."""
    outputs = [out / name for name in (*OUTPUTS[kind], MANIFEST) if "{" not in name]
    for output in (out, *outputs):
        refuse_same(output, inputs)


def check_gate_out(out: Path, inputs: Sequence[Path | str | None]) -> None:
    """The checks for what `regress` adds to a run, which may have been made without it."""
    for kind in ("regress", "drive", "score"):
        check_inputs(out, kind, inputs)
    if not (out / _GATE).is_file():
        refuse_existing(out, OUTPUTS["regress"])


def check_junit(path: Path, inputs: Sequence[Path]) -> None:
    """Refuse to replace anything but an empty file, or a JUnit file of ours."""
    from lxml import etree

    refuse_same(path, inputs)
    if not path.is_file() or not path.stat().st_size:
        return
    with suppress(etree.XMLSyntaxError):
        root = etree.parse(path, etree.XMLParser(resolve_entities=False)).getroot()
        suites = {suite.get("name") for suite in root.iterfind("testsuite")}
        classes = {case.get("classname") for case in root.iter("testcase")}
        if root.tag == "testsuites" and len(suites) == 1 and classes == suites:
            return
    raise InputError(f"{path}: is not a JUnit file of ours, and would be replaced. Name another.")


def refuse_same(output: Path, inputs: Iterable[Path | str | None]) -> None:
    """Refuse an output that is one of the inputs, under any name."""
    for path in map(Path, filter(None, inputs)):
        same = os.path.realpath(path) == os.path.realpath(output)
        with suppress(OSError):  # Hard links, and disks that ignore case.
            same = same or path.samefile(output)
        if same:
            raise InputError(f"{path}: is an input, and would be replaced. Write somewhere else.")


def _refuse_if_there(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError(
            f"{path}: is not from this run, which would replace it. Choose another --out."
        )
