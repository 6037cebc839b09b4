"""Follows a drive step by step, and makes its `StoredDrive`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from ipad_sim.core.arrays import Floats
from ipad_sim.core.cameras import Camera
from ipad_sim.core.planning import Plan
from ipad_sim.core.vehicle import LINCOLN_MKZ, STEP_S, Control, ReverseControl
from ipad_sim.episode.episode import Episode
from ipad_sim.episode.meter import Meter
from ipad_sim.episode.stored.drive import POSE, StoredDrive
from ipad_sim.episode.stored.layout import LAYOUT
from ipad_sim.episode.stored.roads import road_tables
from ipad_sim.io.tables import Table

_LEAST_GAP_M = 0.001  # So that a near miss is not rounded to a contact.


class Recorder:
    """Make it before the first step, and call `add` after each.

    Attributes:
        meter: Takes the drive's measures.
        states: The world at every moment so far.
        plans: By the step at which the planner answered, its plan; None if it gave the control.
        route_percents: At every moment, how much of the route lay behind, which sets the weather.
    """

    def __init__(self, episode: Episode, cameras: Sequence[Camera] = ()) -> None:
        self._episode, self._cameras, self.meter = episode, cameras, Meter(episode)
        self.states = [episode.state]
        self.plans: dict[int, Plan | None] = {}
        self._reversing: list[bool] = []
        self.route_percents = [self._route_percent()]
        self._placed: dict[int, bool] = {}
        self._note_newcomers()

    def add(self, control: Control, plan: Plan | None = None, *, replanned: bool = False) -> None:
        if replanned:
            self.plans[len(self.states) - 1] = plan
        self.meter.add(control)
        self._reversing.append(isinstance(control, ReverseControl))
        self.route_percents.append(self._route_percent())
        self.states.append(self._episode.state)
        self._note_newcomers()

    def drive(self) -> StoredDrive:
        """Nothing in it is rounded until it is written."""
        episode, ego = self._episode, self._ego()
        header = {
            "route": episode.route.id,
            "town": episode.route.town,
            "seed": episode.seed,
            "step_s": STEP_S,
            "vehicle": asdict(LINCOLN_MKZ),
            "weathers": [(at, vars(weather)) for at, weather in episode.route.weathers],
            "cameras": [camera.to_json() for camera in self._cameras],
        }
        driven = np.column_stack([ego["x_m"], ego["y_m"]])
        tables = {
            "ego": ego,
            **self._actors(),
            "lights": self._lights(),
            **_plan_tables(self.plans),
            **road_tables(episode.town, episode.plan, driven),
        }
        return StoredDrive(header, tables)

    def _route_percent(self) -> int:
        return int(100 * self._episode.progress_m / self._episode.plan.length_m)

    def _note_newcomers(self) -> None:
        ids = self._episode.state.actors.ids
        if len(ids) and int(ids[-1]) not in self._placed:
            self._placed = {
                **dict(zip(ids.tolist(), self._episode.actor_is_parked.tolist())),
                **self._placed,
            }

    def _ego(self) -> Table:
        log, egos = self.meter.log(), [state.ego for state in self.states]
        motion = [
            (e.elevation_m, e.pitch_rad, e.acceleration_mps2[0], e.yaw_rate_radps) for e in egos
        ]
        controls = np.vstack([log.controls, np.zeros(3)])
        return {
            "step": np.arange(len(egos)),
            "x_m": log.poses[:, 0],
            "y_m": log.poses[:, 1],
            "heading_rad": np.unwrap(log.poses[:, 2]),
            "speed_mps": log.speeds_mps,
            **_named(("z_m", "pitch_rad", "acceleration_mps2", "yaw_rate_radps"), np.array(motion)),
            **_named(Control._fields, controls),
            "reverse": np.array([*self._reversing, False], int),
            "route_percent": np.array(self.route_percents),
            "speed_limit_mps": log.speed_limits_mps,
            "offset_m": log.offsets_m,
            "gap_m": np.where(log.gaps_m > 0, np.maximum(log.gaps_m, _LEAST_GAP_M), 0.0),
            "time_to_collision_s": log.times_to_collision_s,
        }

    def _actors(self) -> dict[str, Table]:
        moments = [state.actors for state in self.states]
        ids = np.concatenate([each.ids for each in moments])
        order = np.argsort(ids, kind="stable")
        steps = np.repeat(np.arange(len(moments)), [len(each.ids) for each in moments])[order]

        def joined(field: str) -> Floats:
            return np.concatenate([getattr(each, field) for each in moments])[order]

        (x, y, heading), (east_mps, north_mps) = joined("poses").T, joined("velocities_mps").T
        tracks = {
            "id": ids[order],
            "step": steps,
            "x_m": x,
            "y_m": y,
            "heading_rad": np.unwrap(heading),
            "z_m": joined("elevations_m"),
            "pitch_rad": joined("pitches_rad"),
            "speed_mps": joined("speeds_mps"),
            "slip_mps": north_mps * np.cos(heading) - east_mps * np.sin(heading),
            "lamps": joined("lamps"),
        }
        rows = []
        for actor, first in zip(*np.unique(tracks["id"], return_index=True)):
            seen = moments[steps[first]]
            row = np.argmax(seen.ids == actor)
            body = (*seen.colours[row], *seen.sizes_m[row])
            rows.append((actor, seen.kinds[row], self._placed[actor], *body))
        return {"actors": _table("actors", rows), "tracks": tracks}

    def _lights(self) -> Table:
        """Each light's colour at the start, and every change."""
        shown = [state.lights for state in self.states]
        steps = [s for s, lights in enumerate(shown) if not s or lights is not shown[s - 1]]
        colours = np.array([shown[step] for step in steps]).T
        lights, changes = np.nonzero(np.diff(colours, axis=1, prepend=-1))
        return {
            "light": lights,
            "step": np.array(steps)[changes],
            "colour": colours[lights, changes],
        }


def _plan_tables(plans: dict[int, Plan | None]) -> dict[str, Table]:
    rows: list[tuple[float, ...]] = []
    poses: list[Floats] = [np.empty((0, 3))]
    proposals: list[Floats] = [np.empty((0, 3))]
    shares: list[Floats] = [np.empty(0)]
    corners: list[Floats] = [np.empty((0, 2))]
    for step, plan in plans.items():
        if plan is None:
            rows.append((step, *[0] * (len(LAYOUT["plans"]) - 1)))
            continue
        poses.append(plan.poses)
        count = rated = agent_steps = 0
        low = high = 0.0
        if plan.proposals is not None:
            count = len(plan.proposals)
            proposals.append(plan.proposals.reshape(-1, 3))
        if plan.scores is not None:
            rated, finite = count, plan.scores[np.isfinite(plan.scores)]
            low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
            shares.append((plan.scores - low) / (high - low or 1))
        if plan.key_agents is not None:
            agent_steps = plan.key_agents.shape[1]
            corners.append(plan.key_agents.reshape(-1, 2))
        rows.append((step, plan.dt_s, len(plan.poses), count, rated, agent_steps, low, high))
    return {
        "plans": _table("plans", rows),
        "plan_poses": _named(POSE, np.concatenate(poses)),
        "proposal_poses": _named(POSE, np.concatenate(proposals)),
        "scores": {"share": np.concatenate(shares)},
        "key_agents": _named(POSE[:2], np.concatenate(corners)),
    }


def _named(names: Sequence[str], rows: Floats) -> Table:
    return dict(zip(names, rows.T))


def _table(name: str, rows: Sequence[tuple[float, ...]]) -> Table:
    """From rows in the order of the layout's columns."""
    columns = LAYOUT[name]
    table = _named(list(columns), np.array(rows, float).reshape(-1, len(columns)))
    return {key: v.astype(int) if columns[key].unit == 1 else v for key, v in table.items()}
