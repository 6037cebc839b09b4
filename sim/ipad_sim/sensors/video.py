"""Video that plays in a browser: H.264 in MP4."""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction
from itertools import chain
from pathlib import Path

import numpy as np

from ipad_sim.core.arrays import Image
from ipad_sim.core.errors import InputError
from ipad_sim.io.files import atomic_path

_ENCODER_OPTIONS = {"preset": "veryfast", "crf": "26", "threads": "1", "g": "20"}  # Quick to seek.


def write_video(path: Path, frames: Iterable[Image], *, frames_per_s: float = 10) -> None:
    """Encode RGB frames of one size as they come. The file appears only when it is whole."""
    import av  # Runs that film nothing do without it.

    frames = iter(frames)
    first = next(frames, None)
    if first is None:
        raise InputError(f"{path} cannot be written: a video needs at least one frame.")
    height, width, _ = first.shape
    # Browsers need 4:2:0 colour, whose sides are even, and the index at the start of the file.
    padding = (0, height % 2), (0, width % 2), (0, 0)
    options = {"movflags": "+faststart"}
    with atomic_path(path) as scratch, av.open(str(scratch), "w", "mp4", options) as container:
        rate = Fraction(frames_per_s).limit_denominator(1000)
        stream = container.add_stream(
            "libx264",
            rate,
            options=_ENCODER_OPTIONS,
            width=width + width % 2,
            height=height + height % 2,
            pix_fmt="yuv420p",
        )
        for index, image in enumerate(chain([first], frames)):
            if image.shape != first.shape:
                raise InputError(
                    f"{path} cannot be written: frame {index} has shape {image.shape}, "
                    f"and the first has {first.shape}."
                )
            frame = av.VideoFrame.from_ndarray(np.pad(image, padding, "edge"), "rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
