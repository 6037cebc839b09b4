"""What outlasts an episode: the settings, the frame count, and the stream of the world's state."""

from __future__ import annotations

import secrets
import tempfile
from pathlib import Path
from typing import NamedTuple

from ipad_sim.core.errors import InputError
from ipad_sim.core.vehicle import STEP_S
from ipad_sim.emulator import state
from ipad_sim.emulator.streams import Streams
from ipad_sim.emulator.towns import LAYERED_SUFFIX, ServedTown, served_town
from ipad_sim.emulator.wire import ORIGIN, Dialect, Wire, read_number
from ipad_sim.emulator.world import World
from ipad_sim.maps.cache import compiled_town

GENERATED_TOWN = "OpenDriveMap"
"""The name under which the client loads a town that it has sent."""
MIN_STEP_S, MAX_STEP_S = 0.001, 1.0


class Settings(NamedTuple):
    """CARLA's `WorldSettings`, in its order. Those after `fixed_step` are mostly just kept.

    Attributes:
        fixed_step: `[False]`, or `[True, seconds]`.
    """

    synchronous: bool = False
    no_rendering: bool = False
    fixed_step: Wire = (False,)
    substepping: bool = True
    max_substep_s: float = 0.01
    max_substeps: int = 10
    culling_distance_m: float = 0.0
    deterministic_ragdolls: bool = False
    tile_stream_distance_m: float = 3000.0
    actor_active_distance_m: float = 2000.0
    spectator_as_ego: bool = True

    @property
    def step_s(self) -> float:
        """Where none is fixed, ours is still constant."""
        return (read_number(self.fixed_step[1]) if self.fixed_step[0] else 0.0) or STEP_S

    @classmethod
    def read(cls, values: Wire) -> Settings:
        settings = cls(*values)
        for value, default in zip(settings, cls()):
            if value is not settings.fixed_step and type(default)(read_number(value)) != value:
                raise InputError(f"{value!r} makes no sense among the settings.")
        if not MIN_STEP_S <= settings.step_s <= MAX_STEP_S:
            raise InputError(f"fixed_delta_seconds must be from {MIN_STEP_S} to {MAX_STEP_S}.")
        return settings


class Session:
    """One server's state.

    Attributes:
        traffic_managers: The address of each that a client runs, by its port.
        lacked: What clients asked for that the emulator does not do, in order.
    """

    def __init__(self, town: str, towns: Path | None, dialect: Dialect, streams: Streams) -> None:
        self.towns, self.dialect, self.streams = towns, dialect, streams
        self.settings = Settings()
        self.frame = 0
        self.state_stream = streams.open()
        self.traffic_managers: dict[int, Wire] = {}
        self.lacked: list[str] = []
        self.episode_id = secrets.randbits(32)
        self._generated: ServedTown | None = None
        self._is_new = True
        self._begin(town, first_id=1)

    def load(self, town: str) -> None:
        """Start a new episode. An empty name stands for the present town."""
        previous = self.world
        self._begin(town or self.town_name, previous.simulation.new_id())
        previous.close()

    def receive_town(self, opendrive: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / f"{GENERATED_TOWN}.xodr"
            path.write_text(opendrive, encoding="utf-8")
            self._generated = ServedTown(compiled_town(path, GENERATED_TOWN), path)

    def tick(self) -> int:
        step_s, world = self.settings.step_s, self.world
        contacts = world.step(step_s)
        self.frame += 1
        # The state goes last, so that a collision tends to reach a client within its own tick.
        world.sense(self.frame, step_s, contacts, draw=not self.settings.no_rendering)
        header = state.header(self.episode_id, step_s, map_changed=self._is_new)
        payload = [header, *world.records(self.settings.tile_stream_distance_m)]
        kind, time_s = self.dialect.world_state_kind, world.simulation.time_s
        self.state_stream.send(kind, self.frame, time_s, ORIGIN, payload)
        self._is_new = False
        return self.frame

    def _begin(self, town: str, first_id: int) -> None:
        if self._generated and town == GENERATED_TOWN:
            served = self._generated
        else:
            served = served_town(town, self.towns)
        self.world = World(served, self.dialect, self.streams, first_id)
        self.town_name = served.town.name + LAYERED_SUFFIX * town.endswith(LAYERED_SUFFIX)
        self.episode_id += 1
        self._is_new = True
