"""JPEG as recorded episodes store it, and as planners repeat it on a simulator's raw images."""

from __future__ import annotations

import struct
from pathlib import Path

import cv2
import numpy as np

from ipad_sim.core.arrays import Image
from ipad_sim.core.errors import InputError

FULL_COLOUR_QUALITY = 80
"""From this quality up, colour keeps its full resolution: a far signal is two pixels wide."""

MAX_PIXELS = 64_000_000

_START, _END = b"\xff\xd8", b"\xff\xd9"
_TAIL_BYTES = 4096
_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_AS_STORED = cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION  # Calibration knows no EXIF.


def encode_jpeg(image: Image, quality: int) -> bytes:
    options = [cv2.IMWRITE_JPEG_QUALITY, quality]
    if quality >= FULL_COLOUR_QUALITY:
        options += [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    return cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def decode_jpeg(content: bytes, name: str) -> Image:
    """An RGB image. `name` says where the bytes come from, for the message if they are damaged."""
    # OpenCV would fill a truncated image up with grey.
    if not _is_whole(content, content[-_TAIL_BYTES:]):
        raise _damaged(name)
    height, width = _stated_size(content, name)
    if height * width > MAX_PIXELS:
        raise InputError(f"{name} is {width} by {height} pixels. The limit is {MAX_PIXELS:,}.")
    image = cv2.imdecode(np.frombuffer(content, np.uint8), _AS_STORED)
    if image is None:
        raise _damaged(name)
    return np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2RGB), dtype=np.uint8)


def check_jpeg(path: Path) -> None:
    """Refuse a file that is missing, cut short or not a JPEG, reading only its two ends."""
    try:
        with path.open("rb") as file:
            head = file.read(len(_START))
            file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
            tail = file.read()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Fetch it again.") from None
    if not _is_whole(head, tail):
        raise _damaged(str(path))


def _stated_size(content: bytes, name: str) -> tuple[int, int]:
    """Height and width from the frame header. OpenCV cannot tell them without decoding."""
    at = len(_START)
    while len(header := content[at : at + 9]) == 9 and header[0] == 0xFF:
        marker, length, height, width = struct.unpack(">xBHxHH", header)
        if marker in _FRAME_MARKERS:
            return height, width
        if marker < 0xC0 or 0xD0 <= marker <= 0xDA:  # No header holds these.
            break
        at += 1 if marker == 0xFF else 2 + length  # Markers may be padded.
    raise _damaged(name)


def _is_whole(head: bytes, tail: bytes) -> bool:
    return head.startswith(_START) and _END in tail


def _damaged(name: str) -> InputError:
    return InputError(f"{name} is not a whole JPEG image. Fetch or record it again.")
