"""The moments before each collision of a stored run, planned again with one thing taken away."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ipad_eval.jobs.probe.safety import safe
from ipad_eval.results.causes import COLLISIONS
from ipad_eval.results.drive_causes import actor_name, mishaps
from ipad_eval.results.drives import drive_of
from ipad_eval.results.stored_drives import drive_path
from ipad_eval.runner.planners import PlannerSpec, digest_of
from ipad_eval.runner.store import Run
from ipad_sim.core.arrays import Image
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import HEADING, X, Y, to_local
from ipad_sim.core.planning import Observation, Plan, Planner, require_plan
from ipad_sim.core.vehicle import STEP_S
from ipad_sim.episode.records import EMBEDDED
from ipad_sim.episode.stored.drive import StoredDrive
from ipad_sim.io.files import file_hash
from ipad_sim.maps import town_files
from ipad_sim.maps.town import Town
from ipad_sim.sensors.frames import ReplayFrames, encode_png
from ipad_sim.sensors.town_cameras import CameraRenderer
from ipad_sim.world.state import ActorKind, Actors, WorldState

Json = dict[str, Any]

BEFORE_S = (2.5, 1.5, 0.75)
MATTERS_M = 0.5
"""A plan depends on something if, without it, its poses lie this far away on average."""
_NEAREST_ACTORS = 8


class Finding(str, Enum):
    """The first of these that holds."""

    OUT_OF_VIEW = "out_of_view"
    """What it hit changed no pixel at any of the moments."""
    SAFE_UNTIL_LATE = "safe_until_late"
    """Each of the plans was safe."""
    IGNORED = "ignored"
    """What it hit was in view, and no plan depended on it."""
    PROPOSED_NOT_CHOSEN = "proposed_not_chosen"
    """At some moment its plan was unsafe, and one of its proposals was safe."""
    NO_SAFE_PROPOSAL = "no_safe_proposal"
    TOO_EARLY = "too_early"
    """It had made no plan by the last of the moments."""


class Collision(NamedTuple):
    """`item` is the run's name for the drive, and `drive` and `town` are files."""

    item: str
    words: str
    time_s: float
    actor_id: int | None
    drive: Path
    town: Path


@dataclass(frozen=True)
class Failures:
    """A run's collisions. `planner` is the place, among those probed, of the one that drove."""

    folder: Path
    planner: int
    collisions: Sequence[Collision]
    identity: str
    notices: Sequence[str]

    @property
    def files(self) -> list[Path]:
        return sorted({path for each in self.collisions for path in (each.drive, each.town)})


def open_failures(folder: Path, planners: Sequence[PlannerSpec], towns: Path | None) -> Failures:
    """The user names the planner: a run's folder never decides what code is imported."""
    run = Run.read(folder)
    if run.kind != "drive" or run.identity.get("simulator") != EMBEDDED:
        raise InputError(f"{folder}: --run takes a run of routes in the embedded world.")
    if run.identity.get("--blank-cameras"):
        raise InputError(f"{folder}: was driven with blank cameras, so no plan depended on them.")
    hashes = [spec.hash for spec in planners]
    if run.identity.get("planner") not in hashes:
        raise InputError(
            f"{folder}: was driven by another planner, or by other weights or code: "
            f"{run.details.get('planner')}. Name that one with --planner."
        )
    options = list(run.details.get("options", ()))
    if towns is None and "--towns" in options:
        towns = Path(options[options.index("--towns") + 1])
    records = list(run.records())
    results = {each.id: drive_of(run, each) for each in records if each.result is not None}
    hits = [
        (item, str(result.town), mishap)
        for item, result in results.items()
        for mishap in mishaps(result)
        if mishap.cause in COLLISIONS and mishap.time_s is not None
    ]
    maps = town_files((town for _, town, _ in hits), towns)
    for name, path in maps.items():
        if run.identity["towns"].get(name, file_hash(path)) != file_hash(path):
            raise InputError(f"{path}: is not the town that {folder} drove in. See --towns.")
    collisions = []
    for item, town, mishap in hits:
        drive = (folder / drive_path(item)).absolute()
        if not drive.is_file():
            raise InputError(f"{drive}: is missing. Drive route {item} again to store it.")
        assert mishap.time_s is not None
        collisions.append(
            Collision(item, mishap.words, mishap.time_s, mishap.actor_id, drive, maps[town])
        )
    identity = digest_of([[file_hash(each.drive), each.time_s] for each in collisions])
    left_out = len(records) - len(results)
    notices = [f"{left_out} of the routes in {folder} have no result to look at."] * bool(left_out)
    return Failures(folder, hashes.index(run.identity["planner"]), collisions, identity, notices)


def inspect(
    planner: Planner, collision: Collision, drive: StoredDrive, town: Town
) -> tuple[Json, bytes | None]:
    """What is known of the moments before a collision, and a picture of the most telling."""
    impact, planned = min(round(collision.time_s / STEP_S), len(drive) - 1), drive.planned_steps
    earlier = [planned[planned <= impact - round(before_s / STEP_S)] for before_s in BEFORE_S]
    steps = sorted({int(each[-1]) for each in earlier if len(each)})
    moments = [_Moment(planner, drive, town, step) for step in steps]
    described = [moment.describe(collision.actor_id, impact) for moment in moments]
    found: Json = {"finding": _finding(described).value, "moments": described}
    missed = [index for index, each in enumerate(described) if _missed_a_safe_one(each)]
    found["safe_proposal_missed"] = bool(missed)
    if not moments:
        return found, None
    return found, moments[missed[-1] if missed else len(moments) // 2].picture()


def _missed_a_safe_one(moment: Json) -> bool:
    return bool(moment["safe_proposals"] and not moment["plan_is_safe"])


def _finding(moments: Sequence[Json]) -> Finding:
    if not moments:
        return Finding.TOO_EARLY
    of_hit = [each for moment in moments for each in moment["without"] if each["hit"]]
    if of_hit and not any(each["pixels"] for each in of_hit):
        return Finding.OUT_OF_VIEW
    if all(moment["plan_is_safe"] for moment in moments):
        return Finding.SAFE_UNTIL_LATE
    if of_hit and all(each["change_m"] < MATTERS_M for each in of_hit):
        return Finding.IGNORED
    if any(map(_missed_a_safe_one, moments)):
        return Finding.PROPOSED_NOT_CHOSEN
    return Finding.NO_SAFE_PROPOSAL


class _Moment:
    """One step at which the planner was asked, with the earlier frames that it wants."""

    def __init__(self, planner: Planner, drive: StoredDrive, town: Town, step: int) -> None:
        self._planner, self._drive, self._town, self._step = planner, drive, town, step
        self._seed = drive.header["seed"]
        self._renderer = CameraRenderer(town, planner.cameras, drive.weather(step), seed=self._seed)
        steps = [step, *(max(step - round(age_s / STEP_S), 0) for age_s in planner.history_s)]
        self._frames = [(drive.state(s), drive.weather(s), drive.observation(s)) for s in steps]
        self._state = self._frames[0][0]
        self._seen = self._observe()

    def describe(self, hit: int | None, impact: int) -> Json:
        whole = self._plan(self._seen)
        driven = self._drive.plan(self._step) or whole
        offered = np.empty((0, 0, 3)) if driven.proposals is None else driven.proposals
        plans = [driven, *(Plan(poses, driven.dt_s) for poses in offered)]
        plan_is_safe, *others = safe(self._drive, self._town, self._step, impact, plans).tolist()

        def effect(seen: Observation) -> Json:
            pairs = zip(_images(seen), _images(self._seen), strict=True)
            plan = self._plan(seen)
            return {
                "pixels": sum(int((ours != theirs).any(axis=-1).sum()) for ours, theirs in pairs),
                "change_m": _apart_m(whole, plan),
                "farther_m": float(plan.poses_at(whole.times_s)[-1, X] - whole.poses[-1, X]),
            }

        without = [
            {"what": self._name(actor), "actor_id": actor, "hit": actor == hit}
            | effect(self._observe(actor))
            for actor in self._suspects(hit)
        ]
        without += [
            {"what": f"the {camera.name} camera", "camera": camera.name, "hit": False}
            | effect(_blinded(self._seen, camera.name))
            for camera in self._planner.cameras
        ]
        return {
            "before_s": round((impact - self._step) * STEP_S, 6),
            "speed_mps": self._state.ego.speed_mps,
            "replanned_within_m": _apart_m(driven, whole),
            "plan_is_safe": plan_is_safe,
            "proposals": len(others),
            "safe_proposals": sum(others),
            "without": sorted(without, key=lambda each: -each["change_m"]),
        }

    def picture(self) -> bytes:
        frames, plan = ReplayFrames(self._town, None), self._drive.plan(self._step)
        return encode_png(frames.draw(self._state, images=self._seen.images, plan=plan))

    def _plan(self, seen: Observation) -> Plan:
        self._planner.reset(self._seed)
        return require_plan(self._planner.plan(seen), "the probe")

    def _observe(self, without: int | None = None) -> Observation:
        frames = []
        for state, weather, told in self._frames:
            self._renderer.set_weather(weather)
            images = self._renderer.render(_without(state, without))
            pose = to_local(state.ego.pose, self._state.ego.pose)
            frames.append(replace(told, images=images, pose=pose))
        return replace(frames[0], history=tuple(frames[1:]))

    def _suspects(self, hit: int | None) -> list[int]:
        """The nearest actors, and the one that was hit if it is there yet."""
        actors = self._state.actors
        away_m = np.linalg.norm((actors.poses - self._state.ego.pose)[:, :HEADING], axis=1)
        nearest = actors.ids[np.argsort(away_m)[:_NEAREST_ACTORS]]
        return sorted({*nearest.tolist(), *actors.ids[actors.ids == hit].tolist()})

    def _name(self, actor: int) -> str:
        actors = self._state.actors
        (row,) = np.flatnonzero(actors.ids == actor)
        place = to_local(actors.poses[row], self._state.ego.pose)
        ahead = f"{abs(place[X]):.0f} m {'ahead' if place[X] >= 0 else 'behind'}"
        aside = f"{abs(place[Y]):.0f} m {'left' if place[Y] >= 0 else 'right'}"
        return f"{actor_name(ActorKind(actors.kinds[row]).name.lower())} {ahead}, {aside}"


def _without(state: WorldState, actor: int | None) -> WorldState:
    kept = state.actors.ids != actor
    actors = Actors(
        **{each.name: getattr(state.actors, each.name)[kept] for each in fields(Actors)}
    )
    return replace(state, actors=actors)


def _images(seen: Observation) -> list[Image]:
    return [image for frame in (seen, *seen.history) for image in frame.images.values()]


def _blinded(seen: Observation, camera: str) -> Observation:
    images = {**seen.images, camera: np.zeros_like(seen.images[camera])}
    return replace(seen, images=images, history=tuple(_blinded(s, camera) for s in seen.history))


def _apart_m(first: Plan, second: Plan) -> float:
    apart = first.poses - second.poses_at(first.times_s)
    return float(np.linalg.norm(apart[:, :HEADING], axis=1).mean())
