"""Vehicles' controls, gathered between two steps and then given to their bodies at once."""

from __future__ import annotations

import math
import struct

import numpy as np

from ipad_sim.core.arrays import Floats, compiled
from ipad_sim.emulator.wire import Wire
from ipad_sim.world.actors import Actor, Fleet
from ipad_sim.world.driving import set_controls
from ipad_sim.world.table import Records

_ORDER = struct.Struct("8d")  # A body's slot, and CARLA's `VehicleControl`.


class Controls:
    """The Traffic Manager sends one for every vehicle on every tick."""

    def __init__(self) -> None:
        self._orders: dict[int, bytes] = {}

    def give(self, body: Actor, control: Wire) -> None:
        try:
            self._orders[body.id] = _ORDER.pack(body.slot, *control)
        except struct.error as error:
            raise ValueError(error) from None

    def drop(self, body: Actor) -> None:
        self._orders.pop(body.id, None)

    def apply(self, fleet: Fleet) -> None:
        if self._orders:
            _apply(fleet.table.rows, np.frombuffer(b"".join(self._orders.values())))
            self._orders.clear()


@compiled
def _apply(rows: Records, orders: Floats) -> None:
    """The Traffic Manager holds a vehicle with a brake of NaN."""
    for order in orders.reshape(-1, 8):
        slot, throttle, steer, brake, hand_brake, reverse, manual_gears, gear = order
        pedals = (
            0.0 if math.isnan(steer) else -steer,
            0.0 if math.isnan(throttle) else throttle,
            1.0 if math.isnan(brake) else brake,
        )
        backwards = gear < 0 if manual_gears else reverse != 0
        set_controls(rows, int(slot), pedals, backwards, hand_brake != 0)
