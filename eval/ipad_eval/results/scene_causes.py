"""Why a scored scene lost score, in plain words."""

from collections.abc import Sequence

from ipad_eval.results.scenes import SceneCause, SceneIncident, SceneResult

_WITHOUT_DETAILS = {
    SceneCause.COLLISION: "Collided, and was at fault.",
    SceneCause.OFF_ROAD: "Left the road.",
    SceneCause.WRONG_DIRECTION: "Drove outside the route's lanes.",
    SceneCause.RED_LIGHT: "Ran a red light.",
    SceneCause.NEAR_COLLISION: "Nearly collided.",
}


def plain_cause(scene: SceneResult) -> str:
    """Why a scene failed, or why it has no result. Empty if it passed.

    For example "Left the road at 1.2 s, front-left corner first. Hit a barrier at 2.9 s."
    """
    if not scene.valid:
        return scene.problem or "It is not scored."
    faults = [incident for incident in incidents_of(scene) if incident.cause in scene.faults]
    if SceneCause.COLLISION in scene.faults:  # Nearly every crash is a near collision first.
        faults = [each for each in faults if each.cause is not SceneCause.NEAR_COLLISION]
    return " ".join(each.message for each in faults)


def incidents_of(scene: SceneResult) -> list[SceneIncident]:
    """Its incidents. For a row of someone else's result file, what the sub-scores tell."""
    told = {incident.cause for incident in scene.incidents}
    untold = [cause for cause in scene.faults if cause not in told]
    return [
        *scene.incidents,
        *(SceneIncident(cause=cause, message=_WITHOUT_DETAILS[cause]) for cause in untold),
    ]


def pictured(incidents: Sequence[SceneIncident]) -> SceneIncident | None:
    """The incident that a scene's picture shows: the first in the list that has a moment."""
    timed = [incident for incident in incidents if incident.time_s is not None]
    return next(iter(timed or incidents), None)
