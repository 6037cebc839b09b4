"""A drive in a few hundred bytes, for a baseline file: the car's path, and the nearest actors'."""

from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from ipad_sim.io.tables import Table

UNITS = {"step": 1, "x_m": 0.1, "y_m": 0.1, "heading_rad": 0.02, "speed_mps": 0.1}
"""Of a path's columns. An actor's path lacks the last."""
TOLERANCE_M = 0.2

_Whole = Annotated[int, Field(gt=-(10**12), lt=10**12)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Moment(_Part):
    """A mishap, as a replay marks it.

    Attributes:
        actor_id: What was `hit`, or else stood in the way.
    """

    text: str
    time_s: FiniteFloat
    until_s: FiniteFloat | None = None
    actor_id: int | None = None
    hit: bool = False


class OutlinedActor(_Part):
    """`size` is its length and width in tenths of a metre, and `path` is of its centre."""

    id: int
    kind: int
    size: tuple[_Whole, _Whole]
    path: Annotated[tuple[tuple[_Whole, _Whole, _Whole, _Whole], ...], Field(min_length=1)]


class Outline(_Part):
    """A path is rows to interpolate between, in `UNITS`, each as its difference from the last.

    Attributes:
        path: Of the ego's rear axle.
        slack: The paths are within so many times `TOLERANCE_M`.
    """

    path: Annotated[tuple[tuple[_Whole, _Whole, _Whole, _Whole, _Whole], ...], Field(min_length=1)]
    slack: Annotated[int, Field(ge=1)] = 1
    actors: tuple[OutlinedActor, ...] = ()
    moments: tuple[Moment, ...] = ()

    def tables(self) -> dict[str, dict[str, list[Any]]]:
        """As those of a stored drive, in plain values."""
        tracks: dict[str, list[Any]] = {name: [] for name in ("id", *list(UNITS)[:-1])}
        for actor in self.actors:
            for name, values in {
                "id": [actor.id] * len(actor.path),
                **_columns(actor.path),
            }.items():
                tracks[name] += values
        actors: dict[str, list[Any]] = {
            "id": [each.id for each in self.actors],
            "kind": [each.kind for each in self.actors],
            "length_m": [each.size[0] / 10 for each in self.actors],
            "width_m": [each.size[1] / 10 for each in self.actors],
        }
        ego = _columns(self.path)
        return {"ego": ego, "actors": actors, "tracks": tracks}


def path_of(table: Table) -> Any:
    """The rows of a path, from those of the columns in `UNITS` that a table has."""
    counts = np.column_stack([table[name] / unit for name, unit in UNITS.items() if name in table])
    return np.diff(np.rint(counts).astype(int), axis=0, prepend=0).tolist()


def _columns(path: tuple[tuple[int, ...], ...]) -> dict[str, list[Any]]:
    lines = zip(UNITS.items(), np.cumsum(path, axis=0).T, strict=False)
    return {name: (line * unit).round(2).tolist() for (name, unit), line in lines}
