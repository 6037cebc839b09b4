"""`ipad convert`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def convert(
    checkpoint: Annotated[Path, Argument(help="A Lightning checkpoint from the authors' code.")],
    out: Annotated[
        Path | None, Option(show_default="CHECKPOINT.safetensors", help="The file to write.")
    ] = None,
) -> None:
    """Import one of iPad's released checkpoints, for use as --planner or --init."""
    from ipad_agent.model import released

    out = out or checkpoint.with_suffix(".safetensors")
    description = released.convert(checkpoint, out)
    model = description.model
    print(f"Wrote {out}: the {model.status.value} network, with {model.proposals} proposals.")
