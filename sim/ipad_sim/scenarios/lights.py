"""Scenarios without actors of their own: the route, the lights or the controls are the test."""

from __future__ import annotations

import math
from collections.abc import Mapping

from ipad_sim.episode.stage import Script, Stage, forever, in_turn, race, wait
from ipad_sim.maps import Waypoint
from ipad_sim.scenarios.junction import Junction
from ipad_sim.scenarios.places import short_of_junction
from ipad_sim.world.state import Light

FIRST_PHASE_S = 5.0

_PATCHES_M = (14, 48, 74)
_PATCH_RADIUS_M = 2.0
_STEER_NOISE = 0.055, 0.015
_THROTTLE_NOISE = 0.03, 0.01
"""Size of the mean, and standard deviation."""


def hold(stage: Stage, colours: Mapping[int, Light], duration_s: float = math.inf) -> Script:
    """Freeze lights for a time, or until closed."""
    with stage.episode.simulation.signals.held(colours):
        yield from forever() if duration_s == math.inf else wait(duration_s)


def red_then_green(stage: Stage, junction: Junction, *also_green: Waypoint) -> Script:
    """The ego's light is red for a while and then green, with other arms green throughout."""
    return in_turn(
        hold(stage, junction.lights(*also_green), FIRST_PHASE_S),
        hold(stage, junction.lights(junction.entry, *also_green)),
    )


def follow_route(stage: Stage) -> Script:
    """Nothing happens but the route itself."""
    yield from stage.until_triggered()
    stage.fired = True
    yield from stage.with_patience(stage.until_driven(200))


def cross_junction(stage: Stage, *, light: Light | None = None) -> Script:
    """A junction in ordinary traffic. The ego's light, if given, changes after a while."""
    junction = Junction(stage.start)
    signals = forever()
    if light == Light.RED:
        signals = red_then_green(stage, junction)
    elif light == Light.GREEN:
        phases = junction.lights(junction.entry), junction.lights()
        signals = in_turn(*(hold(stage, colours, FIRST_PHASE_S) for colours in phases))
    yield from stage.until_triggered()

    stage.fired = True
    yield from race(stage.until_past_junction(and_m=10), signals)


def green_at_junction(stage: Stage) -> Script:
    """The ego's light is green, and the others are red, until it has left the junction."""
    junction = Junction(stage.start)
    signals = hold(stage, junction.lights(junction.entry))
    yield from stage.until_triggered()

    stage.fired = True
    yield from race(stage.until_past_junction(), signals)


def lose_control(stage: Stage) -> Script:
    """Three slippery patches add noise to the steering and the throttle."""
    patches = [short_of_junction(stage.start, along_m).pose for along_m in _PATCHES_M]
    yield from stage.until_triggered()

    for patch in patches:
        yield from stage.until_near(patch, _PATCH_RADIUS_M)
        stage.fired = True
        steer_sign, throttle_sign = stage.rng.choice((-1, 1), 2)
        while stage.ego_distance_m(patch) <= _PATCH_RADIUS_M:
            stage.episode.disturb(
                steer=steer_sign * stage.rng.normal(*_STEER_NOISE),
                throttle=throttle_sign * stage.rng.normal(*_THROTTLE_NOISE),
            )
            yield
