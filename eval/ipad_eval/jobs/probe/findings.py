"""What the figures of `probe.json` mean, in sentences."""

from ipad_eval.jobs.probe import response
from ipad_eval.jobs.probe.collision_words import of_run, run_warnings
from ipad_eval.jobs.probe.summary import Json, selected_figures
from ipad_eval.jobs.probe.verdict import (
    DISTANCE,
    HEIGHT,
    LEANING,
    UNSTEADY,
    Fault,
    Verdict,
    best_readout,
)

TESTS = {
    "row": "Stop, with the vehicle lifted",
    "pitch": "Stop, with the camera pitched",
    "grade": "Stop, on a grade",
    "slopes": "Choice of lane on slopes",
    "floating": "Choice of lane, obstacles afloat",
    "vd_ei": "VD-EI of the median layer",
    "readout": "Best read-out, on slopes",
}
UNITS = {
    "distance": "one metre more distance",
    "row": "one pixel higher in the image",
    "size": "a vehicle 10% smaller",
    "pitch": "one degree of pitch, nose down",
    "grade": "1% of grade, uphill",
}

_PROBLEMS_SHOWN = 5
_SHORT_NAMES = {
    "row": "lifting",
    "slopes": "lanes on slopes",
    "floating": "floating obstacles",
    "vd_ei": "VD-EI",
    "readout": "the read-out",
}
_HEADLINES = {
    Verdict.READS_DISTANCE: "it reads distance",
    Verdict.LEANS_ON_HEIGHT: "it leans on height in the image",
    Verdict.MIXED: "the evidence is mixed",
    Verdict.NOT_RESPONSIVE: "it does not respond to distance well enough to judge",
}
_FAULTS = {
    Fault.NOT_SEEN: "Not seen: no layer holds a distance that survives a slope.",
    Fault.SEEN_BUT_UNUSED: (
        "Seen but unused: a layer holds a distance that survives a slope, and the plans do not "
        "follow it."
    ),
    Fault.PROPOSED_NOT_CHOSEN: (
        "Proposed but not chosen: a layer holds a distance that survives a slope, and most wrong "
        "plans had a right proposal beside them."
    ),
}
_SLOPED_DATA = "hills and pitch (`ipad routes --town Highbrook`, `ipad collect --pitch 3`)"
_CURES = {
    None: f"Train on {_SLOPED_DATA}. With --layer, the probe can say where distance is lost.",
    Fault.NOT_SEEN: f"Fine-tune the whole network, with its encoder, on {_SLOPED_DATA}.",
    Fault.SEEN_BUT_UNUSED: f"Fine-tune on {_SLOPED_DATA}, so that height stops paying.",
    Fault.PROPOSED_NOT_CHOSEN: f"Train the scorer on {_SLOPED_DATA}.",
}


def in_words(subject: Json) -> Json:
    """The `reason` for a subject's verdict, and the `advice` that follows from it."""
    verdict, stops = Verdict(subject["verdict"]), subject["stops"]
    if verdict is Verdict.NOT_RESPONSIVE:
        advice = (
            "Check that it uses its cameras (`ipad drive --blank-cameras`), and that it stops for "
            "vehicles in rendered images. If it trained on other images, fine-tune it on these."
        )
        return {"reason": _why_unresponsive(subject), "advice": advice}
    pitch_m, grade_m = (stops["cues"][cue]["m_per_unit"]["value"] for cue in ("pitch", "grade"))
    share, (low, high) = stops["height_share"]["value"], stops["height_share"]["interval"]
    reason = (
        f"One degree of pitch moves {_stop(stops)} by {abs(pitch_m):.1f} m on average, and 1% of "
        f"grade by {abs(grade_m):.1f} m. Height in the image alone moves it {_percent(share)} as "
        f"far as a real change of distance does ({_percent(low)} to {_percent(high)}). "
        f"{_votes(subject['evidence'])}"
    )
    if stops["unsteadiness"]["interval"][0] > UNSTEADY and verdict is Verdict.MIXED:
        reason += f" Slopes shift it one way or the other by {stops['slope_shift_m']:.1f} m."
    advice = _CURES[subject["fault"] and Fault(subject["fault"])]
    if verdict is Verdict.READS_DISTANCE:
        advice = "Look elsewhere for the cause of its collisions: give --run the folder of a drive."
    elif verdict is Verdict.MIXED and low < LEANING < high:
        advice = f"More --repeats may settle it. {advice}"
    return {"reason": reason, "advice": advice}


def headline(subject: Json) -> str:
    if "verdict" not in subject:
        return "no verdict, since an earlier version probed it; probe it again for one"
    if subject["verdict"] is None:
        return "no verdict, since some of its tests failed to run"
    return _HEADLINES[Verdict(subject["verdict"])]


def explanation(planner: Json) -> list[str]:
    """What follows the headline: why, where it goes wrong, and what to try."""
    if not planner.get("verdict"):
        return []
    fault = [_FAULTS[Fault(planner["fault"])]] if planner["fault"] else []
    return [planner["reason"], *fault, f"Next: {planner['advice']}"]


def findings(planner: Json) -> list[str]:
    of_layers = [*_of_readouts(planner), *_of_pairs(planner)]
    of_audits = map(_of_audit, planner["audits"])
    return [*_of_stops(planner), *_of_tunnel(planner), *of_layers, *of_audits, *of_run(planner)]


def ranked_by(document: Json) -> str:
    return "counter accuracy" if document["version"] == 1 else "height share"


def warnings(planner: Json) -> list[str]:
    problems = planner["problems"][:_PROBLEMS_SHOWN]
    if problems:
        problems.insert(0, f"Incomplete: {len(planner['problems']):,} items have no result.")
    of_audits = [text for audit in planner["audits"] for text in audit["notices"]]
    return list(dict.fromkeys([*problems, *planner["notices"], *of_audits, *run_warnings(planner)]))


def comparison(document: Json) -> list[str]:
    """Of several planners; nothing for one."""
    planners, found = document["planners"], document["across"]["spearman"]
    if len(planners) < 2:
        return []
    if found is None:
        sentences = ["A correlation needs three planners with layers, and figures that differ."]
    else:
        sentences = [
            f"Over {found['planners']} planners, Spearman's correlation of distance coherence with "
            f"counter accuracy is {found['rho']:.2f} (p = {found['p_value']:.2g}). It is "
            "exploratory, and checkpoints of one training run are not independent."
        ]
    if len({planner["hash"] for planner in planners}) < len(planners):
        sentences.append("Planners that are identical count once.")
    if len({planner["rig"] for planner in planners}) > 1:
        sentences.append("Their cameras differ, so their coherences are not strictly comparable.")
    return sentences


def _percent(share: float) -> str:
    return f"{round(100 * share)}%"


def _votes(evidence: list[Json]) -> str:
    sides = []
    for side in (HEIGHT, DISTANCE):
        tests = [str(each["test"]) for each in evidence if each["points_to"] == side]
        names = [_SHORT_NAMES.get(test, test) for test in tests]
        sides.append(f"Tests that point to {side}: {', '.join(names) or 'none'}.")
    return " ".join(sides)


def _stop(stops: Json) -> str:
    return "its stop" if stops["reading"] == "plan" else "the stop that it rates best"


def _why_unresponsive(subject: Json) -> str:
    stops = subject["stops"]
    low, high = stops["swing_m"]["interval"]
    untrained = ", ".join(f"{swing_m:.1f}" for swing_m in subject["null_swings_m"])
    return (
        f"From the nearest vehicles to the farthest, {_stop(stops)} moves by "
        f"{stops['swing_m']['value']:.1f} m ({low:.1f} to {high:.1f}), and follows the distance "
        f"with a rank correlation of {stops['correlation']:.2f}. A verdict needs a plan that goes "
        f"forward, {response.LEAST_SWING_M:g} m and {response.LEAST_CORRELATION:g}"
        + (f", and more than untrained networks ({untrained} m)." if untrained else ".")
    )


def _of_stops(planner: Json) -> list[str]:
    if not planner.get("evidence"):
        return []
    stops = planner["stops"]
    nearest_m, farthest_m = stops["range_m"]
    moved = "; ".join(
        f"{UNITS[name]}, {cue['m_per_unit']['value']:+.2f} m" for name, cue in stops["cues"].items()
    )
    return [
        f"Behind a vehicle {nearest_m:.0f} to {farthest_m:.0f} m ahead, what moves {_stop(stops)}: "
        f"{moved}."
    ]


def _of_readouts(planner: Json) -> list[str]:
    if not planner.get("readouts"):
        return []
    best = best_readout(planner)
    if best is None:
        return ["Distance cannot be read linearly from any layer, even on level roads."]
    sentences = [
        f"Read from the layer {best['layer']}, distance is off by {best['level_error_m']:.1f} m on "
        f"level roads and by {best['slope_error_m']:.1f} m on slopes."
    ]
    for axis in (DISTANCE, HEIGHT):
        used = [each for each in planner["interventions"] if each["used"] and each["axis"] == axis]
        if most := max(used, key=lambda each: each["steered_m"]["value"], default=None):
            sentences.append(
                f"Steering the {axis} axis of {most['layer']} moves its stop by "
                f"{most['steered_m']['value']:.1f} m, and a random direction by "
                f"{most['steered_at_random_m']:.1f} m."
            )
        elif planner["interventions"]:
            sentences.append(f"No layer's {axis} axis steers it more than a random direction does.")
    return sentences


def _of_tunnel(planner: Json) -> list[str]:
    tunnel = planner["tunnel"]
    if tunnel is None:
        return []
    if tunnel["gap"] is None:
        return ["Its front camera is too coarse in height to give consistent and counter scenes."]
    singly = tunnel["single_images"]
    return [
        f"Between two lanes on slopes, it prefers that of the farther vehicle in "
        f"{singly['consistent']:.0%} of images where that one is higher, and in "
        f"{singly['counter']:.0%} where it is lower."
    ]


def _of_pairs(planner: Json) -> list[str]:
    layer = selected_figures(planner)
    if layer is None:
        return ["No layer responds coherently to any move."] if planner["layers"] else []
    everywhere = [each["vd_ei_paper"] for each in planner["layers"]]
    return [
        f"Its layers' VD-EI runs from {min(everywhere):.2f} to {max(everywhere):.2f}. At the layer "
        f"{layer['name']}, distance coherence is {layer['coherence']['distance']:.2f} along the "
        f"ground and {layer['equal_height']['coherence']['distance']:.2f} at equal image height."
    ]


def _of_audit(audit: Json) -> str:
    paired, shares = sum(audit["score"]["scenes"].values()), audit["shares"]
    if not paired:
        return f"In {audit['data']}, no scene that was scored has two road users to compare."
    return (
        f"In {audit['data']}, {paired:,} of {audit['scenes']:,} scenes have two road users to "
        f"compare: {shares['consistent']:.0%} consistent, {shares['counter']:.0%} counter and "
        f"{shares['ambiguous']:.0%} ambiguous."
    )
