"""A stored drive, as the world's states, the planner's plans, and tables."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ipad_sim.control.navigation import Navigator
from ipad_sim.core.arrays import Floats, Ints
from ipad_sim.core.cameras import Camera
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import rotate, wrap_angle
from ipad_sim.core.planning import Command, Observation, Plan
from ipad_sim.core.vehicle import STEP_S, Control
from ipad_sim.episode.measures import DriveLog, take_measures
from ipad_sim.episode.stored.layout import FORMAT, FORMAT_VERSION, LAYOUT, drive_file
from ipad_sim.io.tables import Table, read_tables
from ipad_sim.maps.route import Route, Weather
from ipad_sim.world.state import ActorKind, Actors, Ego, Light, WorldState

POSE = ("x_m", "y_m", "heading_rad")


def load_drive(path: str | os.PathLike[str]) -> StoredDrive:
    """Open a file of a run's `drives` folder."""
    header, tables = read_tables(Path(path), FORMAT, newest=FORMAT_VERSION)
    if any(names.keys() - tables.get(table, {}).keys() for table, names in LAYOUT.items()):
        raise InputError(f"{path}: is damaged: it lacks some of a drive's columns.")
    return StoredDrive(header, tables)


def columns(table: Table, *names: str) -> Floats:
    """(N, C), these columns side by side."""
    return np.column_stack([table[name] for name in names])


@dataclass(frozen=True, eq=False, repr=False)
class StoredDrive:
    """One drive through the embedded world, at steps 0.05 s apart from 0.

    `ego`, `actors`, `lights`, `plans` and `proposals` give columns by name, for `pandas.DataFrame`.

    Attributes:
        header: The route's id, the town's name, the seed, the weather and the cameras.
        tables: As in `layout.LAYOUT`.
    """

    header: Mapping[str, Any]
    tables: Mapping[str, Table]

    def __len__(self) -> int:
        """The number of moments, which is one more than the steps that were driven."""
        return len(self.tables["ego"]["step"])

    def to_bytes(self) -> bytes:
        return drive_file(self.header, self.tables)

    @property
    def cameras(self) -> tuple[Camera, ...]:
        """The planner's."""
        return tuple(map(Camera.from_json, self.header["cameras"]))

    def log(self) -> DriveLog:
        """What measures are taken from."""
        ego = self.ego()
        return DriveLog(
            times_s=ego["time_s"],
            poses=columns(ego, *POSE),
            speeds_mps=ego["speed_mps"],
            speed_limits_mps=ego["speed_limit_mps"],
            offsets_m=ego["offset_m"],
            gaps_m=ego["gap_m"],
            times_to_collision_s=ego["time_to_collision_s"],
            controls=columns(ego, *Control._fields)[:-1],
        )

    def measures(self) -> dict[str, float]:
        """The bundled measures, and any that have been registered, by name."""
        return take_measures(self.log())

    def ego(self) -> Table:
        """A row for each moment. The pose is the rear axle's, in the world frame."""
        ego = _timed(self.tables["ego"])
        limits_mps = np.where(np.isnan(ego["speed_limit_mps"]), np.inf, ego["speed_limit_mps"])
        return {**ego, "heading_rad": wrap_angle(ego["heading_rad"]), "speed_limit_mps": limits_mps}

    def actors(self) -> Table:
        """A row for each other actor at each moment. The pose is its centre's, in the world."""
        first, last = self._lifetimes
        rows, offsets = _spread(last - first + 1)
        table = _timed(self._actors_at(rows, first[rows] + offsets))
        return {**table, "kind": _names(ActorKind, table["kind"])}

    def lights(self) -> Table:
        """A row for each of the town's lights at the start, and one for each change."""
        table = _timed(self.tables["lights"])
        return {**table, "colour": _names(Light, table["colour"])}

    def plans(self) -> Table:
        """A row for each pose of each plan, in the ego frame of the step at which it was made."""
        plans = self.tables["plans"]
        rows, index = _spread(plans["poses"])
        ahead_s = (index + 1) * plans["dt_s"][rows]
        return _timed(
            {"step": plans["step"][rows], "ahead_s": ahead_s, **self.tables["plan_poses"]}
        )

    def proposals(self) -> Table:
        """Likewise for every proposal, with its number and its score, which is NaN if unrated."""
        plans = self.tables["plans"]
        owners, numbers = _spread(plans["proposals"])
        scores = np.full(len(owners), np.nan)
        scores[plans["scores"][owners] > 0] = self._scores
        rows, index = _spread(plans["poses"][owners])
        table = {
            "step": plans["step"][owners[rows]],
            "proposal": numbers[rows],
            "score": scores[rows],
            "ahead_s": (index + 1) * plans["dt_s"][owners[rows]],
        }
        return _timed({**table, **self.tables["proposal_poses"]})

    def plan(self, step: int) -> Plan | None:
        """The plan that was made at this step; None if none was."""
        plans = self.tables["plans"]
        found = np.flatnonzero((plans["step"] == self._checked(step)) & (plans["poses"] > 0))
        if not len(found):
            return None
        row = int(found[0])

        def own(values: Floats, counts: Ints, *shape: int) -> Floats | None:
            start = counts[:row].sum()
            return values[start : start + counts[row]].reshape(shape) if counts[row] else None

        poses, proposals = (
            columns(self.tables[n], *POSE) for n in ("plan_poses", "proposal_poses")
        )
        corners = columns(self.tables["key_agents"], *POSE[:2])
        return Plan(
            np.asarray(own(poses, plans["poses"], -1, 3)),
            float(plans["dt_s"][row]),
            own(proposals, plans["poses"] * plans["proposals"], -1, plans["poses"][row], 3),
            own(self._scores, plans["scores"], -1),
            own(corners, 8 * plans["key_agent_steps"], 2, -1, 4, 2),
        )

    def state(self, step: int) -> WorldState:
        """The world at a step, as the renderers take it."""
        now = {name: float(v[self._checked(step)]) for name, v in self.tables["ego"].items()}
        speed_mps, yaw_rate = now["speed_mps"], now["yaw_rate_radps"]
        pose = np.array([now["x_m"], now["y_m"], wrap_angle(now["heading_rad"])])
        acceleration = np.array([now["acceleration_mps2"], speed_mps * yaw_rate])
        ego = Ego(pose, now["z_m"], now["pitch_rad"], speed_mps, acceleration, yaw_rate)

        first, last = self._lifetimes
        rows = np.flatnonzero((first <= step) & (step <= last))
        seen = self._actors_at(rows, np.full(len(rows), step))
        actors = Actors(
            ids=seen["id"],
            kinds=seen["kind"],
            poses=columns(seen, *POSE),
            elevations_m=seen["z_m"],
            pitches_rad=seen["pitch_rad"],
            sizes_m=columns(seen, "length_m", "width_m", "height_m"),
            speeds_mps=seen["speed_mps"],
            colours=np.column_stack([seen["red"], seen["green"], seen["blue"]]),
            lamps=seen["lamps"],
            velocities_mps=rotate(columns(seen, "speed_mps", "slip_mps"), seen["heading_rad"]),
        )

        changes = self.tables["lights"]
        lights = np.flatnonzero(changes["step"] == 0)
        latest = lights + np.bincount(changes["light"][changes["step"] <= step]) - 1
        return WorldState(round(step * STEP_S, 9), ego, actors, changes["colour"][latest])

    @property
    def planned_steps(self) -> Ints:
        """Those at which the planner was asked."""
        return self.tables["plans"]["step"]

    def observation(self, step: int) -> Observation:
        """The ego's motion and its route at a step, as a planner is told them. It has no images."""
        sparse, poses = self.tables["sparse_route"], columns(self.tables["ego"], *POSE)
        navigator = Navigator(columns(sparse, *POSE[:2]), list(map(Command, sparse["command"])))
        state = self.state(step)
        for earlier in self.planned_steps[self.planned_steps < step]:
            navigator.update(poses[earlier])
        command, target_point_m = navigator.update(state.ego.pose)
        return Observation(
            velocity_mps=state.ego.velocity_mps,
            acceleration_mps2=state.ego.acceleration_mps2,
            command=command,
            target_point_m=target_point_m,
            cameras={camera.name: camera for camera in self.cameras},
            time_s=state.time_s,
            sparse_route=navigator.around(state.ego.pose),
        )

    def weather(self, step: int) -> Weather:
        """As the cameras had it."""
        weathers = tuple((at, Weather(**values)) for at, values in self.header["weathers"])
        route = Route(self.header["route"], self.header["town"], np.empty((0, 3)), (), weathers)
        return route.weather_at(self.tables["ego"]["route_percent"][self._checked(step)])

    def _checked(self, step: int) -> int:
        if not 0 <= step < len(self):
            raise InputError(f"The drive has steps 0 to {len(self) - 1}, and no step {step}.")
        return step

    @cached_property
    def _lifetimes(self) -> tuple[Ints, Ints]:
        """Each actor's first step and its last."""
        tracks, ids = self.tables["tracks"], self.tables["actors"]["id"]
        ends = np.searchsorted(tracks["id"], ids, side="right") - 1
        return tracks["step"][np.searchsorted(tracks["id"], ids)], tracks["step"][ends]

    @cached_property
    def _keys(self) -> Ints:
        """Of the tracks' rows, rising."""
        keys: Ints = self.tables["tracks"]["id"] * len(self) + self.tables["tracks"]["step"]
        return keys

    @cached_property
    def _scores(self) -> Floats:
        plans = self.tables["plans"]
        low, high = (
            np.repeat(plans[n], plans["scores"]) for n in ("lowest_score", "highest_score")
        )
        scores: Floats = low + self.tables["scores"]["share"] * (high - low)
        return scores

    def _actors_at(self, rows: Ints, steps: Ints) -> Table:
        """For rows (N,) of the table of actors, each at a step (N,) of its life."""
        table = {"step": steps, **{name: v[rows] for name, v in self.tables["actors"].items()}}
        keys, wanted = self._keys, table["id"] * len(self) + steps
        before, after = np.searchsorted(keys, wanted, "right") - 1, np.searchsorted(keys, wanted)
        share = (wanted - keys[before]) / np.maximum(keys[after] - keys[before], 1)
        for name, values in self.tables["tracks"].items():
            if name not in (*table, "lamps"):
                table[name] = values[before] + share * (values[after] - values[before])
        lamps = self.tables["tracks"]["lamps"][before]
        return {**table, "heading_rad": wrap_angle(table["heading_rad"]), "lamps": lamps}


def _timed(table: Table) -> Table:
    copied = {name: values.copy() for name, values in table.items()}
    return {"time_s": np.round(table["step"] * STEP_S, 9), **copied}


def _names(kind: type[ActorKind] | type[Light], codes: Ints) -> Any:
    return np.array([each.name.lower() for each in kind])[codes]


def _spread(counts: Ints) -> tuple[Ints, Ints]:
    """For as many rows as each count: which count it is of, and its number among those rows."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (counts.cumsum() - counts)[owners]
