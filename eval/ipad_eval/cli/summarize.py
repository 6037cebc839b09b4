"""`ipad summarize`."""

import json
import sys
from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from ipad_eval.cli import options
from ipad_eval.cli.options import ExitStatus


class DuplicateRule(str, Enum):
    FIRST = "first"
    LAST = "last"
    BEST = "best"
    WORST = "worst"


def summarize(
    results: Annotated[
        list[Path], Argument(help="Runs' folders, result files, or folders of result files.")
    ],
    routes: Annotated[
        str, Option(metavar="XML", help="The route file or bundled suite that was driven.")
    ],
    routes_subset: Annotated[
        str | None, Option(metavar="IDS", help="Sum up only these ids and first-last spans.")
    ] = None,
    towns: options.Towns = None,
    metric_dir: Annotated[
        Path | None, Option(help="The evaluator's SAVE_PATH, for smoothness. Our runs need none.")
    ] = None,
    duplicates: Annotated[
        DuplicateRule | None, Option(help="Which of a route's conflicting records counts.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Give Bench2Drive's figures: driving score, success, abilities, efficiency and smoothness."""
    from ipad_eval.report.layout import paragraphs, wrapped
    from ipad_eval.results import summary as job

    summary = job.summarize(
        results,
        routes,
        subset=routes_subset,
        towns=towns,
        metric_dir=metric_dir,
        duplicates=duplicates.value if duplicates else None,
    )
    if as_json:
        print(json.dumps(summary.to_json(), indent=2))
    else:
        print(paragraphs(summary.lines()))
    for warning in summary.warnings:
        print(wrapped(f"warning: {warning}"), file=sys.stderr)
    if summary.missing or summary.invalid:
        raise Exit(ExitStatus.INCOMPLETE)
