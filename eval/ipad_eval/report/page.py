"""Write pages that need no network: styles, script and data are all inside."""

import math
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined

from ipad_eval.report.content import Link, Medium, Report, Row, share
from ipad_eval.runner.planner_objects import names_an_object
from ipad_eval.runner.store import file_stem
from ipad_sim.io.files import write_text

REPORT = "report.html"

_GENERATOR = b'<meta name="generator" content="ipad-drive">'
_HEAD_BYTES = 200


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


def write_report(report: Report, folder: Path, name: str = REPORT) -> Path:
    """Write the page into the run's folder, beside the pictures and videos that it shows."""
    columns = list(dict.fromkeys(column for row in report.rows for column in row.values))
    data = {
        "metric": report.metric,
        "decimals": report.decimals,
        "columns": columns,
        "glossary": dict(report.glossary),
        "synonyms": dict(report.synonyms),
        **_without_repeats([_row_data(row, columns) for row in report.rows]),
    }
    verdict = _verdict(report)
    page = render_page(
        "report.html",
        title=f"{verdict}: {report.title}" if verdict else report.title,
        verdict=verdict,
        report=report,
        media=[_medium_data(medium) for medium in report.media],
        share=share,
        data=data,
    )
    write_text(folder / name, page.encode(errors="replace").decode())
    return folder / name


def is_our_page(path: Path) -> bool:
    with path.open("rb") as file:
        return _GENERATOR in file.read(_HEAD_BYTES)


def rerun_command(row: Row) -> str:
    """The shell command that runs one row again, into a folder of its own. Empty if none can."""
    if not row.command or names_an_object(row.command):
        return ""
    return shlex.join([*row.command, "--out", f"rerun-{file_stem(row.id)}"])


def _verdict(report: Report) -> str:
    """What the title must say before anything else."""
    if report.gate:
        return f"Gate {report.gate}"
    return "Incomplete" if any(row.score is None for row in report.rows) else ""


def _row_data(row: Row, columns: Sequence[str]) -> dict[str, Any]:
    data = {
        "change": row.change,
        "summary": row.summary,
        "objection": row.objection,
        "incidents": [_filled(vars(incident)) for incident in row.incidents],
        "lapses": [_filled(vars(incident)) for incident in row.lapses],
        "media": [_medium_data(medium) for medium in row.media],
        "links": [_link_data(link) for link in row.links],
        "command": rerun_command(row),
        "attempts": [asdict(attempt) for attempt in row.attempts],
        "notes": list(row.notes),
        "tags": list(row.tags),
        "replay": row.replay,
    }
    values = [_cell(row.values.get(column)) for column in columns]
    always = {"id": row.id, "score": _cell(row.score), "outcome": row.outcome, "values": values}
    return always | _filled(data)


def _without_repeats(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """Notes and tags as places in `texts`, and commands less their start, for `table.js` to undo.

    They are over a third of a large page.
    """
    texts: dict[str, int] = {}
    commands = [row["command"] for row in rows if "command" in row]
    start = os.path.commonprefix(commands)  # noqa: RUF071
    for row in rows:
        for key in ("notes", "tags"):
            if key in row:
                row[key] = [texts.setdefault(text, len(texts)) for text in row[key]]
        if "command" in row:
            row["command"] = row["command"].removeprefix(start)
    return {"rows": rows, "texts": list(texts), "commandStart": start}


def _filled(data: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in data.items() if value not in ([], "", None)}


def _cell(value: str | float | None) -> str | float | None:
    """JSON has no NaN or infinity, and a page shows four decimals at most."""
    if not isinstance(value, float):
        return value
    return round(value, 8) if math.isfinite(value) else None


def _medium_data(medium: Medium) -> dict[str, str]:
    return {"url": _url(medium.path), "caption": medium.caption}


def _link_data(link: Link) -> dict[str, str]:
    return {"url": f"{_url(link.path)}#{urlencode({'row': link.row})}", "caption": link.caption}


def _url(path: str) -> str:
    return f"./{quote(os.fsencode(path))}"
