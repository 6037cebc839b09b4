"""The probe's page and its summary for the terminal, both from `probe.json` alone."""

from collections.abc import Iterator
from pathlib import Path
from typing import cast

from jinja2 import UndefinedError

from ipad_eval.jobs.probe import collision_words, figures, findings
from ipad_eval.jobs.probe.summary import Json, selected_figures
from ipad_eval.report.content import printable
from ipad_eval.report.page import REPORT, render_page
from ipad_sim.core.errors import InputError
from ipad_sim.io.files import check_format_version, write_text
from ipad_sim.io.json_files import read_json

FORMAT_VERSION = 2
RESULTS = "probe.json"


def write_page(document: Json, folder: Path) -> None:
    """Write `report.html` into the run's folder, beside its example pictures."""
    page = render_page(
        "probe.html",
        title="Probe: distance, or height in the image?",
        document=document,
        figures=figures,
        findings=findings,
        collision_words=collision_words,
        selected=selected_figures,
    )
    write_text(folder / REPORT, page.encode(errors="replace").decode())


def rebuild_page(folder: Path) -> Json:
    """Write a finished run's page again, and return its `probe.json`."""
    path = folder / RESULTS
    if not path.is_file():
        raise InputError(f"{folder}: the probe has not finished. Its command resumes it.")
    try:
        document = cast(Json, read_json(path))
        check_format_version(path, document["version"], newest=FORMAT_VERSION)
        write_page(document, folder)
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, UndefinedError):
        raise InputError(f"{path}: is damaged. The probe's command writes it again.") from None
    return document


def terminal_lines(document: Json) -> Iterator[str]:
    for planner in document["planners"]:
        yield printable(f"{planner['name']}: {findings.headline(planner)}")
        yield from (f"  {printable(text)}" for text in findings.explanation(planner))
        yield from (f"  - {printable(text)}" for text in findings.findings(planner))
        yield from (f"    {printable(text)}" for text in collision_words.first_few(planner))
        yield from (f"  warning: {printable(text)}" for text in findings.warnings(planner))
    for control in document["controls"]:
        if control.get("verdict"):
            yield f"Control that reads {control['name']}: {findings.headline(control)}"
    if len(document["planners"]) > 1:
        ranking = ", ".join(row["planner"] for row in document["across"]["ranking"])
        yield printable(f"By {findings.ranked_by(document)}, best first: {ranking}")
        yield from findings.comparison(document)
