"""Recorded episodes as training samples."""

from __future__ import annotations

import math
import zlib
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ipad_sim.core.arrays import Floats
from ipad_sim.core.cameras import ImageSource
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import HEADING, X, Y, to_local
from ipad_sim.core.planning import Command, Observation, SparseRoute
from ipad_sim.core.scene import STATE_SIZE, VX, Polygons, RoadMap, Scene, StopAreas, Tracks
from ipad_sim.core.vehicle import LINCOLN_MKZ
from ipad_sim.datasets.caches import content_digest, key_of
from ipad_sim.datasets.episodes import FRAME_S, FUTURE_FRAMES, SUFFIX, RecordedEpisode, Recording
from ipad_sim.datasets.samples import Boxes, Sample, SampleSource, frames_ago
from ipad_sim.replay.rules import EMBEDDED
from ipad_sim.world.state import ActorKind

FOLDER = "episodes"
VALIDATION_ONE_IN = 40
"""Routes are held out by their id, so that a route stays held out in every collection."""

_REACH_M = 90.0
_LONG_WAIT_FRAMES = 5
_LONG_WAIT_WEIGHT, _WAIT_IN_TRAFFIC_WEIGHT = 0.25, 0.6
_TRAFFIC_MPS, _TRAFFIC_M = 3.0, 40.0


def is_episode_folder(root: Path) -> bool:
    """Whether `ipad collect` wrote this folder."""
    return (root / FOLDER).is_dir()


class EpisodeSource(SampleSource):
    """Every episode that `ipad collect` wrote into a folder."""

    image_source = ImageSource.RENDERED
    weights: Floats
    _back: Sequence[int] = ()

    def __init__(self, root: Path) -> None:
        self.episodes = [
            RecordedEpisode(path) for path in sorted((root / FOLDER).glob(f"*{SUFFIX}"))
        ]
        if not self.episodes:
            raise InputError(f"{root / FOLDER}: holds no episodes. Record some with ipad collect.")
        first = self.episodes[0]
        self.cameras, self.jpeg_quality = first.cameras, first.jpeg_quality
        for episode in self.episodes:
            if [c.to_json() for c in episode.cameras] != [c.to_json() for c in self.cameras]:
                raise InputError(f"{episode.path}: has other cameras than {first.path}.")
        self._scene_builders = [_SceneBuilder(episode) for episode in self.episodes]

        self._starts = np.cumsum([0, *map(len, self.episodes)])
        self.routes = [str(episode.about["route"]) for episode in self.episodes]
        self.hold_out({r for r in self.routes if zlib.crc32(r.encode()) % VALIDATION_ONE_IN == 0})

    def hold_out(self, routes: Collection[str]) -> None:
        """Validate on these routes' episodes, and train on the others."""
        held_out = np.repeat([route in routes for route in self.routes], np.diff(self._starts))
        self.training, self.validation = np.flatnonzero(~held_out), np.flatnonzero(held_out)
        weights = np.concatenate([_weights(episode.recording) for episode in self.episodes])
        self.weights = weights[self.training] / weights.mean()

    def use_history(self, history_s: Sequence[float]) -> None:
        self._back = frames_ago(history_s, FRAME_S, "recorded episodes")
        for episode in self.episodes if history_s else ():
            if np.any(np.diff(episode.recording.frames) != 1):
                raise InputError(
                    f"{episode.path}: leaves out frames while the car waits, so it cannot give a "
                    "model history. Record the routes again with ipad collect."
                )

    def digest(self, cameras: Sequence[str]) -> str:
        return key_of(*(content_digest(episode.path) for episode in self.episodes))

    def sample(self, index: int, cameras: Sequence[str]) -> Sample:
        number = int(np.searchsorted(self._starts, index, side="right")) - 1
        episode, row = self.episodes[number], index - int(self._starts[number])
        recording, hints = episode.recording, episode.hints
        present = recording.ego_poses[row]

        def observe(at: int) -> Observation:
            return Observation(
                velocity_mps=np.array([recording.speeds_mps[at], 0.0]),
                acceleration_mps2=recording.accelerations_mps2[at],
                command=Command(recording.commands[at]),
                target_point_m=recording.target_points_m[at],
                images=episode.images(at, cameras),
                cameras={camera.name: camera for camera in self.cameras if camera.name in cameras},
                time_s=FRAME_S * int(recording.frames[at]),
                pose=to_local(recording.ego_poses[at], present),
            )

        # As in closed loop, the first observation stands in for those before it.
        history = tuple(observe(max(row - back, 0)) for back in self._back)
        name = f"{episode.path}, sample {row}"
        scene = self._scene_builders[number].scene(row, name)
        route = None
        if hints:
            commands = tuple(map(Command, hints.route_commands[row]))
            route = SparseRoute(hints.route_points_m[row], commands)
        return Sample(
            name,
            replace(observe(row), history=history, sparse_route=route),
            recording.expert_poses[row],
            scene,
            expert_path=hints.expert_paths[row] if hints else None,
            boxes=_boxes(episode, row),
            sights=episode.sights(row),
        )


def _boxes(episode: RecordedEpisode, row: int) -> Boxes:
    recording = episode.recording
    now = int(recording.frames[row])
    here = np.flatnonzero(np.isfinite(recording.actor_poses[:, now, X]))
    poses = to_local(recording.actor_poses[here, now], recording.ego_poses[row])
    pitch_rad = recording.ego_pitches_rad[row] + math.radians(episode.about.get("tilt_deg", 0.0))
    above_m = recording.actor_elevations_m[here, now] - recording.ego_elevations_m[row]
    return Boxes(
        poses,
        above_m - poses[:, X] * math.tan(pitch_rad),
        recording.actor_sizes_m[here],
        recording.actor_speeds_mps[here, now],
        recording.actor_kinds[here],
    )


class _SceneBuilder:
    """What the scenes of one episode share."""

    def __init__(self, episode: RecordedEpisode) -> None:
        self._recording = recording = episode.recording
        self._hints = episode.hints
        starts = recording.road_starts
        try:
            lanes = Polygons(recording.road_vertices, starts, np.arange(starts.size))
            self._road_map = RoadMap(lanes, recording.road_areas)
            self._light_lines = Polygons.from_outlines(list(recording.light_lines))
            self._sign_lines = Polygons.from_outlines(list(recording.sign_lines))
        except InputError as error:
            raise InputError(f"{episode.path}: is damaged. {error}") from None

    def scene(self, row: int, name: str) -> Scene:
        recording = self._recording
        now = int(recording.frames[row])
        future = slice(now, now + FUTURE_FRAMES + 1)
        ego_state = np.zeros(STATE_SIZE)
        ego_state[:VX], ego_state[VX] = recording.ego_poses[row], recording.speeds_mps[row]
        offsets_m = recording.actor_poses[:, now, :HEADING] - ego_state[:HEADING]
        near = np.flatnonzero(np.hypot(*offsets_m.T) < _REACH_M)
        tracks = Tracks(
            recording.actor_poses[near, future],
            recording.actor_sizes_m[near, :2],
            recording.actor_kinds[near] <= ActorKind.WALKER,
            recording.actor_speeds_mps[near, now],
            brakes=self._hints.actor_brakes[near, now] if self._hints else None,
        )
        # A sign is honoured by the plan that stops for it, not by a later stop in the log.
        pending = recording.signs_pending[:, now, None].repeat(FUTURE_FRAMES + 1, axis=1)
        return Scene(
            self._road_map,
            LINCOLN_MKZ,
            ego_state,
            tracks,
            FRAME_S,
            red_lights=StopAreas(self._light_lines, recording.lights_red[:, future]),
            stop_signs=StopAreas(self._sign_lines, pending),
            expert_poses=recording.expert_poses[row],
            prepared_for=EMBEDDED.name,
            token=name,
        )


def _weights(recording: Recording) -> Floats:
    """(K,): changes of plan and the student's mistakes count for more than cruising and waiting.

    Setting off counts most. It is rare beside the wait before it, and a planner that leans
    towards waiting never arrives.
    """
    after_2_s, speeds_mps = recording.expert_poses[:, 3], recording.speeds_mps
    braking = after_2_s[:, X] < 2 * speeds_mps - 2.0
    setting_off = (speeds_mps < 0.5) & (after_2_s[:, X] > 3.0)
    swerving = np.abs(after_2_s[:, Y]) > 1.5
    mistaken = np.minimum(recording.errors_m / 2, 1.5)
    weights: Floats = 1.0 + 1.0 * braking + 2.0 * setting_off + 0.7 * swerving + mistaken
    waiting = (speeds_mps < 0.1) & (after_2_s[:, X] < 0.1) & (recording.errors_m <= 0.5)
    # An episode that was thinned when it was recorded is not thinned again.
    waiting[1:] &= np.diff(recording.frames) == 1
    waited = np.convolve(waiting, np.ones(_LONG_WAIT_FRAMES))[: len(waiting)]
    # Gaps that are too short teach as much as those that the expert takes.
    offsets_m = recording.actor_poses[:, recording.frames] - recording.ego_poses
    passing = recording.actor_speeds_mps[:, recording.frames] > _TRAFFIC_MPS
    traffic = (passing & (np.hypot(offsets_m[..., X], offsets_m[..., Y]) < _TRAFFIC_M)).any(axis=0)
    thinned = np.where(traffic, _WAIT_IN_TRAFFIC_WEIGHT, _LONG_WAIT_WEIGHT)
    weights *= np.where(waited == _LONG_WAIT_FRAMES, thinned, 1.0)
    return weights
