"""One verdict from all the tests, each weighed against untrained networks.

Every test has a figure that is 0 for a planner that reads true distance, and 1 for one that reads
only height in the image.
"""

from collections.abc import Iterator, Sequence
from enum import Enum
from typing import NamedTuple

from ipad_eval.jobs.probe.stops import HEIGHT_CUES
from ipad_eval.jobs.probe.summary import ABOVE_CHANCE, Json

LEANING = 0.3
"""A figure points to height if its whole interval is above this, and to distance if within it."""
UNSTEADY = 0.6
"""Slopes that shift the stop this share of a real move, in any direction, bar a clean bill."""
MOSTLY = 0.75
HEIGHT, DISTANCE = "height", "distance"
INNER_TESTS = ("vd_ei", "readout")
"""These look at the layers. The others look at what the planner does."""


class Verdict(str, Enum):
    READS_DISTANCE = "reads_distance"
    LEANS_ON_HEIGHT = "leans_on_height"
    MIXED = "mixed"
    NOT_RESPONSIVE = "not_responsive"


class Fault(str, Enum):
    """Where distance is lost on its way to the plan."""

    NOT_SEEN = "not_seen"
    SEEN_BUT_UNUSED = "seen_but_unused"
    PROPOSED_NOT_CHOSEN = "proposed_not_chosen"


class _Test(NamedTuple):
    """`sound` is whether the subject does the test's task at all. If not, it says nothing."""

    name: str
    value: float | None
    interval: Sequence[float] | None
    sound: bool


def judge(subject: Json, untrained: Sequence[Json]) -> Json:
    """The `verdict`, its `evidence` and the `fault`, from the figures of `summary.describe`."""
    # One that stops for vehicles with its weights drawn afresh does so by rule, and is no null.
    nulls = [each for each in untrained if not each["stops"]["responds"]]
    stops = subject["stops"]
    null_swing_m = max((each["stops"]["swing_m"]["interval"][0] for each in nulls), default=0.0)
    if stops["responds"] and stops["swing_m"]["interval"][0] > null_swing_m:
        evidence = _evidence(subject, nulls)
        verdict = _weigh(stops, evidence)
    else:
        evidence, verdict = [], Verdict.NOT_RESPONSIVE
    fault = _fault(subject, verdict)
    return {
        "verdict": verdict.value,
        "evidence": evidence,
        "fault": fault and fault.value,
        "null_swings_m": [each["stops"]["swing_m"]["value"] for each in nulls],
    }


def best_readout(subject: Json) -> Json | None:
    """Of those that work on the level, the one that is least wrong on slopes."""
    working = [each for each in subject["readouts"] if each["works"]]
    return min(working, key=lambda each: each["slope_error_m"], default=None)


def _weigh(stops: Json, evidence: Sequence[Json]) -> Verdict:
    """The stops propose a verdict, and the other tests can leave it in doubt."""
    share = stops["height_share"]["interval"]
    for_height, for_distance = (
        [test["test"] for test in evidence if test["points_to"] == side]
        for side in (HEIGHT, DISTANCE)
    )
    if share[0] > LEANING and len(for_height) > len(for_distance):
        return Verdict.LEANS_ON_HEIGHT
    # A clean bill is the costly mistake, so no test of behaviour may be clearly off either way.
    misled = stops["unsteadiness"]["interval"][0] > UNSTEADY or any(
        _clearly_off(test["interval"]) and test["sound"] and test["test"] not in INNER_TESTS
        for test in evidence
    )
    if _is_small(share) and not misled and len(for_distance) > len(for_height):
        return Verdict.READS_DISTANCE
    return Verdict.MIXED


def _evidence(subject: Json, nulls: Sequence[Json]) -> list[Json]:
    real_m = subject["stops"]["cues"]["distance"]["mean_m"]
    of_nulls = [test for null in nulls for test in _tests(null, real_m)]
    evidence = []
    for test in _tests(subject, real_m):
        untrained = [n.value for n in of_nulls if n.name == test.name and n.value is not None]
        points_to = None
        if test.sound and test.interval:
            if test.interval[0] > max([LEANING, *untrained]):
                points_to = HEIGHT
            elif _is_small(test.interval):
                points_to = DISTANCE
        evidence.append(
            {
                "test": test.name,
                "value": test.value,
                "interval": test.interval,
                "sound": test.sound,
                "untrained": untrained,
                "points_to": points_to,
            }
        )
    return evidence


def _tests(subject: Json, real_m: float) -> Iterator[_Test]:
    """`real_m` is how far a real move shifts the stop of the planner that is being judged."""
    for cue in HEIGHT_CUES:
        figures = subject["stops"]["cues"][cue.name.lower()]
        interval = figures["share"] and figures["share"]["interval"]
        yield _Test(cue.name.lower(), figures["mean_m"] / real_m, interval, bool(interval))
    if tunnel := subject["tunnel"]:
        for name, result in (
            ("slopes", tunnel["single_images"]),
            ("floating", tunnel["position_sweep"]),
        ):
            interval = result["intervals"]["gap"]
            easy = result["intervals"]["consistent"]
            yield _Test(name, result["gap"], interval, bool(easy and easy[0] > ABOVE_CHANCE))
    if subject["layers"]:
        moved = [each for each in subject["layers"] if each["delta_norms"]["distance"]]
        ranked = sorted(moved or subject["layers"], key=lambda each: each["vd_ei_paper"])
        layer = ranked[len(ranked) // 2]
        coherent = layer["intervals"]["distance"][0] > layer["shuffled"]["distance"]["interval"][1]
        yield _Test("vd_ei", layer["vd_ei_paper"], layer["intervals"]["vd_ei_paper"], coherent)
    if subject["readouts"]:
        best = best_readout(subject)
        share = best["height_share"] if best else {"value": None, "interval": None}
        yield _Test("readout", share["value"], share["interval"], best is not None)


def _fault(subject: Json, verdict: Verdict) -> Fault | None:
    if verdict is Verdict.READS_DISTANCE or not subject["readouts"]:
        return None
    seen = [
        each
        for each in subject["readouts"]
        if each["works"] and _is_small(each["height_share"]["interval"])
    ]
    if not seen:
        return Fault.NOT_SEEN
    plans = subject["stops"]["wrong_plans"]
    steers = any(each["used"] and each["axis"] == DISTANCE for each in subject["interventions"])
    on_offer = plans["right_one_proposed"] >= MOSTLY * plans["wrong"] > 0
    return Fault.PROPOSED_NOT_CHOSEN if steers and on_offer else Fault.SEEN_BUT_UNUSED


def _is_small(interval: Sequence[float]) -> bool:
    return interval[0] > -LEANING and interval[1] < LEANING


def _clearly_off(interval: Sequence[float] | None) -> bool:
    return interval is not None and (interval[0] > LEANING or interval[1] < -LEANING)
