"""What the page needs to replay a drive. The drive itself is in a script beside it."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from ipad_eval.results.drive_causes import foremost, mishaps, moments_of
from ipad_eval.results.outlines import TOLERANCE_M, Moment, Outline
from ipad_eval.results.stored_drives import (
    STEPS_PER_FRAME,
    baseline_drive_path,
    baseline_script_path,
    script_path,
)
from ipad_eval.runner.store import Record, Run
from ipad_sim.episode.records import DriveResult

_APART_M = 1.0


def replay_of(item: Record, result: DriveResult) -> dict[str, Any] | None:
    """None if the drive was not stored."""
    if script_path(item.id) not in item.files:
        return None
    named = [each.time_s for each in foremost(mishaps(result))]
    incidents = [_plain(each) | {"foremost": each.time_s in named} for each in moments_of(result)]
    replay: dict[str, Any] = {"drive": _url(script_path(item.id)), "incidents": incidents}
    if result.video:
        spans, cameras = _spans(result.video_steps), "cameras" in result.given
        replay["video"] = {"url": _url(result.video), "spans": spans, "cameras": cameras}
    return replay


def baseline_replay(run: Run, item_id: str, outline: Outline) -> dict[str, Any]:
    """The baseline's side. The outline stands in where its whole drive is not at hand."""
    whole = (run.folder / baseline_drive_path(item_id)).is_file()
    return {
        "drive": _url(baseline_script_path(item_id)) if whole else None,
        "outline": outline.tables(),
        "incidents": list(map(_plain, outline.moments)),
        "apart_m": _APART_M if whole else max(_APART_M, round(3 * TOLERANCE_M * outline.slack)),
    }


def _plain(moment: Moment) -> dict[str, Any]:
    return moment.model_dump(exclude_defaults=True)


def _url(path: str) -> str:
    return f"./{quote(path)}"


def _spans(steps: Sequence[int]) -> list[list[int]]:
    """The first and last of each run of frames."""
    spans: list[list[int]] = []
    for step in steps:
        if not spans or step - spans[-1][1] > STEPS_PER_FRAME:
            spans.append([step, step])
        spans[-1][1] = step
    return spans
