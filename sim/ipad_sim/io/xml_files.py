"""Streaming, bounded reading of the XML that towns and routes come in."""

from __future__ import annotations

import gzip
import math
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Callable

from ipad_sim.core.errors import InputError

if TYPE_CHECKING:
    from lxml.etree import _Element as Element

MAX_FILE_BYTES = 512 << 20
MAX_ELEMENTS = 4_000_000
MAX_MAGNITUDE = 1e100


def read_records(path: Path, handlers: dict[str, Callable[[Element], None]]) -> None:
    """Pass each child of the root to the handler for its tag, or else for "*", and then drop it.

    Tags lose their namespaces, and a handler's `InputError` gains the file's name.
    """
    from lxml import etree

    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            events = etree.iterparse(
                file, resolve_entities=False, remove_comments=True, remove_pis=True
            )
            for count, (_, element) in enumerate(events):
                if not count and element.getroottree().docinfo.internalDTD is not None:
                    raise InputError("a DOCTYPE is refused, as it may define entities. Remove it.")
                if count > MAX_ELEMENTS or file.tell() > MAX_FILE_BYTES:
                    limits = f"{MAX_FILE_BYTES >> 20} MB and {MAX_ELEMENTS:,} elements"
                    raise InputError(f"it is too large: the limits are {limits}.")
                element.tag = element.tag.rpartition("}")[2]
                if (parent := element.getparent()) is not None and parent.getparent() is None:
                    if handler := handlers.get(element.tag, handlers.get("*")):
                        handler(element)
                    element.clear()
    except etree.XMLSyntaxError as error:
        raise InputError(f"{path} is not well-formed XML: {error.msg}.") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged or is not gzip: {error}. Copy it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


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
