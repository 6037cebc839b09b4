"""From the arrays of the trials to the figures of `probe.json`. Undefined figures are None."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ipad_eval.jobs.probe import metrics, tunnel
from ipad_eval.jobs.probe.coherence import resampled_coherence, shuffled_coherence
from ipad_eval.jobs.probe.interventions import describe_nudges
from ipad_eval.jobs.probe.metrics import Axis, Category
from ipad_eval.jobs.probe.pairs import Move
from ipad_eval.jobs.probe.projection import Case
from ipad_eval.jobs.probe.readout import describe_readouts
from ipad_eval.jobs.probe.response import describe_stops
from ipad_eval.jobs.probe.subjects import DRIVEN, POOLINGS, RATED
from ipad_eval.jobs.probe.trials import Arrays, Part
from ipad_eval.results import statistics
from ipad_sim.core.arrays import Floats, Ints

Json = dict[str, Any]

ABOVE_CHANCE = 0.55
"""A gap means something only if one of its two accuracies has its whole interval above this."""
GRADE_BINS = 5

ON_GROUND = tuple(Move)[: len(Category)]
AT_EQUAL_HEIGHT = (*ON_GROUND[:-2], Move.FARTHER_AT_EQUAL_HEIGHT, Move.CLOSER_AT_EQUAL_HEIGHT)
_SCENE, _MIRROR, _EMPTY, _EMPTY_MIRROR, _CALIBRATED = range(5)


def describe(parts: Mapping[Part, Arrays]) -> Json:
    """One subject's figures. Any family of parts may be absent."""
    figures: Json = {"layers": [], "selected_layer": None, "pca": None, "tunnel": None}
    figures |= {"stops": None, "readouts": [], "interventions": []}
    if Part.STOPS in parts:
        figures["stops"] = describe_stops(parts[Part.STOPS])
        figures["readouts"] = describe_readouts(parts[Part.STOPS])
        if Part.NUDGES in parts:
            figures["interventions"] = describe_nudges(parts[Part.NUDGES], figures["stops"])
    if Part.PAIRS in parts:
        figures |= describe_pairs(parts[Part.PAIRS], parts[Part.CHOICE])
    if Part.SLOPES in parts:
        figures["tunnel"] = describe_slopes(parts[Part.SLOPES]) | {
            "position_sweep": _position_sweep(parts[Part.POSITIONS]),
            "size_sweep": _size_sweep(parts[Part.SIZES]),
        }
    return figures


def describe_null(parts: Mapping[Part, Arrays]) -> Json:
    """What a verdict needs of an untrained network that saw only `Design.null_numbers`."""
    positions = parts[Part.POSITIONS]
    right = _mirror_correctness(positions["preferences"][..., RATED])
    sweep = _accuracies(right, positions["case"].astype(int))
    return describe({Part.STOPS: parts[Part.STOPS]}) | {
        "layers": describe_layers(parts[Part.PAIRS]) if Part.PAIRS in parts else [],
        "tunnel": describe_slopes(parts[Part.SLOPES]) | {"position_sweep": sweep},
    }


def describe_layers(pairs: Arrays) -> list[Json]:
    return [_layer(pairs, name) for name in layer_names(pairs)]


def layer_names(pairs: Arrays) -> list[str]:
    return [key.removeprefix("length:") for key in pairs if key.startswith("length:")]


def describe_pairs(pairs: Arrays, choice: Arrays) -> Json:
    """Every layer's figures from `pairs`, and the layer that the separate `choice` pairs select."""
    layers = describe_layers(pairs)
    names = [layer["name"] for layer in layers]
    trial = [_point_figures(*deltas_of(choice, name, ON_GROUND)) for name in names]
    chosen = metrics.choose_layer(
        np.array([list(figures["coherence"].values()) for figures in trial]),
        np.array([figures["vd_ei_code"] for figures in trial]),
    )
    selected = names[chosen.ranked[0]] if chosen.ranked else None
    return {
        "layers": layers,
        "selected_layer": selected,
        "candidate_layers": [names[index] for index in chosen.ranked],
        "stable_layers": [names[index] for index in chosen.stable],
        "pca": selected and _pca(*deltas_of(pairs, selected, ON_GROUND)),
    }


def selected_figures(subject: Json) -> Json | None:
    """The selected layer's entry among a subject's `layers`."""
    return next(
        (each for each in subject["layers"] if each["name"] == subject["selected_layer"]), None
    )


def describe_slopes(slopes: Arrays) -> Json:
    """Accuracy corrected for lane bias, with a calibration blind to the pitch; and variants."""
    cases, preferences = slopes["case"].astype(int), slopes["preferences"]
    rated = preferences[..., RATED]
    right = corrected(rated)
    edges = np.linspace(-tunnel.MAX_GRADE, tunnel.MAX_GRADE, GRADE_BINS + 1)
    far_bins, near_bins = np.digitize(slopes["grades"], edges[1:-1]).T
    singly = (_correctness(rated[:, _SCENE]) + _correctness(-rated[:, _MIRROR])) / 2
    return _accuracies(right, cases) | {
        "calibration_knew_pitch": False,
        "with_true_calibration": _accuracies(corrected(rated[:, _CALIBRATED:]), cases),
        "driven": _accuracies(corrected(preferences[..., DRIVEN]), cases),
        "single_images": _accuracies(singly, cases),
        "no_obstacle_left": float(_correctness(rated[:, [_EMPTY, _EMPTY_MIRROR]]).mean()),
        "grade_edges": edges.round(6).tolist(),
        "heat_map": _heat_map(right, far_bins * GRADE_BINS + near_bins, GRADE_BINS),
    }


def corrected(shots: Floats) -> Floats:
    """Whether each slope scene (N,) is right, from preferences (N, shots) for the left lane.

    They count less what the same road draws when it is empty, and summed with the mirror image.
    """
    return _mirror_correctness(shots[:, [_SCENE, _MIRROR]] - shots[:, [_EMPTY, _EMPTY_MIRROR]])


def by_case(values: Floats, cases: Ints, counts: Ints) -> Json:
    """The mean of values (N,) in each case, and the gap, with intervals from resamples (R, N)."""
    members = np.equal.outer(cases, list(Case))
    weights = np.vstack([np.ones(len(values)), counts])
    with np.errstate(invalid="ignore"):
        means = (weights * values) @ members / (weights @ members)
    columns = {case.name.lower(): means[:, case] for case in Case}
    columns["gap"] = columns["consistent"] - columns["counter"]
    return {name: _number(column[0]) for name, column in columns.items()} | {
        "intervals": {name: statistics.interval(column[1:]) for name, column in columns.items()},
        "scenes": {case.name.lower(): int(members[:, case].sum()) for case in Case},
    }


def across(planners: Sequence[Json]) -> Json:
    """Planners ranked by height share, and the paper's correlation. The unresponsive come last."""
    rows = {}
    for planner in planners:
        layer = selected_figures(planner)
        if planner["verdict"]:
            share = planner["stops"]["height_share"]
            rows[planner["hash"]] = {
                "planner": planner["name"],
                "verdict": planner["verdict"],
                "height_share": share["value"] if planner["evidence"] else None,
                "counter": planner["tunnel"]["counter"],
                "distance_coherence": layer and layer["coherence"]["distance"],
            }
    ranking = sorted(
        rows.values(),
        key=lambda row: np.inf if row["height_share"] is None else abs(row["height_share"]),
    )
    whole = [row for row in ranking if None not in (row["distance_coherence"], row["counter"])]
    found = statistics.spearman(
        np.array([row["distance_coherence"] for row in whole]),
        np.array([row["counter"] for row in whole]),
    )
    return {"ranking": ranking, "spearman": found and found._asdict() | {"planners": len(whole)}}


def deltas_of(
    pairs: Arrays, layer: str, moves: Sequence[Move], pooling: str = POOLINGS[0]
) -> tuple[Floats, Ints]:
    """The deltas of six moves, and their categories."""
    deltas = pairs[f"{pooling}:{layer}"].astype(float)
    rows, categories = np.nonzero(np.equal.outer(pairs["move"], moves))
    return deltas[rows], categories


def _layer(pairs: Arrays, name: str) -> Json:
    return {
        "name": name,
        **_full_figures(*deltas_of(pairs, name, ON_GROUND)),
        "feature_norm": float(pairs[f"length:{name}"].mean()),
        "equal_height": _full_figures(*deltas_of(pairs, name, AT_EQUAL_HEIGHT)),
        "poolings": {
            pooling: _point_figures(*deltas_of(pairs, name, ON_GROUND, pooling))
            for pooling in POOLINGS
        },
    }


def _point_figures(deltas: Floats, categories: Ints) -> Json:
    means = metrics.category_means(deltas, categories)
    return {
        "coherence": {
            axis.name.lower(): metrics.coherence(deltas, categories, axis).mean for axis in Axis
        },
        "vd_ei_paper": float(metrics.vd_ei_paper(means)),
        "vd_ei_code": float(metrics.vd_ei_code(means, categories)),
    }


def _full_figures(deltas: Floats, categories: Ints) -> Json:
    counts = statistics.draw_within(categories)
    means = metrics.category_means(deltas, categories, counts)
    intervals = {
        "vd_ei_paper": statistics.interval(metrics.vd_ei_paper(means)),
        "vd_ei_code": statistics.interval(metrics.vd_ei_code(means, categories)),
    }
    norms, shuffled = {}, {}
    for axis in Axis:
        name = axis.name.lower()
        draws = resampled_coherence(deltas, categories, axis, counts)
        null = shuffled_coherence(deltas, categories, axis)
        intervals[name] = statistics.interval(draws)
        shuffled[name] = {"mean": float(null.mean()), "interval": statistics.interval(null)}
        norms[name] = float(
            np.linalg.norm(metrics.aligned(deltas, categories, axis), axis=1).mean()
        )
    return _point_figures(deltas, categories) | {
        "intervals": intervals,
        "shuffled": shuffled,
        "delta_norms": norms,
        "similarity": metrics.similarity(metrics.category_means(deltas, categories))
        .round(6)
        .tolist(),
    }


def _pca(deltas: Floats, categories: Ints) -> Json:
    components = metrics.principal_components(deltas)
    return {
        "variance_ratio": components.variance_ratio.tolist(),
        "projection": [[float(f"{value:.4g}") for value in row] for row in components.projection],
        "categories": categories.tolist(),
    }


def _position_sweep(positions: Arrays) -> Json:
    right = _mirror_correctness(positions["preferences"][..., RATED])
    cells = np.arange(len(right)) % tunnel.ANGLES**2
    cases = positions["case"].astype(int)
    return _accuracies(right, cases) | {
        "out_of_distribution": True,
        "heat_map": _heat_map(right, cells, tunnel.ANGLES),
        "cases": cases[: tunnel.ANGLES**2].reshape(tunnel.ANGLES, -1).tolist(),
    }


def _size_sweep(sizes: Arrays) -> Json:
    """The first step agrees with perspective and the last runs counter to it."""
    right = _mirror_correctness(sizes["preferences"][..., RATED])
    steps = np.arange(len(right)) % len(tunnel.FAR_SIZES_M)
    ends = [steps == 0, steps == steps.max()]
    return _accuracies(right, np.select(ends, [Case.CONSISTENT, Case.COUNTER], Case.AMBIGUOUS)) | {
        "out_of_distribution": True,
        "far_sizes_m": tunnel.FAR_SIZES_M.round(6).tolist(),
        "accuracy": (np.bincount(steps, right) / np.bincount(steps)).tolist(),
    }


def _accuracies(right: Floats, cases: Ints) -> Json:
    figures = by_case(right, cases, statistics.draw_within(cases))
    ends = [figures["intervals"][name] for name in ("consistent", "counter")]
    return figures | {"near_chance": not any(each and each[0] > ABOVE_CHANCE for each in ends)}


def _correctness(margins: Floats) -> Floats:
    """1 where positive, 0 where negative, and a half for a tie."""
    return np.asarray((np.sign(margins) + 1) / 2, float)


def _mirror_correctness(preferences: Floats) -> Floats:
    """From preferences (N, 2) for the left lane in scenes and their mirrors. A liking cancels."""
    return _correctness(preferences[:, _SCENE] - preferences[:, _MIRROR])


def _heat_map(right: Floats, cells: Ints, side: int) -> list[list[float | None]]:
    with np.errstate(invalid="ignore"):
        means = np.bincount(cells, right, side**2) / np.bincount(cells, minlength=side**2)
    return [[_number(mean) for mean in row] for row in means.reshape(side, side).round(4)]


def _number(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
