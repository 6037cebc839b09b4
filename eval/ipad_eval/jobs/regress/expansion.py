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
from ipad_sim.maps import (
    Conditions,
    Route,
    ScenarioSpec,
    Weather,
    load_town,
    read_routes,
    write_routes,
)
from ipad_sim.scenarios.catalogue import parameters_of, town_for, type_names
from ipad_sim.scenarios.crossers import blockers_named
from ipad_sim.scenarios.generator import generate_routes

MAX_TRIALS = 100_000
MADE_ROUTES = "routes.xml"
"""Within the run's folder: the generated and swept routes, so that `ipad drive` can rerun them."""

_MAX_ID_LENGTH = 64
_WEATHER_SETTINGS = tuple(field.name for field in fields(Weather))
_CONDITIONS = tuple(field.name for field in fields(Conditions))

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
        _check_ranges(routes, entry, place)
        if entry.sweep or _stated_conditions(entry):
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
    if name not in type_names():
        raise InputError(
            f"unknown scenario type {name!r}. {suggest(name, type_names())} "
            "One of your own needs its module in the suite's `plugins`."
        )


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
        town = load_town(entry.town or town_for(entry.generate), towns)
    with place.blamed("generate"):
        routes = generate_routes(town, [entry.generate], entry.count, seed=entry.generator_seed)
    # The generator numbers each type from 1, so other towns and seeds need names of their own.
    settings = entry.model_dump(include={"town", "generator_seed"}, exclude_defaults=True)
    usual = {"town": town_for(entry.generate)}
    texts = {name: str(value) for name, value in settings.items() if value != usual.get(name)}
    return [replace(route, id=_id_with(route.id, texts)) for route in routes]


def _stated_conditions(entry: Routes) -> dict[str, str]:
    stated = entry.model_dump(include=set(_CONDITIONS), exclude_none=True)
    return {name: str(value).lower().removesuffix(".0") for name, value in stated.items()}


def _check_ranges(routes: Sequence[Route], entry: Routes, place: _Place) -> None:
    for route, (name, ends) in itertools.product(routes, entry.ranges.items()):
        with place.blamed("ranges", name):
            for end in ends:
                _with_setting(route, name, f"{end:.12g}")


def _sweep(route: Route, entry: Routes, place: _Place) -> Iterator[Route]:
    """Every variant keeps the route's random choices, so that only the settings differ."""
    sweep, stated, before = entry.sweep, _stated_conditions(entry), route.conditions
    for name, text in stated.items():
        with place.blamed(name):
            if name in sweep or name in entry.ranges:
                raise InputError(f"{name} is both given and swept. Keep one.")
            route = _with_setting(route, name, text)
    changed = {
        k: v for k, v in stated.items() if getattr(before, k) != getattr(route.conditions, k)
    }
    for combination in itertools.product(*sweep.values()):
        swept, settings = route, dict(zip(sweep, combination, strict=True))
        for name, value in settings.items():
            with place.blamed("ranges" if name in entry.ranges else "sweep", name):
                swept = _with_setting(swept, name, value)
        name = _id_with(route.id, {**changed, **settings})
        yield replace(swept, id=name, variant_of=route.variant_of or route.id)


def _with_setting(route: Route, name: str, value: _Value) -> Route:
    if name in _WEATHER_SETTINGS:
        number = _number(name, value)
        if not name.endswith("_angle") and not 0 <= number <= 100:
            raise InputError(f"{name} runs from 0 to 100, and cannot be {value}.")
        weathers = tuple((stop, replace(each, **{name: number})) for stop, each in route.weathers)
        return replace(route, weathers=weathers)
    if name in _CONDITIONS:
        return route.with_condition(name, str(value))
    known = [
        key for each in route.scenarios for key in (*each.parameters, *parameters_of(each.type))
    ]
    if name not in known:
        valid = [*known, *_WEATHER_SETTINGS, *_CONDITIONS]
        raise InputError(f"route {route.id} has no setting {name!r}. {suggest(name, valid)}")
    return replace(route, scenarios=tuple(_with_parameter(s, name, value) for s in route.scenarios))


def _with_parameter(spec: ScenarioSpec, name: str, value: _Value) -> ScenarioSpec:
    if declared := parameters_of(spec.type).get(name):
        declared.read(name, value)
    elif name in spec.parameters:
        _check_like(spec.parameters[name], name, value)
    else:
        return spec
    return replace(spec, parameters={**spec.parameters, name: value})


def _check_like(old: object, name: str, value: _Value) -> None:
    """Bench2Drive's types declare nothing, so a value must have the form of the route's own."""
    if not isinstance(old, (str, float, int, tuple)):
        raise InputError(f"{name} is a position, which cannot be swept.")
    if isinstance(old, tuple) != isinstance(value, tuple):
        form = "[from, to] pairs" if isinstance(old, tuple) else "single values"
        raise InputError(f"{name} takes {form}.")
    if isinstance(value, str) and not str(old)[:1].isalpha():
        _number(name, value)
    elif isinstance(value, str) and not value.isprintable():
        raise InputError(f"{name} cannot be {value!r}.")
    elif name == "blocker_model":
        blockers_named(str(value))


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
