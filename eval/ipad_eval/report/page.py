"""Write pages that need no network: styles, script and data are all inside."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from ipad_eval.report.content import Report, Row
from ipad_eval.runner.store import file_stem
from ipad_sim.io.files import write_text

REPORT = "report.html"


def render_page(template: str, **values: Any) -> str:
    """Fill a template of this package. Pages extend `shell.html`, and values are escaped."""
    environment = Environment(
        loader=PackageLoader("ipad_eval.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template(template).render(values)


def write_report(report: Report, folder: Path) -> Path:
    """Write `report.html` into the run's folder, beside the pictures and videos that it shows."""
    data = {
        "metric": report.metric,
        "decimals": report.decimals,
        "columns": list(dict.fromkeys(name for row in report.rows for name in row.values)),
        "rows": [_row_data(row) for row in report.rows],
    }
    page = render_page("report.html", title=report.title, report=report, data=data)
    write_text(folder / REPORT, page.encode(errors="replace").decode())
    return folder / REPORT


def rerun_command(row: Row) -> str:
    """The shell command that runs one row again, into a folder of its own."""
    return shlex.join([*row.command, "--out", f"rerun-{file_stem(row.id)}"]) if row.command else ""


def _row_data(row: Row) -> dict[str, Any]:
    data = {
        "id": row.id,
        "score": row.score,
        "outcome": row.outcome,
        "change": row.change,
        "values": dict(row.values),
        "incidents": [asdict(incident) for incident in row.incidents],
        "media": [{"url": f"./{quote(each.path)}", "caption": each.caption} for each in row.media],
        "command": rerun_command(row),
        "attempts": [asdict(attempt) for attempt in row.attempts],
        "notes": list(row.notes),
        "tags": ", ".join(row.tags),
        "summary": row.summary,
        "replay": row.replay or "",
    }
    return {key: value for key, value in data.items() if value not in ([], "")}
