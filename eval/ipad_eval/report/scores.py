"""A scored run in the terms of `report.html`."""

import math

from ipad_eval.report.content import Incident, Medium, Report, Row
from ipad_eval.results.navsim_csv import SCORE
from ipad_eval.results.scores import Results, SceneResult, is_clean
from ipad_sim.replay import rules

_SHORT_NAMES = {
    rules.NO_COLLISIONS: "NC",
    rules.DRIVABLE_AREA: "DAC",
    rules.DRIVING_DIRECTION: "DDC",
    rules.TRAFFIC_LIGHTS: "TLC",
    rules.PROGRESS: "EP",
    rules.TIME_TO_COLLISION: "TTC",
    rules.COMFORT: "Comfort",
    rules.LANE_KEEPING: "LK",
    rules.HISTORY_COMFORT: "HC",
    rules.EXTENDED_COMFORT: "EC",
}
_CAPTION = "The simulated footprint from above, with the objects at the time of the first failure."


def describe(results: Results) -> Report:
    run, metric = results.run, results.rules.name.upper()
    means, expected, failed = results.table.means(), len(results.scenes), len(results.failed)
    totals = {
        f"{metric} ({results.rules.version})": f"{means[SCORE]:.4f}",
        "Scenes scored": f"{expected - failed:,} of {expected:,}",
    }
    if best := results.best_of_n:
        title, value = f"Best of {best['n']}", f"{best['best']:.4f}"
        if rules.EXTENDED_COMFORT in means:
            title, value = f"{title}, without EC", f"{value} (chosen: {best['chosen']:.4f})"
        totals[title] = value
    totals |= {_SHORT_NAMES[name]: f"{mean:.4f}" for name, mean in means.items() if name != SCORE}

    notices = sorted({scene.warning for scene in results.scenes} - {""})
    if failed:
        notices.insert(0, f"Incomplete: {failed:,} of {expected:,} scenes failed and count as 0.")
    if run.identity["images"] == "rendered":
        notices.append("Cameras were rendered from boxes and the map. This is no benchmark score.")
    if run.identity["plans extended"]:
        notices.append("Plans that end before 4 s were continued at their last velocity.")
    libraries = run.details["libraries"].items()
    return Report(
        title=f"{run.details['label']} on {run.details['split']}",
        metric=metric,
        full_score=1,
        totals=totals,
        facts={
            "Planner": run.details["label"],
            "Metric": f"{metric}, {results.rules.version}",
            "Scenes from": run.identity["scenes"],
            "Images": run.identity["images"],
            "Seed": str(run.identity["seed"]),
            "ipad-drive": run.identity["version of ipad-drive"],
            "Libraries": ", ".join(f"{name} {version}" for name, version in libraries),
        },
        rows=[_row(scene, run.details["options"]) for scene in results.scenes],
        notices=notices,
    )


def better_proposal(scene: SceneResult) -> list[str]:
    """A sentence on whether a better proposal was on offer, if the planner gave any."""
    if (offer := scene.proposals) is None:
        return []
    if offer.better is None:
        return [f"None of the {offer.offered} proposals scores higher than the chosen plan."]
    return [
        f"Proposal {offer.better} of {offer.offered} was better: it scores "
        f"{offer.best_score:.4f}, and the chosen plan {offer.chosen_score:.4f}."
    ]


def _row(scene: SceneResult, options: list[str]) -> Row:
    command = ["ipad", "score", *options, "--token", scene.token]
    if scene.values is None:
        incidents = [Incident("No result", scene.problem)]
        return Row(scene.token, None, False, {}, incidents, (), command, scene.attempts)
    values = {
        _SHORT_NAMES[name]: None if math.isnan(value) else value
        for name, value in scene.values.items()
        if name != SCORE
    }
    if scene.proposals:
        values["Best"] = scene.proposals.best_score
    clean = is_clean(scene.values)
    return Row(
        id=scene.token,
        score=scene.values[SCORE],
        success=clean,
        values=values,
        incidents=() if clean else scene.incidents,
        media=[Medium(path, _CAPTION) for path in scene.pictures],
        command=command,
        attempts=scene.attempts,
        notes=[incident.message for incident in scene.incidents if clean] + better_proposal(scene),
    )
