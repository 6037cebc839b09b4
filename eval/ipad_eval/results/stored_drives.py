"""Where a run keeps its drives, and what its report shows of them."""

from ipad_eval.runner.store import file_stem

STEPS_PER_FRAME = 4
"""Of a video."""


def drive_path(item_id: str) -> str:
    """Within the run's folder, here and below."""
    return f"drives/{file_stem(item_id)}.npz"


def script_path(item_id: str) -> str:
    return f"replays/{file_stem(item_id)}.js"


def baseline_drive_path(item_id: str) -> str:
    return f"run/baseline/{file_stem(item_id)}.npz"


def baseline_script_path(item_id: str) -> str:
    return f"replays/baseline/{file_stem(item_id)}.js"
