"""`ipad sample`."""

from pathlib import Path
from typing import Annotated

from typer import Argument


def sample(folder: Annotated[Path, Argument(help="A new or empty folder.")]) -> None:
    """Record a small simulated data set in NAVSIM's layout, for trying ipad score."""
    from ipad_eval.jobs.sample.recording import SPLIT, write_sample

    scenes = write_sample(folder)
    print(f"Wrote {scenes} simulated scenes to {folder}, as the split {SPLIT}.")
