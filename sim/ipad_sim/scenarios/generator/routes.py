"""From sites to routes that are known to set up."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from ipad_sim.core.arrays import Floats
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import HEADING, X, Y, arc_lengths, wrap_angle
from ipad_sim.core.planning import Command
from ipad_sim.episode.hazard import FaultyScript, SetupError
from ipad_sim.maps import Route, ScenarioSpec, Town, Weather, plan_route
from ipad_sim.maps.route_files import MAX_ROUTES
from ipad_sim.maps.tables import Z
from ipad_sim.scenarios import start_episode
from ipad_sim.scenarios.catalogue import build, declared_type, unknown_type
from ipad_sim.scenarios.generator.declared import recipe_for
from ipad_sim.scenarios.generator.recipes import RECIPES, Recipe, random_weather
from ipad_sim.scenarios.generator.survey import Site, Survey, require

CLEARANCE_M = 30.0
"""No point of a new route is nearer than this to a route that it avoids."""
SHORTEST_M, LONGEST_M = 50.0, 220.0

_ATTEMPTS = 1500
_KEYPOINT_SPACING_M = 10
_KEYPOINT_MARGIN_M = 1
_MOST_DETOUR = 1.15


def generate_routes(
    town: Town, types: Sequence[str], count: int, seed: int = 0, *, avoid: Iterable[Route] = ()
) -> list[Route]:
    """`count` routes in all, as evenly as possible over the scenario types, in shuffled order.

    The n-th route of a type has an id such as `ParkingCutIn.3`, and depends only on the town, the
    seed and `avoid`.

    Args:
        avoid: Routes to keep `CLEARANCE_M` away from. Those in other towns are ignored.
    """
    return generate_across({town: 1.0}, types, count, seed, avoid=avoid)


def generate_across(
    weights: Mapping[Town, float],
    types: Sequence[str],
    count: int,
    seed: int = 0,
    *,
    avoid: Iterable[Route] = (),
) -> list[Route]:
    """`generate_routes`, drawing each route's town by weight from those that suit its type."""
    types, avoid = list(dict.fromkeys(types)), list(avoid)
    for name in types:
        if name not in RECIPES and not declared_type(name):
            raise InputError(unknown_type(name))
    if (
        not types
        or not weights
        or not (min(weights.values()) > 0 and sum(weights.values()) < np.inf)
    ):
        raise InputError("Routes need a scenario type, and a town with a positive, finite weight.")
    if not 1 <= count <= MAX_ROUTES or seed < 0:
        raise InputError(f"Ask for 1 to {MAX_ROUTES:,} routes, with a seed that is not negative.")

    scouts = {_Scout(town, avoid): weight for town, weight in weights.items()}
    hosts = {name: dict(scouts) for name in types}
    routes = []
    for index in np.random.default_rng(seed).permutation(count).tolist():
        name, number = types[index % len(types)], index // len(types) + 1
        rng = np.random.default_rng([seed, zlib.crc32(name.encode()), number])
        route = None
        while route is None:
            if not hosts[name]:
                where = ", ".join(town.name for town in weights)
                clear = " clear of the routes to avoid" if avoid else ""
                left_out = "".join(f" {text}" for town in weights for text in town.warnings)
                objection = max(scout.objection for scout in scouts)
                raise InputError(
                    f"Found no place for {name} in {where}{clear}. Drop the type, or add a town."
                    + objection
                    + left_out
                )
            shares = np.array(list(hosts[name].values()))
            scout = list(hosts[name])[rng.choice(len(shares), p=shares / shares.sum())]
            route = scout.search(name, number, rng)
            if route is None:
                del hosts[name][scout]
        routes.append(route)
    return routes


class _Scout:
    """Searches one town. `objection` is why a scenario last refused a place, if one has."""

    def __init__(self, town: Town, avoid: list[Route]) -> None:
        self._town, self._survey = town, Survey(town)
        self._avoid = [route for route in avoid if route.town.casefold() == town.name.casefold()]
        self._found: set[str] = set()
        self.objection = ""

    @cached_property
    def _taken(self) -> KDTree:
        plans = [plan_route(self._town, route).poses[:, :HEADING] for route in self._avoid]
        return KDTree(np.concatenate([np.empty((0, 2)), *plans]))

    def search(self, name: str, number: int, rng: Generator) -> Route | None:
        """A route of a type, or None if the town seems to have no place for it."""
        taken, declared, self.objection = self._taken, declared_type(name), ""
        recipe = recipe_for(declared) if declared else RECIPES[name]
        for _ in range(_ATTEMPTS * (10 if name in self._found else 1)):
            try:
                site = recipe.find(self._survey, rng)
                _require_clear(taken, np.concatenate(site.lines)[::5])
                route = self._route(site, recipe, name, number, rng)
                self._verify(route, site)
            except FaultyScript as error:
                raise InputError(f"{name} cannot be set up: {error}") from None
            except (SetupError, InputError):
                continue
            self._found.add(name)
            return route
        return None

    def _route(self, site: Site, recipe: Recipe, name: str, number: int, rng: Generator) -> Route:
        parameters = {key: draw(rng) for key, draw in recipe.parameters.items()}
        if site.direction is not None:
            parameters["direction"] = site.direction
        trigger = site.lines[0][site.trigger_m]
        pose = np.append(trigger[:HEADING], wrap_angle(trigger[HEADING]))
        spec = ScenarioSpec(name, f"{name}_1", pose, float(trigger[Z]), parameters | site.places)
        weather = Weather() if declared_type(name) else random_weather(rng)
        return Route(
            # The official tools split ids at underscores.
            id=f"{name.replace('_', '')}.{number}",
            town=self._town.name,
            keypoints=_keypoints(site),
            scenarios=(spec,),
            weathers=((0.0, weather), (100.0, weather)),
        )

    def _verify(self, route: Route, site: Site) -> None:
        """The plan must go the way that was meant, and the scenario must set up."""
        plan = plan_route(self._town, route)
        direct_m = arc_lengths(route.keypoints)[-1]
        require(plan.length_m <= _MOST_DETOUR * direct_m + 5)
        require(declared_type(route.scenarios[0].type) or SHORTEST_M <= plan.length_m <= LONGEST_M)
        changing = np.isin(plan.commands, (Command.CHANGE_LEFT, Command.CHANGE_RIGHT))
        inside = self._town.lanes.junction_ids[plan.lanes] >= 0
        breaks = sum(int((marks[1:] & ~marks[:-1]).sum()) for marks in (changing, inside))
        require(breaks == len(site.lines) - 1 and plan.warnings == self._town.warnings)
        _require_clear(self._taken, plan.poses)
        episode = start_episode(
            self._town, replace(route, scenarios=()), plan=plan, background_traffic=False
        )
        require(plan.trigger_index(route.scenarios[0]) is not None)
        try:
            build(episode, route.scenarios[0])
        except SetupError as error:
            self.objection = f" Where it was last tried, {error}"
            raise


def _require_clear(taken: KDTree, rows: Floats) -> None:
    require(np.isinf(taken.query(rows[:, :HEADING], distance_upper_bound=CLEARANCE_M)[0]).all())


def _keypoints(site: Site) -> Floats:
    """(K, 3), keeping just off the lines' inner ends, which may touch a junction."""
    rows = []
    for index, line in enumerate(site.lines):
        first, last = _KEYPOINT_MARGIN_M if index else 0, len(line) - 1 - _KEYPOINT_MARGIN_M
        count = (last - first + _KEYPOINT_SPACING_M - 1) // _KEYPOINT_SPACING_M + 1
        rows.append(line[np.linspace(first, last, count).round().astype(int)])
    keypoints: Floats = np.concatenate(rows)[:, (X, Y, Z)].round(3)
    return keypoints
