"""`ipad export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def export(
    checkpoint: Annotated[str, Argument(help="A checkpoint file, or `default`.")],
    out: Annotated[
        Path, Option(help="The file to write: FILE.onnx, or FILE.pt2 for torch.export.")
    ],
) -> None:
    """Export a checkpoint to run without ipad-drive, with its inputs described beside it."""
    from ipad_agent import export as exporting
    from ipad_agent.loading import checkpoint_path
    from ipad_agent.model.checkpoint import Checkpoint
    from ipad_eval.report.layout import paragraphs
    from ipad_sim.core.errors import InputError

    beside = exporting.description_path(out)
    for path in (out, beside):
        if path.exists():
            raise InputError(f"{path} exists. Delete it, or give another --out.")
    error_m = exporting.export(
        Checkpoint.load(checkpoint_path(checkpoint) or Path(checkpoint)), out
    )
    trial = f"whose proposals were within {error_m:.1g} m of the checkpoint's on a trial"
    print(paragraphs([f"Wrote {out}, {trial}.", f"{beside} describes its inputs and outputs."]))
