"""Recipes for the scenario types that declare where they take place."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from ipad_sim.scenarios.declaring import AtJunction, OnRoad, ScenarioType
from ipad_sim.scenarios.generator import sites
from ipad_sim.scenarios.generator.recipes import Draw, Recipe
from ipad_sim.scenarios.generator.survey import Site, Survey, require, stretch

_BEHIND_M = 40
"""Of lane before the start, for traffic and for a script's own actors."""


def recipe_for(kind: ScenarioType) -> Recipe:
    """Every parameter has its default, as text, which a route file keeps to the digit."""
    defaults = {name: _always(str(each.default)) for name, each in kind.parameters.items()}
    where = kind.where
    if isinstance(where, AtJunction):
        return Recipe(partial(_at_junction, where=where), defaults)
    return Recipe(partial(_on_road, where=where), defaults)


def _always(text: str) -> Draw:
    return lambda _: text


def _at_junction(survey: Survey, rng: Generator, *, where: AtJunction) -> Site:
    turns = tuple(where.turns)
    site = sites.at_junction(survey, rng, turns=turns, control=where.control, approach_m=(50, 60))
    return replace(site, trigger_m=0)


def _on_road(survey: Survey, rng: Generator, *, where: OnRoad) -> Site:
    suits = survey.road.copy()
    for wanted, lanes in (
        (where.lane_left, survey.passing_left),
        (where.lane_right, survey.passing_right),
        (where.oncoming, survey.two_way),
        (where.sidewalk, survey.sidewalk),
    ):
        if wanted:
            suits &= lanes
    require(suits.any())
    starts = suits
    if where.fastest:
        limits_mps = np.nan_to_num(survey.town.lanes.speed_limits_mps, posinf=0.0)
        starts = suits & (limits_mps == limits_mps[suits].max())
    start = survey.any_place(rng, starts)
    stretch(start, -_BEHIND_M)
    return Site([stretch(start, math.ceil(where.length_m) + 1, suits)], trigger_m=0)
