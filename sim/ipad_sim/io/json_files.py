"""Bounded reading of JSON files, in any of the encodings that JSON allows."""

from __future__ import annotations

import json
from pathlib import Path

from ipad_sim.core.errors import InputError
from ipad_sim.io.files import read_bytes

MAX_FILE_BYTES = 128 << 20
MAX_VALUES = 2_000_000
"""Counted by commas and opening brackets. A value takes far more memory than its text."""


def read_json(path: Path) -> object:
    """A file's value, unchecked."""
    content = read_bytes(path, MAX_FILE_BYTES)
    if sum(map(content.count, b",[{")) > MAX_VALUES:
        raise InputError(f"{path}: is too large: a JSON file may hold {MAX_VALUES:,} values.")
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}.") from None
