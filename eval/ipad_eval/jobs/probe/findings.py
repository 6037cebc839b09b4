"""What the figures of `probe.json` mean, in sentences."""

from ipad_eval.jobs.probe.summary import Json, selected_figures

ENTANGLED = 0.3
"""A VD-EI that is put into words as a coupling. The study's models have 0.28 to 0.54."""
_PROBLEMS_SHOWN = 5


def findings(planner: Json) -> list[str]:
    return [*_of_tunnel(planner), *_of_pairs(planner), *map(_of_audit, planner["audits"])]


def warnings(planner: Json) -> list[str]:
    problems = planner["problems"][:_PROBLEMS_SHOWN]
    if problems:
        problems.insert(0, f"Incomplete: {len(planner['problems']):,} items have no result.")
    of_audits = [text for audit in planner["audits"] for text in audit["notices"]]
    return list(dict.fromkeys([*problems, *planner["notices"], *of_audits]))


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


def _of_tunnel(planner: Json) -> list[str]:
    tunnel = planner["tunnel"]
    if tunnel is None:
        return []
    if tunnel["gap"] is None:
        return ["Its front camera is too coarse in height to give consistent and counter scenes."]
    singly = tunnel["single_images"]
    low, high = singly["intervals"]["gap"]
    if singly["near_chance"]:
        meaning = "Neither is clearly above chance, so the gap says nothing about the shortcut."
    elif low > 0:
        meaning = "It does worse when height in the image misleads."
    else:
        meaning = "It does no worse when height in the image misleads."
    return [
        f"Between two lanes on slopes, it prefers that of the farther vehicle in "
        f"{singly['consistent']:.0%} of images where that one is higher, and in "
        f"{singly['counter']:.0%} where it is lower: a gap of {singly['gap']:.2f} ({low:.2f} to "
        f"{high:.2f}). {meaning}"
    ]


def _of_pairs(planner: Json) -> list[str]:
    layer = selected_figures(planner)
    if layer is None:
        return ["No layer responds coherently to any move."] if planner["layers"] else []
    low, high = layer["intervals"]["vd_ei_paper"]
    if low > ENTANGLED:
        coupling = "moving a target up and moving it away change the features alike"
    elif high < -ENTANGLED:
        coupling = "moving a target up and moving it closer change the features alike"
    else:
        coupling = "moving a target up and moving it away are not clearly coupled"
    level = layer["equal_height"]
    if level["intervals"]["distance"][0] > level["shuffled"]["distance"]["interval"][1]:
        signal = "above shuffled labels, so some cue other than height reaches this layer"
    else:
        signal = "no better than shuffled labels"
    everywhere = [each["vd_ei_paper"] for each in planner["layers"]]
    sentences = [
        f"At the layer {layer['name']}, {coupling}. Its VD-EI is {layer['vd_ei_paper']:.2f}, and "
        f"all the layers' run from {min(everywhere):.2f} to {max(everywhere):.2f}.",
        f"Distance coherence there is {layer['coherence']['distance']:.2f} along the ground. At "
        f"equal image height it is {level['coherence']['distance']:.2f}, which is {signal}.",
    ]
    for fresh in planner["untrained"]["layers"] if planner["untrained"] else ():
        if fresh["name"] == layer["name"]:
            sentences.append(
                f"Untrained, that layer has {fresh['coherence']['distance']:.2f} and "
                f"{fresh['equal_height']['coherence']['distance']:.2f}, and a VD-EI of "
                f"{fresh['vd_ei_paper']:.2f}: that much needs no learning."
            )
    return sentences


def _of_audit(audit: Json) -> str:
    paired, shares = sum(audit["score"]["scenes"].values()), audit["shares"]
    if not paired:
        return f"In {audit['data']}, no scene that was scored has two road users to compare."
    return (
        f"In {audit['data']}, {paired:,} of {audit['scenes']:,} scenes have two road users to "
        f"compare: {shares['consistent']:.0%} consistent, {shares['counter']:.0%} counter and "
        f"{shares['ambiguous']:.0%} ambiguous."
    )
