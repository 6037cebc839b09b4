"""Streaming, bounded reading of the XML that towns and routes come in."""

from __future__ import annotations

import gzip
import math
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Callable

from ipad_sim.core.errors import InputError

if TYPE_CHECKING:
    from lxml.etree import _Element as Element

MAX_FILE_BYTES = 512 << 20
MAX_RECORD_BYTES = 16 << 20
MAX_RECORDS = 100_000
MAX_ELEMENTS = 4_000_000
MAX_RECORD_ELEMENTS = 50_000
MAX_MAGNITUDE = 1e100


class _Budget:
    """A file that refuses to be read far: in all, or since the last complete record."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read
        self.total = 0
        self.record_start = 0

    def read(self, size: int) -> bytes:
        block = self._read(size)
        self.total += len(block)
        if self.total > MAX_FILE_BYTES or self.total - self.record_start > MAX_RECORD_BYTES:
            raise InputError(
                f"it is too large: the limits are {MAX_FILE_BYTES >> 20} MB of XML in all and "
                f"{MAX_RECORD_BYTES >> 20} MB for one road or route."
            )
        return block


def read_records(
    path: Path, handlers: dict[str, Callable[[Element], None]], *, skip_others: bool = False
) -> None:
    """Pass each child of the root to the handler for its tag, and then drop it.

    A handler's `InputError` gains the file's name. Files that end in .gz are decompressed.
    """
    from lxml import etree

    try:
        for element in _records(path):
            if element.tag in handlers:
                handlers[element.tag](element)
            elif not skip_others:
                raise problem(element, f"does not belong here: use <{'> or <'.join(handlers)}>.")
    except etree.XMLSyntaxError as error:
        raise InputError(f"{path} is not well-formed XML: {error.msg}.") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged or is not gzip: {error}. Copy it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _records(path: Path) -> Iterator[Element]:
    """The root's children, with namespaces dropped from all tags."""
    from lxml import etree

    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        budget = _Budget(file.read)
        events = etree.iterparse(
            budget, resolve_entities=False, remove_comments=True, remove_pis=True
        )
        root, records, record_start = None, 0, 0
        for elements, (_, element) in enumerate(events):
            if root is None:
                tree = element.getroottree()
                if tree.docinfo.internalDTD is not None:
                    raise InputError("a DOCTYPE is refused, as it may define entities. Remove it.")
                root = tree.getroot()
            if (
                records > MAX_RECORDS
                or elements > MAX_ELEMENTS
                or elements - record_start > MAX_RECORD_ELEMENTS
            ):
                raise InputError(
                    f"it is too large: the limits are {MAX_RECORDS:,} roads or routes, with "
                    f"{MAX_ELEMENTS:,} elements in all and {MAX_RECORD_ELEMENTS:,} in one."
                )
            if element.tag.startswith("{"):
                element.tag = etree.QName(element).localname
            if element.getparent() is root:
                yield element
                element.clear()
                if (previous := element.getprevious()) is not None:
                    root.remove(previous)
                records, record_start, budget.record_start = records + 1, elements, budget.total


def problem(element: Element, complaint: str) -> InputError:
    """An error that points at an element."""
    return InputError(f"line {element.sourceline}: <{element.tag}> {complaint}")


def text(element: Element, name: str) -> str:
    """A required attribute."""
    value = (element.get(name) or "").strip()
    if not value:
        raise problem(element, f'needs {name}="...".')
    return value


def number(element: Element, name: str, default: float | None = None) -> float:
    """An attribute that is a finite number. Without a default it is required."""
    value = element.get(name)
    if value is None and default is not None:
        return default
    try:
        parsed = float(value or "")
    except ValueError:
        parsed = math.nan
    if not abs(parsed) < MAX_MAGNITUDE:
        found = "" if value is None else f", not {value[:40]!r}"
        raise problem(element, f"needs a finite number for {name}{found}.")
    return parsed


def integer(element: Element, name: str, default: int | None = None) -> int:
    """An attribute that is a 32-bit whole number."""
    value = number(element, name, default)
    if value != int(value) or abs(value) >= 2**31:
        raise problem(element, f"needs a whole number below 2^31 for {name}, not {value:g}.")
    return int(value)
