"""Settings that several scenarios may have changed at once."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


class Changes:
    """Changes to attributes, which can be undone in any order.

    An attribute has the value of the latest change that still stands, or else its first value.
    """

    def __init__(self) -> None:
        self._layers: dict[tuple[object, str], dict[object, object]] = {}

    def make(self, target: object, name: str, value: object) -> object:
        """Set an attribute, and return the key that undoes this."""
        key = object()
        self._layers.setdefault((target, name), {None: getattr(target, name)})[key] = value
        setattr(target, name, value)
        return key

    def undo(self, target: object, name: str, key: object) -> None:
        layers = self._layers[target, name]
        del layers[key]
        setattr(target, name, next(reversed(layers.values())))
        if len(layers) == 1:
            del self._layers[target, name]

    @contextmanager
    def during(self, target: object, **values: object) -> Iterator[None]:
        """Set attributes for the length of a `with` block."""
        keys = {name: self.make(target, name, value) for name, value in values.items()}
        try:
            yield
        finally:
            for name, key in keys.items():
                self.undo(target, name, key)
