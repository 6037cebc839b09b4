"""A scored run in the terms of `report.html`."""

import math
from dataclasses import replace
from pathlib import Path

from ipad_eval.report.content import Incident, Medium, Report, Row, share
from ipad_eval.report.scene_tables import initials, tables_of
from ipad_eval.report.terms import scene_synonyms, scene_terms
from ipad_eval.results.scene_causes import incidents_of, pictured, plain_cause
from ipad_eval.results.scenes import SCORE, SceneCause, SceneIncident, SceneResult
from ipad_eval.results.scores import Results
from ipad_eval.results.slices import Aspect, labels_of
from ipad_sim.replay.rules import EXTENDED_COMFORT


def describe(results: Results) -> Report:
    run, metric = results.run, results.rules.name.upper()
    means, expected, failed = results.table.means(), len(results.scenes), len(results.failed)
    passed = sum(scene.passed for scene in results.scenes)
    totals = {
        results.metric: f"{means[SCORE]:.4f}",
        "Scenes scored": f"{expected - failed:,} of {expected:,}",
        "Passed": share(passed, expected),
    }
    if best := results.best_of_n:
        title, value = f"Best of {best['n']}", f"{best['best']:.4f}"
        if EXTENDED_COMFORT in results.rules.sub_scores:
            title, value = (
                f"{title}, without extended comfort",
                f"{value} (chosen: {best['chosen']:.4f})",
            )
        totals[f"{title}, over all scenes" if results.totals else title] = value

    notices = results.warnings
    if failed:
        cost = "and their groups count" if results.totals else "and count"
        notices.insert(0, f"Incomplete: {failed:,} of {expected:,} scenes failed {cost} as 0.")
    libraries = run.details["libraries"].items()
    return Report(
        title=f"{run.details['label']} on {Path(run.details['split']).name}",
        metric=results.rules.prepared_as.upper(),
        full_score=1,
        totals=totals,
        facts={
            "Metric": f"{metric}, {results.rules.version}",
            "Scenes from": run.identity["scenes"],
            "Images": results.images.value if results.images else "none",
            "Seed": str(run.identity["seed"]),
            "ipad-drive": run.identity["version of ipad-drive"],
            "Libraries": ", ".join(f"{name} {version}" for name, version in libraries),
        },
        rows=[_row(scene, run.details["options"]) for scene in results.scenes],
        notices=notices,
        tables=tables_of(results),
        glossary=scene_terms(results),
        synonyms=scene_synonyms(results.rules.sub_scores),
    )


def better_proposal(scene: SceneResult) -> list[str]:
    """A sentence on whether a better proposal was on offer, if the planner gave any."""
    if (offer := scene.proposals) is None:
        return []
    if offer.better is None:
        return [f"None of the {offer.offered} proposals scores higher than the chosen plan."]
    rank = f" The planner ranked it number {offer.better_rank}." if offer.better_rank else ""
    return [
        f"The best of the {offer.offered} proposals, at index {offer.better}, scores "
        f"{offer.best_score:.4f}, and the chosen plan {offer.chosen_score:.4f}.{rank}"
    ]


def _row(scene: SceneResult, options: list[str]) -> Row:
    command = ["ipad", "score", *options, "--token", scene.token]
    row = Row(
        id=scene.token,
        score=None,
        success=scene.passed,
        command=command,
        attempts=scene.attempts,
        summary=plain_cause(scene),
    )
    if not scene.valid:
        return replace(row, incidents=[Incident("no result", scene.problem)])
    values: dict[str, str | float | None] = {}
    if scene.stage:
        values |= {"Stage": scene.stage, "Weight": scene.weight, "Combined": scene.combined}
    if scene.proposals:
        values["Best"] = scene.proposals.best_score
    for name, value in scene.sub_scores.items():
        values[initials(name)] = None if math.isnan(value) else value
    incidents = incidents_of(scene)
    return replace(
        row,
        score=scene.score,
        values=values,
        incidents=[_incident(each) for each in incidents if each.cause in scene.faults],
        lapses=[_incident(each) for each in incidents if each.cause not in scene.faults],
        media=[Medium(path, _caption(scene, path)) for path in scene.pictures],
        notes=better_proposal(scene),
        tags=[
            f"{aspect.value}: {label}"
            for aspect, label in labels_of(scene).items()
            if aspect is not Aspect.STAGE
        ],
    )


def _incident(incident: SceneIncident) -> Incident:
    return Incident(incident.cause.words, incident.message, incident.time_s, incident.actor)


def _caption(scene: SceneResult, path: str) -> str:
    if not path.endswith(".png"):
        return "The same paths in a camera's image from when the plan was made."
    # Extended comfort is found after the picture is drawn.
    shown = pictured([i for i in scene.incidents if i.cause is not SceneCause.EXTENDED_COMFORT])
    return f"From above. {shown.message if shown else 'The plan breaks no rule by itself.'}"
