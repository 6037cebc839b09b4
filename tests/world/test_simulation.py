"""The Simulation by itself: no route and no ego."""

import copy
import math
import pickle
from itertools import combinations

import numpy as np
import pytest
import shapely

from ipad_sim import InputError
from ipad_sim.core import dynamics
from ipad_sim.core.geometry import box_corners, to_local
from ipad_sim.core.vehicle import Control
from ipad_sim.maps import load_town
from ipad_sim.maps.tables import LEFT
from ipad_sim.world.actors import Body, Heed
from ipad_sim.world.simulation import Simulation
from ipad_sim.world.state import ActorKind, Lamp, Light
from tests.world import driving as d

WALKER = Body(ActorKind.WALKER, (0.4, 0.4, 1.8))
GO = Control(0.0, 0.7, 0.0)
LANE_Y = -1.75
"""Of the eastward lane of a level street, for x from 250 to 400."""


@pytest.fixture
def simulation():
    return Simulation(load_town("Millbrook"))


def run(simulation, seconds):
    """The pairs of actors that touched."""
    steps = range(round(seconds / simulation.step_s))
    return {(contact.first, contact.second) for _ in steps for contact in simulation.step()}


def car_at(simulation, x, heading=0.0, control=GO, **gears):
    car = simulation.spawn(d.CAR, (x, LANE_Y, heading), 0.5)
    car.drive(control, **gears)
    return car


@pytest.mark.parametrize("step_s", [0.01, 0.05, 0.1])
@pytest.mark.parametrize("speed_mps", [3.0, 6.0, 15.0, 40.0])
def test_pedals_act_as_the_controller_expects_at_any_step(speed_mps, step_s):
    simulation, car = d.car_on_a_plain(speed_mps, step_s)
    car.drive(Control(0.0, 0.8, 0.1))
    simulation.step()
    push = dynamics.acceleration(speed_mps, 0.8, 0.1)
    assert car.speed_mps == pytest.approx(speed_mps + push * step_s)
    assert simulation.time_s == step_s


def test_reverse_mirrors_forwards_and_the_hand_brake_holds(simulation):
    forwards, backwards = car_at(simulation, 320), car_at(simulation, 300, reverse=True)
    held = car_at(simulation, 310, hand_brake=True)
    assert not run(simulation, 3)
    assert 5 < forwards.pose[0] - 320 == pytest.approx(300 - backwards.pose[0])
    assert backwards.speed_mps == pytest.approx(-forwards.speed_mps)
    assert held.pose[0] == pytest.approx(310)
    assert simulation.snapshot().lamps.tolist() == [Lamp.NONE, Lamp.REVERSE, Lamp.NONE]
    backwards.drive(GO)
    run(simulation, 3)
    assert backwards.speed_mps > 1


def test_a_held_velocity_ignores_the_pedals_but_not_the_steering():
    simulation, car = d.car_on_a_plain()
    car.drive(Control(dynamics.steer_for(1 / 50), 0.0, 1.0))
    car.hold_velocity((10, 0))
    run(simulation, 2)
    assert (car.speed_mps, car.pose[2]) == pytest.approx((10, 20 / 50))
    start = car.pose
    car.hold_velocity((-3, 4), own_frame=False)
    run(simulation, 1)
    assert car.pose[:2] - start[:2] == pytest.approx([-3, 4])
    car.release_velocity()
    run(simulation, 1)
    assert car.velocity_mps == pytest.approx([0, 0])


def test_a_set_velocity_lasts_one_step_and_the_pedals_go_on_from_it():
    simulation, car = d.car_on_a_plain()
    car.set_velocity((8, 0))
    car.set_yaw_rate(0.2)
    simulation.step()
    assert (car.speed_mps, car.yaw_rate_radps) == pytest.approx((8, 0.2))
    simulation.step()
    assert 7.8 < car.speed_mps < 8
    assert car.yaw_rate_radps == 0


def test_a_walker_faces_and_follows_its_direction(simulation):
    walker = simulation.spawn(WALKER, (300, -5, 0), 1.0)
    walker.walk((0, 1), 1.5)
    run(simulation, 2)
    assert (*walker.pose, walker.elevation_m) == pytest.approx((300, -2, math.pi / 2, 0))
    assert simulation.snapshot().velocities_mps[0] == pytest.approx([0, 1.5])


def test_with_physics_off_a_car_stays_where_it_is_put_and_remembers_its_pedals(simulation):
    hidden, passing = car_at(simulation, 300), car_at(simulation, 280)
    hidden.physics = False
    hidden.move_to((300, LANE_Y, 0), -200)
    assert not simulation.overlapping(d.CAR, hidden.pose, 0.0)
    assert simulation.overlapping(d.CAR, (303, LANE_Y, 1), -200) == [hidden]
    assert not run(simulation, 6)
    assert passing.pose[0] > 310
    assert (hidden.pose[0], hidden.elevation_m) == (300, -200)
    hidden.move_to(hidden.pose, 0.7)
    hidden.physics = True
    run(simulation, 1)
    assert hidden.elevation_m == pytest.approx(0)
    assert hidden.speed_mps > 1


def test_cars_that_meet_head_on_stop_against_each_other(simulation):
    east, west = car_at(simulation, 290), car_at(simulation, 310, math.pi)
    while not (contacts := simulation.step()):
        closing_mps = east.speed_mps + west.speed_mps
    (contact,) = contacts
    assert (contact.first, contact.second) == (east, west)
    assert contact.normal == pytest.approx((-1, 0))
    assert contact.closing_mps == pytest.approx(closing_mps, abs=0.4)
    run(simulation, 3)
    assert (east.pose[0], west.pose[0]) == pytest.approx((300 - 2.25, 300 + 2.25), abs=0.05)


def test_a_reversing_car_stops_against_a_parked_one_but_drives_over_debris(simulation):
    parked = simulation.place(d.CAR, (280, LANE_Y, 0), 0.0)
    simulation.place(Body(ActorKind.PROP, (1, 1, 0.1), solid=False), (290, LANE_Y, 0), 0.0)
    car = car_at(simulation, 300, reverse=True)
    assert run(simulation, 6) == {(parked, car)}
    assert (parked.pose[0], car.pose[0]) == pytest.approx((280, 284.5), abs=0.05)


def test_contacts_among_thousands_are_those_of_the_geometry(simulation):
    rng = np.random.default_rng(0)
    poses = rng.uniform((0, 0, -3), (500, 500, 3), (2500, 3))
    levels = rng.integers(2, size=len(poses))
    cars = [
        simulation.place(d.CAR, pose, -50.0 * level)
        for pose, level in zip(poses, levels, strict=True)
    ]
    for _ in range(2):
        boxes = shapely.polygons(box_corners(poses, np.tile(d.CAR.size_m[:2], (len(poses), 1))))
        pairs = shapely.STRtree(boxes).query(boxes, "intersects").T
        expected = {(cars[i], cars[j]) for i, j in pairs if i < j and levels[i] == levels[j]}
        assert len(expected) > 100
        assert run(simulation, 0.05) == run(simulation, 0.05) == expected
        for i in rng.choice(len(cars), 200):
            poses[i] = rng.uniform((0, 0, -3), (500, 500, 3))
            cars[i].move_to(poses[i], cars[i].elevation_m)


def test_an_open_door_is_solid_and_goes_with_its_car(simulation):
    parked = simulation.place(d.CAR, (300, LANE_Y - 2.4, 0), 0.0)
    door = parked.open_door(LEFT)
    car = car_at(simulation, 285)
    assert run(simulation, 5) == {(door, car)}
    assert door.parent is parked
    assert car.pose[0] < 299
    offset = to_local(door.pose, parked.pose)
    parked.move_to((350, 20, 1), 0.0)
    assert to_local(door.pose, parked.pose) == pytest.approx(offset)
    parked.remove()
    assert list(simulation.actors.values()) == [car]


def test_a_follower_brakes_with_its_lamps_on_for_what_it_heeds(simulation):
    car_at(simulation, 320, control=d.BRAKE)
    way = [(260, LANE_Y, 0), (390, LANE_Y, 0)]
    follower = simulation.spawn_on_path(d.CAR, way, target_speed_mps=9, heed=Heed.DRIVEN)
    run(simulation, 3)
    assert follower.lamps == Lamp.NONE
    follower.lamps = Lamp.LEFT_INDICATOR
    assert not run(simulation, 10)
    assert follower.lamps == Lamp.BRAKE | Lamp.LEFT_INDICATOR
    assert follower.pose[0] == pytest.approx(320 - 4.5 - follower.gap_m, abs=0.5)


def test_traffic_indicates_the_way_that_it_turns():
    episode = d.make_episode(d.UNCONTROLLED, traffic=True, seed=3)
    turning = Lamp.LEFT_INDICATOR | Lamp.RIGHT_INDICATOR
    turns = {Lamp.LEFT_INDICATOR: 0.0, Lamp.RIGHT_INDICATOR: 0.0}
    while episode.time_s < 60:
        episode.step(d.pursue(episode, stop_m=55))
        for actor in episode.simulation.actors.values():
            if actor.lamps & turning:
                turns[actor.lamps & turning] += actor.yaw_rate_radps * 0.05
    assert turns[Lamp.LEFT_INDICATOR] > 1
    assert turns[Lamp.RIGHT_INDICATOR] < -1


def test_handles_and_ids_outlast_the_growth_of_the_table():
    simulation = Simulation(load_town("Millbrook"), first_id=100)
    ways = [[(260, 5 * i, 0), (390, 5 * i, 0)] for i in range(300)]
    cars = [simulation.spawn_on_path(d.CAR, way, target_speed_mps=2, speed_mps=2) for way in ways]
    cars[0].remove()
    assert simulation.new_id() == 400
    assert simulation.place(d.CAR, (0, 0, 0), 0.0).id == 401
    run(simulation, 1)
    assert [car.pose[0] for car in cars] == pytest.approx([260] + [262] * 299)
    assert simulation.bodies()["id"].tolist() == [*range(101, 400), 401] == list(simulation.actors)


@pytest.mark.parametrize(
    "command",
    [
        lambda car: car.drive(Control(0, 0, math.nan)),
        lambda car: car.move_to((1, 2, 3), math.inf),
        lambda car: car.walk((1, 0), math.nan),
        lambda car: car.hold_velocity((1e300, 0)),
        lambda car: car.set_yaw_rate(math.nan),
    ],
)
def test_numbers_that_are_not_finite_change_nothing(simulation, command):
    car = car_at(simulation, 300)
    before = repr(simulation.bodies().tolist())
    with pytest.raises(InputError, match="finite"):
        command(car)
    assert repr(simulation.bodies().tolist()) == before


def test_lights_can_be_set_timed_frozen_and_restarted(simulation):
    signals, lights = simulation.signals, simulation.town.lights
    assert len(set(lights.ids)) == len(lights.ids) > 0
    first, second = (np.flatnonzero((lights.groups == 0) & (lights.phases == p))[0] for p in (0, 1))

    def after(seconds):
        run(simulation, seconds)
        return Light(signals.lights[first]), Light(signals.lights[second])

    assert after(4) == (Light.GREEN, Light.RED)
    assert signals.elapsed_s[[first, second]].tolist() == [4, 0]
    signals.set_duration(first, Light.GREEN, 1.5)
    assert signals.durations_s[first].tolist() == [1.5, 3, 2]
    assert after(2.9) == (Light.YELLOW, Light.RED)
    signals.set_colour(second, Light.OFF)
    signals.frozen = True
    assert after(30) == (Light.YELLOW, Light.OFF)
    signals.frozen = False
    assert after(1) == (Light.RED, Light.OFF)
    assert after(1.2) == (Light.RED, Light.GREEN)
    signals.restart(0)
    assert after(1.4) == (Light.GREEN, Light.RED)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_copy_goes_on_as_the_original_does_and_apart_from_it(simulation, duplicate):
    car_at(simulation, 280).open_door(LEFT)
    way = [(330, LANE_Y, 0), (260, LANE_Y, 0)]
    simulation.spawn_on_path(d.CAR, way, target_speed_mps=5)
    run(simulation, 1)
    twin, other = duplicate(simulation), duplicate(simulation)
    other.actors[1].drive(d.BRAKE)
    for each in (simulation, twin, other):
        run(each, 12)
    same = [
        repr(a.bodies().tolist()) == repr(b.bodies().tolist())
        for a, b in combinations((simulation, twin, other), 2)
    ]
    assert same == [True, False, False]
    assert twin.signals.lights.tolist() == simulation.signals.lights.tolist()
