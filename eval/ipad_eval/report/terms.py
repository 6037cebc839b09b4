"""What the abbreviations and terms on a page mean."""

from collections.abc import Iterable

from ipad_eval.results.scenes import SceneCause, failing_causes
from ipad_eval.results.scores import Results

SCENE_METRICS = {
    "PDMS": "Predictive Driver Model Score: NAVSIM v1's score of a 4 s plan, from 0 to 1",
    "EPDMS": "Extended Predictive Driver Model Score: NAVSIM v2's score of a 4 s plan, from 0 to 1",
}

_TWO_STAGES = {
    "Stage": "1 for a logged scene, 2 for a synthetic scene that follows one",
    "Weight": "How much a second-stage scene counts, among those that follow the same plan",
    "Combined": "A first-stage scene's score, times the weighted score of those that follow it",
}


def scene_terms(results: Results) -> dict[str, str]:
    metric = results.rules.prepared_as.upper()
    failures = ", ".join(cause.initials for cause in failing_causes(results.rules))
    terms = {metric: SCENE_METRICS[metric], "passed": f"{failures} are all 1"}
    terms |= _TWO_STAGES if results.totals else {}
    if results.best_of_n:
        terms["Best"] = "The score that the planner's best proposal would have had"
    causes = map(SceneCause, results.rules.sub_scores)
    terms |= {each.initials: each.spelt_out for each in causes if each.initials != each.spelt_out}
    return terms | {"ego": "The car that the planner drives"}


def scene_synonyms(sub_scores: Iterable[str]) -> dict[str, str]:
    """A search for a sub-score's initials finds the scenes in which it fell."""
    return {cause.initials: cause.words for cause in map(SceneCause, sub_scores)}
