"""What is searched: each route, sweep point and seed of an entry that has `ranges`."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ipad_eval.backends.request import Trial
from ipad_eval.jobs.regress.expansion import expand
from ipad_eval.jobs.regress.suite import Routes, Suite
from ipad_eval.jobs.search.boundary import BoundarySearch, Case, Range
from ipad_eval.results.baselines import Result
from ipad_eval.results.drive_causes import Mishap
from ipad_sim.core.errors import InputError

BUDGET_FOR_ONE_RANGE = 40
BUDGET_FOR_MORE = 500
MAX_SPACES = 200
_LEAST_BUDGET = 2
_ROUTE_KEYS = {"routes", "ids", "types", "generate", "town", "count", "generator_seed"}
"""Of an entry: those that choose its routes, and leave their names as they are."""


@dataclass(frozen=True)
class SuiteFile:
    """A suite, and what it takes to turn entries like its own into trials."""

    suite: Suite
    path: Path
    towns: Path | None
    out: Path

    def trials(self, entries: Sequence[Routes], origin: int) -> Sequence[Trial]:
        """Exactly what `regress` would drive for entries made from the suite's entry `origin`."""
        suite = self.suite.model_copy(update={"scenarios": tuple(entries)})
        return expand(suite, self.path, self.towns, self.out, origin=origin).trials


@dataclass(frozen=True)
class Finding:
    """How one case turned out.

    Attributes:
        result: None if it has no valid one, and `problem` says why.
        unmet: The expectations that it broke, in words.
        cause: What went wrong in the drive, in a sentence, and `mishaps` one by one.
    """

    result: Result | None
    unmet: Sequence[str] = ()
    problem: str = ""
    cause: str = ""
    mishaps: Sequence[Mishap] = ()

    @property
    def failed(self) -> bool | None:
        return None if self.result is None else bool(self.unmet)


@dataclass
class Space:
    """One route with one seed, over an entry's ranges.

    Attributes:
        origin: The entry's place in the suite.
        entry: That entry, cut down to this route, seed and sweep point.
        warnings: What a reader should know of its drives.
    """

    name: str
    origin: int
    entry: Routes
    search: BoundarySearch
    findings: dict[Case, Finding] = field(default_factory=dict)
    warnings: dict[str, None] = field(default_factory=dict)

    def entry_at(self, case: Case) -> Routes:
        """An entry that stands for this one case."""
        names = (each.name for each in self.search.ranges)
        values = {name: (as_text(value),) for name, value in zip(names, case, strict=True)}
        return self.entry.model_copy(update={"sweep": {**self.entry.sweep, **values}})

    def describe(self, case: Case) -> str:
        pairs = zip(self.search.ranges, case, strict=True)
        return ", ".join(f"{each.name} {as_text(value)}" for each, value in pairs)


class _Part(NamedTuple):
    """A `Space` that has no budget yet."""

    name: str
    origin: int
    entry: Routes
    ranges: list[Range]


def as_text(value: float) -> str:
    return f"{value:.12g}"


def list_spaces(source: SuiteFile, budget: int | None, seed: int) -> list[Space]:
    """A `budget` is shared in proportion to what each space would have had without one."""
    parts = list(itertools.islice(_parts(source), MAX_SPACES + 1))
    if not parts:
        raise InputError(
            f"{source.path}: no scenario has `ranges` to search. Add some to an entry, such as "
            "`ranges: {distance: [10, 60]}`."
        )
    if len(parts) > MAX_SPACES:
        raise InputError(
            f"{source.path}: is over the limit of {MAX_SPACES} routes, sweep points and seeds to "
            "search. Choose fewer."
        )
    shares = [BUDGET_FOR_MORE if len(part.ranges) > 1 else BUDGET_FOR_ONE_RANGE for part in parts]
    if budget is not None:
        if (spare := budget - _LEAST_BUDGET * len(parts)) < 0:
            raise InputError(
                f"--budget {budget}: is too few drives for {len(parts)} routes, sweep points and "
                f"seeds. Each needs {_LEAST_BUDGET} at the very least."
            )
        shares = [_LEAST_BUDGET + spare * share // sum(shares) for share in shares]
    uses = Counter(part.name for part in parts)
    return [
        Space(
            f"{part.name} of entry {part.origin + 1}" if uses[part.name] > 1 else part.name,
            part.origin,
            part.entry,
            BoundarySearch(part.ranges, share, seed),
        )
        for part, share in zip(parts, shares, strict=True)
    ]


def _parts(source: SuiteFile) -> Iterator[_Part]:
    suite = source.suite
    for origin, entry in enumerate(suite.scenarios or ()):
        if not entry.ranges:
            continue
        ranges = [Range(name, *ends) for name, ends in entry.ranges.items()]
        seeds = entry.seeds or suite.seeds
        swept = {
            name: dict.fromkeys(values)
            for name, values in entry.sweep.items()
            if name not in entry.ranges
        }
        plain = Routes(**entry.model_dump(include=_ROUTE_KEYS, exclude_unset=True), seeds=seeds[:1])
        routes = [trial.route.id for trial in source.trials([plain], origin)]
        for route, seed, *point in itertools.product(routes, seeds, *swept.values()):
            fixed = dict(zip(swept, point, strict=True))
            own: dict[str, Any] = {"seeds": (seed,), "sweep": {k: (v,) for k, v in fixed.items()}}
            own |= {"ids": (route,)} if entry.routes or len(routes) > 1 else {}
            name = _name(route, {**fixed, "seed": seed} if len(seeds) > 1 else fixed)
            yield _Part(name, origin, entry.model_copy(update=own), ranges)


def _name(route: str, settings: Mapping[str, object]) -> str:
    return ", ".join([route, *(f"{name} {value}" for name, value in settings.items())])
