"""From a suite's few lines to the routes and seeds that they stand for."""

import hashlib
import itertools
import math
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path

from ipad_eval.backends.request import Trial
from ipad_eval.jobs.regress.suite import Routes, Suite
from ipad_sim.core.errors import InputError
from ipad_sim.io.yaml_files import line_of, suggest
from ipad_sim.maps import Route, Weather, load_town, read_routes, write_routes
from ipad_sim.scenarios import SCENARIO_TYPES
from ipad_sim.scenarios.generator import generate_routes

MAX_TRIALS = 100_000
MADE_ROUTES = "routes.xml"
"""Within the run's folder: the generated and swept routes, so that `ipad drive` can rerun them."""

_MAX_ID_LENGTH = 64
_WEATHER_SETTINGS = tuple(field.name for field in fields(Weather))

_Value = str | tuple[float, float]


@dataclass(frozen=True)
class Expansion:
    """A suite's trials, its expectations by route, and files for the run's folder."""

    trials: Sequence[Trial]
    expectations: Mapping[str, Sequence[str]]
    files: Mapping[str, bytes]


def expand(
    suite: Suite, path: Path, towns: Path | None, out: Path, *, origin: int | None = None
) -> Expansion:
    """List every route and seed of the suite that was read from `path`.

    A search's entries are all made from one of that file's, whose place is `origin`.
    """
    generated: dict[str, list[Route]] = {}
    trials: list[Trial] = []
    expectations: dict[str, Sequence[str]] = {}
    made_source = str(out / MADE_ROUTES)
    for number, entry in enumerate(suite.scenarios or ()):
        place = _Place(path, ("scenarios", number if origin is None else origin))
        seeds = entry.seeds or suite.seeds
        if entry.routes is not None:
            beside = path.parent / entry.routes
            source = str(beside) if beside.is_file() or beside.suffix else entry.routes
            routes = _from_file(entry, source, place)
        else:
            recipe = entry.model_dump_json(include={"generate", "town", "count", "generator_seed"})
            generated[recipe] = generated.get(recipe) or _generated(entry, towns, place)
            source = made_source
            routes = _with_ids(generated[recipe], entry, "the generator", place)
        combinations = math.prod(map(len, entry.sweep.values()))
        with place.blamed():
            if len(trials) + len(routes) * combinations * len(seeds) > MAX_TRIALS:
                raise InputError(f"the suite is over the limit of {MAX_TRIALS:,} drives.")
        if entry.sweep:
            source = made_source
            routes = [swept for route in routes for swept in _sweep(route, entry, place)]
        for route in routes:
            with place.blamed():
                if route.id in expectations:
                    raise InputError(f"route {route.id} is in the suite already. List it once.")
            expectations[route.id] = entry.expect or suite.expect
            trials += [Trial(route, source, seed, index) for index, seed in enumerate(seeds)]

    made = {trial.route.id: trial.route for trial in trials if trial.source == made_source}
    if not made:
        return Expansion(trials, expectations, {})
    # What runs is what the file holds, to the digit, so that a rerun from it is exact.
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch) / MADE_ROUTES
        write_routes(file, made.values())
        stored, content = {route.id: route for route in read_routes(file)}, file.read_bytes()
    trials = [replace(trial, route=stored.get(trial.route.id, trial.route)) for trial in trials]
    return Expansion(trials, expectations, {MADE_ROUTES: content})


@dataclass(frozen=True)
class _Place:
    """An entry of a suite file."""

    path: Path
    location: tuple[str | int, ...]

    @contextmanager
    def blamed(self, *within: str | int) -> Iterator[None]:
        """Put the line of the entry, or of something within it, on the block's errors."""
        try:
            yield
        except InputError as error:
            line = line_of(self.path, (*self.location, *within))
            raise InputError(f"{self.path}:{line}: {error}") from None


def _check_type(name: str) -> None:
    if name not in SCENARIO_TYPES:
        raise InputError(f"unknown scenario type {name!r}. {suggest(name, SCENARIO_TYPES)}")


def _from_file(entry: Routes, source: str, place: _Place) -> list[Route]:
    with place.blamed("routes"):
        routes = read_routes(source)
    routes = _with_ids(routes, entry, source, place)
    present = {scenario.type for route in routes for scenario in route.scenarios}
    for number, name in enumerate(entry.types or ()):
        with place.blamed("types", number):
            _check_type(name)
            if name not in present:
                raise InputError(f"none of these routes of {source} has the type {name}.")
    if entry.types is not None:
        routes = [r for r in routes if any(each.type in entry.types for each in r.scenarios)]
    with place.blamed("routes"):
        for route in routes:
            for scenario in route.scenarios:
                _check_type(scenario.type)
    return routes


def _with_ids(routes: list[Route], entry: Routes, source: str, place: _Place) -> list[Route]:
    ids = {route.id for route in routes}
    for number, name in enumerate(entry.ids or ()):
        with place.blamed("ids", number):
            if name not in ids:
                raise InputError(f"{source} has no route {name!r}. {suggest(name, ids)}")
    return [route for route in routes if entry.ids is None or route.id in entry.ids]


def _generated(entry: Routes, towns: Path | None, place: _Place) -> list[Route]:
    assert entry.generate is not None
    with place.blamed("generate"):
        _check_type(entry.generate)
    with place.blamed("town"):
        town = load_town(entry.town, towns)
    with place.blamed("generate"):
        routes = generate_routes(town, [entry.generate], entry.count, seed=entry.generator_seed)
    # The generator numbers each type from 1, so other towns and seeds need names of their own.
    settings = entry.model_dump(include={"town", "generator_seed"}, exclude_defaults=True)
    texts = {name: str(value) for name, value in settings.items()}
    return [replace(route, id=_id_with(route.id, texts)) for route in routes]


def _sweep(route: Route, entry: Routes, place: _Place) -> Iterator[Route]:
    sweep = entry.sweep
    for combination in itertools.product(*sweep.values()):
        swept, settings = route, dict(zip(sweep, combination, strict=True))
        for name, value in settings.items():
            with place.blamed("ranges" if name in entry.ranges else "sweep", name):
                swept = _with_setting(swept, name, value)
        yield replace(swept, id=_id_with(route.id, settings))


def _with_setting(route: Route, name: str, value: _Value) -> Route:
    if name in _WEATHER_SETTINGS:
        number = _number(name, value)
        if not name.endswith("_angle") and not 0 <= number <= 100:
            raise InputError(f"{name} runs from 0 to 100, and cannot be {value}.")
        weathers = tuple((stop, replace(each, **{name: number})) for stop, each in route.weathers)
        return replace(route, weathers=weathers)
    known = {key: old for each in route.scenarios for key, old in each.parameters.items()}
    if name not in known:
        valid = [*known, *_WEATHER_SETTINGS]
        raise InputError(f"route {route.id} has no setting {name!r}. {suggest(name, valid)}")
    if not isinstance(known[name], (str, float, int, tuple)):
        raise InputError(f"{name} is a position, which cannot be swept.")
    if isinstance(known[name], tuple) != isinstance(value, tuple):
        form = "[from, to] pairs" if isinstance(known[name], tuple) else "single values"
        raise InputError(f"{name} takes {form}.")
    if isinstance(value, str) and not str(known[name])[:1].isalpha():
        _number(name, value)
    elif isinstance(value, str) and not value.isprintable():
        raise InputError(f"{name} cannot be {value!r}.")
    scenarios = tuple(
        replace(each, parameters={**each.parameters, name: value})
        if name in each.parameters
        else each
        for each in route.scenarios
    )
    return replace(route, scenarios=scenarios)


def _number(name: str, value: _Value) -> float:
    try:
        number = float(value) if isinstance(value, str) else math.nan
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{name} takes numbers, not {value!r}.")
    return number


def _id_with(route_id: str, settings: Mapping[str, _Value]) -> str:
    """Named for its values, so that it keeps its place in a baseline when others are added."""
    parts = [
        f"{name}_{value if isinstance(value, str) else '_'.join(f'{end:g}' for end in value)}"
        for name, value in sorted(settings.items())
    ]
    name = re.sub(r"[^\w.]", "_", ".".join([route_id, *parts]).replace("-", "m"), flags=re.ASCII)
    if len(name) <= _MAX_ID_LENGTH:
        return name
    return f"{name[: _MAX_ID_LENGTH - 9]}.{hashlib.sha256(name.encode()).hexdigest()[:8]}"
