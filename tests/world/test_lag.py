"""Vehicles that answer their controls late, against drives logged in CARLA."""

import numpy as np
import pytest

from benchmarks import tyres
from ipad_sim.core.vehicle import STEP_S, Control
from ipad_sim.maps import load_town
from ipad_sim.world.lag import FITTED_TYRES, Lag
from ipad_sim.world.simulation import Simulation


def test_turning_and_slipping_are_carlas(reference):
    drives = list(tyres.load_drives(reference))[-3:]
    logged = tyres.rms(np.hstack([motion for _, _, motion in drives]))
    assert (tyres.rms(tyres.errors(FITTED_TYRES, drives)) < 0.2 * logged).all()
    assert tyres.rms(tyres.clip_errors(FITTED_TYRES, reference)) < 0.03


def test_the_brake_takes_hold_as_slowly_as_carlas(reference):
    speeds_mps, _, _ = list(tyres.load_drives(reference))[-1]
    simulation = Simulation(load_town("Millbrook"), lag=Lag())
    car = simulation.spawn(tyres.CAR, tyres.OFF_THE_MAP, 0.0)
    car.speed_mps = speeds_mps.max()
    car.drive(Control(0.0, 0.0, 1.0))
    for _ in range(5):
        simulation.step()
    logged_mps = speeds_mps[speeds_mps.argmax() + 5]
    assert car.speed_mps == pytest.approx(logged_mps, abs=0.15)
    assert car.row["brake"] == 1  # What was asked for is what is reported.


@pytest.mark.parametrize("step_s", [0.01, 0.1])
def test_the_length_of_a_step_hardly_matters(step_s):
    def turn_rad(step_s):
        count = round(1 / step_s)
        return tyres.replay(Lag(), [12.0] * count, [0.2] * count, step_s)[0].sum() * step_s

    assert turn_rad(step_s) == pytest.approx(turn_rad(STEP_S), rel=0.01)


def test_a_new_vehicle_inherits_nothing_from_the_last_in_its_slot():
    simulation = Simulation(load_town("Millbrook"), lag=Lag())
    first = simulation.spawn(tyres.CAR, tyres.OFF_THE_MAP, 0.0)
    first.drive(Control(1.0, 1.0, 0.0))
    for _ in range(20):
        simulation.step()
    first.remove()
    second = simulation.spawn(tyres.CAR, tyres.OFF_THE_MAP, 0.0)
    second.speed_mps = 10.0
    simulation.step()
    assert second.slot == first.slot and second.speed_mps < 10
    assert second.pose[1:].tolist() == list(tyres.OFF_THE_MAP[1:])
