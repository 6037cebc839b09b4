"""What a trained model is worth.

Each figure is a row (1 + R,): its value, and then its value in resamples of the test's scenes.
Every model gets the same resamples.
"""

import numpy as np
import torch
from torch.nn import functional

from ipad_agent.model.config import TOTAL
from ipad_agent.model.network import Inputs
from ipad_agent.planner import IpadPlanner
from ipad_agent.preprocessing import Preprocessor, stack
from ipad_agent.training.batches import Samples
from ipad_agent.training.labels import label
from ipad_agent.training.recipe import Augmentation
from ipad_eval.jobs.probe import metrics, summary, tunnel
from ipad_eval.jobs.probe.coherence import resampled_coherence
from ipad_eval.jobs.probe.metrics import Axis
from ipad_eval.jobs.probe.network import NetworkSubject
from ipad_eval.jobs.probe.projection import Case
from ipad_eval.jobs.probe.staging import Studio
from ipad_eval.jobs.probe.subjects import RATED
from ipad_eval.jobs.probe.trials import Design, Part, measure
from ipad_eval.results import statistics
from ipad_sim import Plan, Planner
from ipad_sim.control.pilot import Pilot
from ipad_sim.datasets.samples import POSE_PERIOD_S
from ipad_sim.drivers.loop import Observer
from ipad_sim.replay.rules import EMBEDDED

_BATCH = 32
MAX_DRIVE_S = 40
"""A route that is not over by then is scored as it stands."""


def episode_numbers(source):
    """(samples,), the episode that each sample of a source is from."""
    return np.repeat(np.arange(len(source.episodes)), list(map(len, source.episodes)))


def _with_whole(counts):
    return np.vstack([np.ones(counts.shape[1]), counts])


def _mean(values, counts):
    weights = _with_whole(counts)
    return weights @ np.asarray(values, float) / weights.sum(axis=1)


@torch.inference_mode()
def open_loop(network, recipe, source, device):
    """Log-replay scores on every third sample of some episodes, which are resampled whole."""
    samples = Samples([source], recipe)
    episodes = episode_numbers(source)
    keys = np.array([(0, index) for index in range(0, len(episodes), 3)])
    rows = []
    for first in range(0, len(keys), _BATCH):
        some = keys[first : first + _BATCH]
        batch = samples.batch(some, Augmentation(), [np.random.default_rng(0)] * len(some))
        batch = batch.to(device)
        outputs = network(batch.inputs)
        targets = label(outputs.proposals, batch.scenes, EMBEDDED, samples.preprocessor)
        scores, each = targets.scores[TOTAL], torch.arange(len(some))
        chosen = outputs.ratings.argmax(-1)
        learned = (functional.logsigmoid(outputs.score_logits) @ network.choice_weights).argmax(-1)
        errors_m = (outputs.proposals[each, chosen] - batch.expert)[..., :2].norm(dim=-1).mean(-1)
        columns = scores[each, chosen], scores[each, learned], scores.mean(-1), scores.amax(-1)
        rows.append(torch.stack([*columns, errors_m]).cpu().numpy())
    counts = statistics.draw_clusters(episodes[keys[:, 1]])
    names = "chosen", "scorer_alone", "random", "oracle", "error_m"
    return {name: _mean(row, counts) for name, row in zip(names, np.hstack(rows), strict=True)}


class _Seat(Planner):
    """One world's place in a batch. It is handed its observation and its plan."""

    def __init__(self, world, planner):
        self.replan_period_s = planner.replan_period_s
        self.world, self.observer = world, Observer(world, planner.cameras)
        self.pilot = Pilot(self, seed=world.seed)
        self.seen = self.planned = None

    @property
    def over(self):
        return self.world.done or self.world.time_s >= MAX_DRIVE_S

    def plan(self, observation):
        return self.planned

    def drive_until_next_plan(self):
        while not self.over:
            ego = self.world.state.ego
            self.world.step(self.pilot.step(ego.speed_mps, ego.yaw_rate_radps, lambda: self.seen))
            if self.pilot.wants_observation:
                return


@torch.inference_mode()
def closed_loop(network, checkpoint, worlds, device):
    """Drive as `ipad drive` does, but all worlds abreast, so that their plans make one batch."""
    planner, frames = IpadPlanner(checkpoint), Preprocessor(network.config)
    seats, quality = [_Seat(world, planner) for world in worlds], planner.description.jpeg_quality
    while seats := [seat for seat in seats if not seat.over]:
        for seat in seats:
            seat.seen = seat.observer.observe()
        inputs = stack([frames.prepare(seat.seen, jpeg_quality=quality) for seat in seats])
        outputs = network(Inputs(*(tensor.to(device) for tensor in inputs)))
        chosen = outputs.proposals[torch.arange(len(seats)), outputs.ratings.argmax(-1)]
        for seat, poses in zip(seats, chosen.cpu().double().numpy(), strict=True):
            seat.planned = Plan(frames.poses_to_ego(poses), POSE_PERIOD_S)
            seat.drive_until_next_plan()
    records = [world.record() for world in worlds]
    assert all(record.valid for record in records), [each.invalid_reason for each in records]
    counts = statistics.draw_within(np.zeros(len(records), int))
    return {
        "driving_score": _mean([record.scores.score_composed for record in records], counts),
        "success": _mean([100 * record.success for record in records], counts),
    }


def probe(checkpoint, repeats, device, untrained_seed=None):
    """The pairs and slopes of `ipad probe`. With a seed, also for the same network untrained."""
    subjects = {"trained": NetworkSubject.of(checkpoint, device)}
    if untrained_seed is not None:
        description = checkpoint.description
        subjects["untrained"] = NetworkSubject.untrained(description, untrained_seed, device)
    studio = Studio(IpadPlanner(checkpoint), tunnel.speed_mps(subjects["trained"].poses))
    design = Design(0, repeats)
    found = [
        measure(studio, subjects, design, part, design.numbers(part))
        for part in (Part.CHOICE, Part.PAIRS, Part.SLOPES)
    ]
    return {
        f"{subject}/{name}": row
        for subject in subjects
        for name, row in _probe_figures(*(part[subject] for part in found)).items()
    }


def _probe_figures(choice, pairs, slopes):
    figures = {}
    layer = summary.describe_pairs(pairs, choice)["selected_layer"]
    for name, moves in (("ground", summary.ON_GROUND), ("equal_height", summary.AT_EQUAL_HEIGHT)):
        deltas, categories = summary.deltas_of(pairs, layer, moves)
        counts = _with_whole(statistics.draw_within(categories))
        figures[f"{name}_coherence"] = resampled_coherence(
            deltas, categories, Axis.DISTANCE, counts
        )
        means = metrics.category_means(deltas, categories, counts)
        figures[f"{name}_vd_ei"] = metrics.vd_ei_paper(means)
    right = summary.corrected(slopes["preferences"][..., RATED])
    counts = statistics.draw_within(slopes["case"])
    for case in Case:
        members = slopes["case"] == case
        figures[case.name.lower()] = _mean(right[members], counts[:, members])
    return figures | {"gap": figures["consistent"] - figures["counter"]}
