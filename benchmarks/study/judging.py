"""What a model is worth on slopes.

Each figure is a row (1 + R,): its value, and then its value in resamples of the test's scenes.
Every model gets the same resamples.
"""

import numpy as np
import torch

from benchmarks.short_drives import short_drives
from ipad_agent.model.config import TOTAL
from ipad_agent.planner import IpadPlanner
from ipad_agent.training.batches import Samples
from ipad_agent.training.labels import label
from ipad_agent.training.recipe import Augmentation
from ipad_eval.jobs.probe import metrics, response, summary, tunnel
from ipad_eval.jobs.probe.network import NetworkSubject
from ipad_eval.jobs.probe.staging import Studio
from ipad_eval.jobs.probe.stops import LEVEL
from ipad_eval.jobs.probe.trials import Design, Part, measure
from ipad_eval.results import statistics
from ipad_eval.results.causes import CAUSES, COLLISIONS
from ipad_sim.replay.rules import rules_named

_BATCH = 32


def _with_whole(counts):
    return np.vstack([np.ones(counts.shape[1]), counts])


def _mean(values, counts):
    weights = _with_whole(counts)
    return weights @ np.asarray(values, float) / weights.sum(axis=1)


@torch.inference_mode()
def open_loop(checkpoint, recipe, source):
    """The chosen proposal's score on every third sample of episodes, which are resampled whole."""
    network, samples = checkpoint.network().eval(), Samples([source], recipe)
    episodes = np.repeat(np.arange(len(source.episodes)), list(map(len, source.episodes)))
    keys = np.array([(0, index) for index in range(0, len(episodes), 3)])
    scores = []
    for first in range(0, len(keys), _BATCH):
        some = keys[first : first + _BATCH]
        batch = samples.batch(some, Augmentation(), [np.random.default_rng(0)] * len(some))
        outputs = network(batch.inputs)
        rules = rules_named(recipe.rules)
        targets = label(outputs.proposals, batch.scenes, rules, samples.preprocessor)
        scores += (
            targets.scores[TOTAL].gather(1, outputs.ratings.argmax(-1)[:, None])[:, 0].tolist()
        )
    return {"replay_score": _mean(scores, statistics.draw_clusters(episodes[keys[:, 1]]))}


def closed_loop(checkpoint, routes, towns, drive_s):
    records = short_drives(IpadPlanner(checkpoint), routes, towns, drive_s)
    counts = statistics.draw_within(np.zeros(len(records), int))
    collided = [any(CAUSES[event.kind] in COLLISIONS for event in each.events) for each in records]
    return {
        "collisions": 100 * _mean(collided, counts),
        "driving_score": _mean([record.scores.score_composed for record in records], counts),
    }


def probe(checkpoint, scenes):
    """The stops and the pairs of `ipad probe`. VD-EI is the median over the layers."""
    subject, design = NetworkSubject.of(checkpoint), Design(seed=0, repeats=1)
    studio = Studio(IpadPlanner(checkpoint), tunnel.speed_mps(subject.poses))
    stops, pairs = (
        measure(studio, {"it": subject}, design, part, range(scenes))["it"]
        for part in (Part.STOPS, Part.PAIRS)
    )
    weights, stops_m = response.resampled(stops["rung"]), stops["stops_m"]
    shifts_m = np.abs(stops_m[:, response.ON_SLOPES] - stops_m[:, [LEVEL]]).mean(axis=1)
    entanglements = []
    for layer in summary.layer_names(pairs):
        deltas, categories = summary.deltas_of(pairs, layer, summary.ON_GROUND)
        counts = _with_whole(statistics.draw_within(categories))
        entanglements.append(
            metrics.vd_ei_paper(metrics.category_means(deltas, categories, counts))
        )
    shares = response.height_share(weights, stops_m)
    return {
        "height_share": shares if response.describe_stops(stops)["responds"] else shares * np.nan,
        "slope_shift_m": weights @ shifts_m / len(shifts_m),
        "vd_ei": np.median(entanglements, axis=0),
    }
