"""Collisions in reactive traffic, where each ego has a world of its own."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ipad_sim.core.arrays import Floats
from ipad_sim.core.scene import Scene
from ipad_sim.replay.areas import Footprints
from ipad_sim.replay.collisions import Collisions, collide
from ipad_sim.replay.labels import KeyAgents
from ipad_sim.replay.reactive.driving import ReactiveTraffic
from ipad_sim.replay.rules import Rules

_POSES_AT_ONCE = 50_000
"""The worlds of several egos are made together while they stay within the CPU's cache."""
_EGOS, _REFERENCES = slice(0, None, 2), slice(1, None, 2)


class Encounters(NamedTuple):
    """What N egos meet, and what the reference meets in the traffic that reacted to each."""

    collisions: Collisions
    key_agents: KeyAgents
    reference: Collisions


def meet_traffic(
    scene: Scene,
    states: Floats,
    footprints: Footprints,
    reference_states: Floats,
    reference_footprints: Footprints,
    rules: Rules,
) -> Encounters:
    """For N simulated egos (N, S + 1, 11) and the one reference (1, S + 1, 11)."""
    traffic = ReactiveTraffic(scene, rules.steps)
    count, tracks = len(states), scene.tracks
    all_states = np.concatenate([states, reference_states])
    all_footprints = Footprints._make(map(np.concatenate, zip(footprints, reference_footprints)))
    pairs = np.column_stack([np.arange(count), np.full(count, count)])
    found, key_poses = Collisions.empty(2 * count), []
    at_once = 1 + _POSES_AT_ONCE // (1 + len(tracks.poses) * states.shape[1])
    for start in range(0, count, at_once):
        block = slice(start, start + at_once)
        worlds, outputs = traffic.run(states[block]), found.rows(slice(2 * start, 2 * block.stop))
        collide(scene, worlds, pairs[block], all_states, all_footprints, rules, outputs)
        offenders = outputs.rows(_EGOS).key_agents(scene).rows
        key_poses.append(worlds[np.nonzero(offenders >= 0)[0], offenders[offenders >= 0]])

    logged = found.rows(_EGOS).key_agents(scene)
    met = logged.rows >= 0
    key_agents = logged._replace(
        poses=np.concatenate(key_poses),
        sizes_m=tracks.sizes_m[logged.rows[met]],
        rows=np.where(met, np.cumsum(met).reshape(met.shape) - 1, -1),
    )
    return Encounters(found.rows(_EGOS), key_agents, found.rows(_REFERENCES))
