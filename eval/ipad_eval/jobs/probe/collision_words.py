"""What was found of a run's collisions, in sentences."""

from collections import Counter

from ipad_eval.jobs.probe.collisions import MATTERS_M, Finding, Json

_SHOWN = 5
_WORDS = {
    Finding.OUT_OF_VIEW: "no camera showed what it hit",
    Finding.SAFE_UNTIL_LATE: "its plans were safe until the last moment",
    Finding.IGNORED: "what it hit was in view and hardly changed its plan",
    Finding.PROPOSED_NOT_CHOSEN: "it passed over a safe proposal",
    Finding.NO_SAFE_PROPOSAL: "it proposed nothing safe",
    Finding.TOO_EARLY: "it was hit as the drive began",
}


def of_run(planner: Json) -> list[str]:
    run = planner.get("run")
    if not run:
        return []
    if not run["total"]:
        return [f"There are no collisions in {run['folder']}."]
    hits = run["collisions"]
    counts = Counter(Finding(hit["finding"]) for hit in hits).most_common()
    kinds = "; ".join(f"in {count}, {_WORDS[finding]}" for finding, count in counts)
    missed = sum(hit["safe_proposal_missed"] for hit in hits)
    return [
        f"Of the collisions in {run['folder']}, {len(hits)} of {run['total']} were looked into: "
        f"{kinds or 'none'}. A safe proposal lost to an unsafe one in {missed}."
    ]


def run_warnings(planner: Json) -> list[str]:
    run = planner.get("run")
    if not run:
        return []
    moments = [moment for hit in run["collisions"] for moment in hit["moments"]]
    astray = sum(moment["replanned_within_m"] > MATTERS_M for moment in moments)
    text = (
        f"At {astray} of {len(moments)} moments before collisions, it plans otherwise than in the "
        "run. It may keep a state, or have been near a tie. The driven plans may have depended on "
        "other things."
    )
    return [*run["notices"], *[text] * bool(astray)]


def first_few(planner: Json) -> list[str]:
    hits = planner["run"]["collisions"] if planner.get("run") else []
    lines = [f"{hit['route']}: {hit['words']}. {sentence(hit)}" for hit in hits[:_SHOWN]]
    return lines + [f"The page has {len(hits) - _SHOWN} more."] * (len(hits) > _SHOWN)


def sentence(hit: Json) -> str:
    finding = Finding(hit["finding"])
    also = hit["safe_proposal_missed"] and finding is not Finding.PROPOSED_NOT_CHOSEN
    text = _WORDS[finding].capitalize() + (", though it had a safe proposal." if also else ".")
    removed = [each for moment in hit["moments"] for each in moment["without"]]
    most = max(removed, key=lambda each: each["change_m"], default=None)
    if most and most["change_m"] >= MATTERS_M:
        text += f" Its plan depended most on {most['what']}."
    return text


def of_hit(moment: Json) -> str:
    for each in moment["without"]:
        if each["hit"]:
            return f"{each['change_m']:.1f} m" if each["pixels"] else "out of view"
    return "not there"


def depended_on(moment: Json) -> str:
    mattered = [each for each in moment["without"] if each["change_m"] >= MATTERS_M]
    listed = "; ".join(f"{each['what']} ({each['change_m']:.1f} m)" for each in mattered)
    return listed or "no one actor or camera"
