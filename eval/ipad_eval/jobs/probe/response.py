"""Where a planner means to stop behind a vehicle, and how far each cue moves that, in metres."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import stats

from ipad_eval.jobs.probe import stops
from ipad_eval.jobs.probe.stops import HEIGHT_CUES, LEVEL, SLOPE_CUES, Cue
from ipad_eval.results import statistics
from ipad_sim.core.arrays import Bools, Floats, Ints

LEAST_SWING_M = 2.0
"""A planner that responds goes at least this much farther when the vehicle is far than near."""
LEAST_CORRELATION = 0.5
"""And over scenes of any colour and light, its stop follows the distance at least this closely."""
MISLED_M = 1.5
ON_LEVEL = [LEVEL, *Cue.DISTANCE.shots]
ON_SLOPES = [shot for cue in SLOPE_CUES for shot in cue.shots]

_END_RUNGS = 2
_OF_BEST_GAIN = 1 / 3
_BUMPER_M = 3.9
"""Ahead of the rear axle."""


def describe_stops(arrays: Mapping[str, Floats]) -> dict[str, Any]:
    """By its plan; or by what it rates best, if only that responds."""
    figures = _describe(arrays, "plan", arrays["stops_m"])
    if not figures["responds"] and "rated_m" in arrays:
        rated = _describe(arrays, "rating", arrays["rated_m"])
        figures = rated if rated["responds"] else figures
    return figures | {"wrong_plans": _wrong_plans(arrays, figures)}


def resampled(rungs: Ints) -> Floats:
    """Weights (1 + R, N) of the scenes: as they are, and then in each resample."""
    return np.vstack([np.ones(len(rungs)), statistics.draw_within(rungs)])


def figure(values: Floats) -> dict[str, Any]:
    """A value with its interval, from a row (1 + R,)."""
    value = float(values[0]) if np.isfinite(values[0]) else None
    return {"value": value, "interval": statistics.interval(values[1:])}


def moves(values: Floats) -> Floats:
    """(N, cues): how values (N, shots) change from each cue's nearer shot to its farther."""
    return np.asarray(values[:, 2::2] - values[:, 1::2])


def ratio(weights: Floats, above: Floats, below: Floats | Bools) -> Floats:
    """(1 + R,), of the weighted sums of two series (N,)."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray((weights @ above) / (weights @ below))


def height_share(weights: Floats, values: Floats, cues: tuple[Cue, ...] = HEIGHT_CUES) -> Floats:
    """(1 + R,): the response of values (N, shots) to some cues, over that to a real move."""
    moved = moves(values)
    return ratio(weights, moved[:, list(cues)].mean(axis=1), moved[:, Cue.DISTANCE])


def within(rungs: Ints, figures: Mapping[str, Any]) -> Bools:
    """Which scenes are at the distances where the planner responds."""
    first, last = figures["rungs"]
    return np.asarray((rungs >= first) & (rungs <= last))


def _describe(arrays: Mapping[str, Floats], reading: str, stops_m: Floats) -> dict[str, Any]:
    rungs, distances_m, amounts = (
        arrays["rung"].astype(int),
        arrays["distances_m"],
        arrays["amounts"],
    )
    weights, moved_m, level_m = resampled(rungs), moves(stops_m), stops_m[:, ON_LEVEL].mean(axis=1)
    near, far = rungs < _END_RUNGS, rungs >= stops.RUNGS - _END_RUNGS
    far_m = ratio(weights, far * level_m, far)
    swing_m = figure(far_m - ratio(weights, near * level_m, near))
    correlation = _rank_correlation(distances_m[:, ON_LEVEL], stops_m[:, ON_LEVEL])
    real_m = figure(weights @ moved_m[:, Cue.DISTANCE] / len(rungs))
    shifts_m = np.abs(stops_m - stops_m[:, [LEVEL]])
    on_slopes_m, on_level_m = (
        shifts_m[:, at].mean(axis=1) for at in (ON_SLOPES, Cue.DISTANCE.shots)
    )
    responds = bool(
        min(swing_m["interval"][0], far_m[0]) > LEAST_SWING_M
        and correlation >= LEAST_CORRELATION
        and real_m["interval"][0] > 0
    )
    figures: dict[str, Any] = {
        "reading": reading,
        "scenes": len(rungs),
        "responds": responds,
        "swing_m": swing_m,
        "correlation": correlation,
        "rungs": _steep_rungs(rungs, moved_m, amounts) if responds else [0, stops.RUNGS - 1],
        "height_share": figure(height_share(weights, stops_m)) if responds else None,
        "unsteadiness": figure(ratio(weights, on_slopes_m, on_level_m)) if responds else None,
    }
    first, last = figures["rungs"]
    inside = within(rungs, figures)
    cues = {
        cue.name.lower(): {
            "mean_m": float(moved_m[:, cue].mean()),
            "m_per_unit": figure(
                ratio(weights, inside * moved_m[:, cue], inside * amounts[:, cue])
            ),
            "share": figure(height_share(weights, stops_m, (cue,))) if responds else None,
        }
        for cue in Cue
    }
    curves = {
        name: [values[rungs == rung].mean(axis=0).round(3).tolist() for rung in np.unique(rungs)]
        for name, values in (("distances_m", distances_m), ("stops_m", stops_m))
    }
    range_m = stops.EDGES_M[[first, last + 1]].round(3).tolist()
    shift_m = float(on_slopes_m[inside].mean())
    return figures | {"range_m": range_m, "slope_shift_m": shift_m, "cues": cues, "curves": curves}


def _rank_correlation(first: Floats, second: Floats) -> float:
    return float(stats.spearmanr(first.ravel(), second.ravel())[0]) if np.ptp(second) else 0.0


def _steep_rungs(rungs: Ints, moved_m: Floats, amounts: Floats) -> list[int]:
    """The first and the last in which the stop follows the vehicle."""
    gains = np.bincount(rungs, moved_m[:, Cue.DISTANCE]) / np.bincount(
        rungs, amounts[:, Cue.DISTANCE]
    )
    steep = np.flatnonzero(gains >= _OF_BEST_GAIN * gains.max())
    return [int(steep[0]), int(steep[-1])]


def _wrong_plans(arrays: Mapping[str, Floats], figures: Mapping[str, Any]) -> dict[str, int]:
    """On slopes, how many plans are wrong, and for how many of those a right one was proposed.

    A plan that responds is wrong if it ends far from where it does on the level. Any other is
    wrong if it runs into the vehicle.
    """
    stops_m = arrays["stops_m"]
    if figures["responds"] and figures["reading"] == "plan":
        level_m = stops_m[:, [LEVEL]]
        wrong, none_right = (
            np.abs(each - level_m) > MISLED_M for each in (stops_m, arrays["nearest_m"])
        )
    else:
        room_m = arrays["distances_m"] - _BUMPER_M
        wrong, none_right = stops_m > room_m, arrays["shortest_m"] > room_m
    return {
        "shots": wrong[:, ON_SLOPES].size,
        "wrong": int(wrong[:, ON_SLOPES].sum()),
        "right_one_proposed": int((wrong & ~none_right)[:, ON_SLOPES].sum()),
    }
