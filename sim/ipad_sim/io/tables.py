"""Tables of rounded numbers in an `.npz` file, which NumPy opens with no pickle.

The array `header` is JSON in UTF-8. Every other array is a table: integers, with one line for each
of the columns that the header lists under `tables`. Summing a line `sums` times over, then
multiplying by `unit`, gives its column. A sum that equals `missing` is NaN.
"""

from __future__ import annotations

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ipad_sim.core.arrays import Ints
from ipad_sim.core.errors import InputError
from ipad_sim.io.files import check_format_version, read_bytes

Table = dict[str, NDArray[Any]]
"""Columns (N,) by name."""

_MOST_UNITS = 2**50
_MAX_BYTES = 1 << 30
_RELATIVE_UNIT = 1e-5


class Column(NamedTuple):
    """How a column is rounded.

    Attributes:
        unit: The integer 1 for whole numbers, and None for five digits of the largest value.
        sums: 0 suits values that jump about, 1 those that seldom change, and 2 smooth ones.
        halvings: How often its precision may be halved to save room.
    """

    unit: float | None = 1
    sums: int = 1
    halvings: int = 0


class Rounded(NamedTuple):
    """A table as it is stored: each column's description, and its line of `lines` (C, N)."""

    columns: dict[str, dict[str, Any]]
    lines: Ints

    def compressed_size(self) -> int:
        return len(zlib.compress(self.lines.tobytes()))


def rounded(table: Table, columns: Mapping[str, Column], halvings: int = 0) -> Rounded:
    """These columns of a table. Whatever is not finite becomes missing."""
    described: dict[str, dict[str, Any]] = {}
    lines = np.empty((len(columns), len(table[next(iter(columns))])), np.int64)
    for line, (name, column) in zip(lines, columns.items()):
        values, unit = table[name], column.unit
        known = np.isfinite(values)
        if unit is None:
            unit = _RELATIVE_UNIT * float(np.abs(values[known]).max(initial=0)) or 1.0
        unit *= 2 ** min(halvings, column.halvings)
        described[name] = {"unit": unit, "sums": column.sums}
        counts = np.rint(values.clip(-_MOST_UNITS * unit, _MOST_UNITS * unit) / unit)
        if not known.all():
            counts[~known] = described[name]["missing"] = int(counts[known].min(initial=0)) - 1
        line[:] = counts
        for _ in range(column.sums):
            line[1:] = line[1:] - line[:-1]
    return Rounded(described, lines.astype(np.min_scalar_type(-1 - np.abs(lines).max(initial=0))))


def tables_file(header: Mapping[str, Any], tables: Mapping[str, Rounded], *, effort: int) -> bytes:
    """A file's content, which depends on the arguments alone. `effort` is zlib's level."""
    text = json.dumps({**header, "tables": {name: each.columns for name, each in tables.items()}})
    arrays = {name: each.lines for name, each in tables.items()}
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, array in {"header": np.frombuffer(text.encode(), np.uint8), **arrays}.items():
            np.save(member := io.BytesIO(), array)
            entry = zipfile.ZipInfo(f"{name}.npy")
            archive.writestr(entry, member.getvalue(), zipfile.ZIP_DEFLATED, effort)
    return content.getvalue()


def read_tables(path: Path, kind: str, *, newest: int) -> tuple[dict[str, Any], dict[str, Table]]:
    """The header and the tables of a file whose header gives `kind` as its `format`."""
    content = io.BytesIO(read_bytes(path, _MAX_BYTES))
    try:
        if sum(each.file_size for each in zipfile.ZipFile(content).infolist()) > _MAX_BYTES:
            raise InputError(f"{path}: unpacks to over the limit of {_MAX_BYTES >> 20:,} MiB.")
        with np.lib.npyio.NpzFile(content) as archive:
            header = json.loads(archive["header"].tobytes())
            if header["format"] != kind:
                raise ValueError(header["format"])
            check_format_version(path, header["format_version"], newest=newest)
            return header, {
                name: _restored(Rounded(columns, archive[name]))
                for name, columns in header["tables"].items()
            }
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError):
        raise InputError(f"{path}: is damaged, or is not an {kind}.") from None


def _restored(stored: Rounded) -> Table:
    table = {}
    for line, (name, column) in zip(stored.lines.astype(np.int64), stored.columns.items()):
        for _ in range(column["sums"]):
            np.cumsum(line, out=line)
        table[name] = line * column["unit"]
        if "missing" in column:
            table[name] = np.where(line == column["missing"], np.nan, table[name])
    return table
