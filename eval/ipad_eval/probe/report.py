"""The probe's page and its summary for the terminal, both from `probe.json` alone."""

from collections.abc import Iterator
from pathlib import Path

from ipad_eval.probe import figures, findings
from ipad_eval.probe.summary import Json, selected_figures
from ipad_eval.report.content import printable
from ipad_eval.report.page import REPORT, render_page
from ipad_sim.files import write_text


def write_page(document: Json, folder: Path) -> None:
    """Write `report.html` into the run's folder, beside its example pictures."""
    page = render_page(
        "probe.html",
        title="Probe: distance, or height in the image?",
        document=document,
        figures=figures,
        findings=findings,
        selected=selected_figures,
    )
    write_text(folder / REPORT, page.encode(errors="replace").decode())


def terminal_lines(document: Json) -> Iterator[str]:
    for planner in document["planners"]:
        yield printable(planner["name"])
        yield from (f"  {printable(text)}" for text in findings.findings(planner))
        yield from (f"  warning: {printable(text)}" for text in findings.warnings(planner))
    for control in document["controls"]:
        if control["tunnel"] and control["tunnel"]["gap"] is not None:
            yield f"Control that reads {control['name']}: gap {control['tunnel']['gap']:.2f}"
    if len(document["planners"]) > 1:
        ranking = ", ".join(row["planner"] for row in document["across"]["ranking"])
        yield printable(f"By counter accuracy: {ranking}")
        yield from findings.comparison(document)
