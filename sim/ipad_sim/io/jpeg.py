"""JPEG as recorded episodes store it, and as planners repeat it on a simulator's raw images."""

from __future__ import annotations

import io
from pathlib import Path

import cv2
import numpy as np
from PIL.JpegImagePlugin import JpegImageFile

from ipad_sim.core.arrays import Image
from ipad_sim.core.errors import InputError

FULL_COLOUR_QUALITY = 80
"""From this quality up, colour keeps its full resolution: a far signal is two pixels wide."""

MAX_PIXELS = 64_000_000

_START, _END = b"\xff\xd8", b"\xff\xd9"
_TAIL_BYTES = 4096
_AS_STORED = cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION  # Calibration knows no EXIF.
_DAMAGED = "is not a whole JPEG image. Fetch or record it again."


def encode_jpeg(image: Image, quality: int) -> bytes:
    options = [cv2.IMWRITE_JPEG_QUALITY, quality]
    if quality >= FULL_COLOUR_QUALITY:
        options += [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    return cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def through_jpeg(image: Image, quality: int) -> Image:
    """The image as it would be once stored. Bytes of our own need none of the checks."""
    stored = cv2.imdecode(np.frombuffer(encode_jpeg(image, quality), np.uint8), _AS_STORED)
    assert stored is not None
    return np.asarray(cv2.cvtColor(stored, cv2.COLOR_BGR2RGB), dtype=np.uint8)


def decode_jpeg(content: bytes, name: str) -> Image:
    """An RGB image. `name` says where the bytes come from, for the message if they are damaged."""
    try:
        width, height = JpegImageFile(io.BytesIO(content)).size
    except (OSError, SyntaxError, ValueError):
        raise InputError(f"{name} {_DAMAGED}") from None
    if width * height > MAX_PIXELS:
        raise InputError(f"{name} is {width} by {height} pixels. The limit is {MAX_PIXELS:,}.")
    # OpenCV decodes faster than Pillow, but would fill a truncated image up with grey.
    image = cv2.imdecode(np.frombuffer(content, np.uint8), _AS_STORED)
    if image is None or _END not in content[-_TAIL_BYTES:]:
        raise InputError(f"{name} {_DAMAGED}")
    return np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2RGB), dtype=np.uint8)


def check_jpeg(path: Path) -> bytes:
    """Refuse a file that is missing or cut short. Returns its end, which tells pictures apart."""
    try:
        with path.open("rb") as file:
            start = file.read(len(_START))
            file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
            end = file.read()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Fetch it again.") from None
    if start != _START or _END not in end:
        raise InputError(f"{path} {_DAMAGED}")
    return end
