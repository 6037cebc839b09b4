"""A scored run in the terms of `report.html`."""

import math

from ipad_eval.report.content import Incident, Medium, Report, Row
from ipad_eval.report.scene_tables import initials, tables_of
from ipad_eval.results.scenes import SCORE, SceneResult
from ipad_eval.results.scores import Results
from ipad_eval.results.slices import labels_of
from ipad_sim.replay.rules import EXTENDED_COMFORT

_CAPTION = "The simulated footprint from above, with the objects at the time of the first failure."


def describe(results: Results) -> Report:
    run, metric = results.run, results.rules.name.upper()
    means, expected, failed = results.table.means(), len(results.scenes), len(results.failed)
    passed = sum(scene.passed for scene in results.scenes)
    totals = {
        results.metric: f"{means[SCORE]:.4f}",
        "Scenes scored": f"{expected - failed:,} of {expected:,}",
        "Passed": f"{passed:,} ({passed / expected:.1%})",
    }
    if best := results.best_of_n:
        title, value = f"Best of {best['n']}", f"{best['best']:.4f}"
        if EXTENDED_COMFORT in results.rules.sub_scores:
            title, value = f"{title}, without EC", f"{value} (chosen: {best['chosen']:.4f})"
        totals[f"{title}, over all scenes" if results.totals else title] = value
    if results.totals is None:
        totals |= {initials(name): f"{mean:.4f}" for name, mean in means.items() if name != SCORE}

    notices = results.warnings
    if failed:
        cost = "and their groups count" if results.totals else "and count"
        notices.insert(0, f"Incomplete: {failed:,} of {expected:,} scenes failed {cost} as 0.")
    libraries = run.details["libraries"].items()
    return Report(
        title=f"{run.details['label']} on {run.details['split']}",
        metric=results.rules.prepared_as.upper(),
        full_score=1,
        totals=totals,
        facts={
            "Planner": run.details["label"],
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
    )


def better_proposal(scene: SceneResult) -> list[str]:
    """A sentence on whether a better proposal was on offer, if the planner gave any."""
    if (offer := scene.proposals) is None:
        return []
    if offer.better is None:
        return [f"None of the {offer.offered} proposals scores higher than the chosen plan."]
    rank = f" The planner ranked it number {offer.better_rank}." if offer.better_rank else ""
    return [
        f"Proposal {offer.better} of {offer.offered} was better: it scores "
        f"{offer.best_score:.4f}, and the chosen plan {offer.chosen_score:.4f}.{rank}"
    ]


def _row(scene: SceneResult, options: list[str]) -> Row:
    command = ["ipad", "score", *options, "--token", scene.token]
    if not scene.valid:
        incidents = [Incident("No result", scene.problem)]
        return Row(scene.token, None, False, {}, incidents, (), command, scene.attempts)
    values: dict[str, str | float | None] = {
        initials(name): None if math.isnan(value) else value
        for name, value in scene.sub_scores.items()
    }
    if scene.proposals:
        values["Best"] = scene.proposals.best_score
    if scene.stage:
        values |= {"Weight": scene.weight, "Combined": scene.combined}
    return Row(
        id=scene.token,
        score=scene.score,
        success=scene.passed,
        values=values,
        incidents=[
            Incident(each.cause.words, each.message, each.time_s, each.actor)
            for each in scene.incidents
            if each.cause in scene.faults
        ],
        media=[Medium(path, _CAPTION) for path in scene.pictures],
        command=command,
        attempts=scene.attempts,
        notes=better_proposal(scene)
        + [each.message for each in scene.incidents if each.cause not in scene.faults],
        tags=[f"{aspect.value}: {label}" for aspect, label in labels_of(scene).items()],
    )
