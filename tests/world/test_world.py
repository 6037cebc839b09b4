import json
import math
from dataclasses import astuple, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import dynamics as fit
from ipad_sim import InputError, scenarios
from ipad_sim.core import dynamics
from ipad_sim.core.vehicle import Control
from ipad_sim.episode.hazard import Scenario, SetupError
from ipad_sim.episode.records import Status
from ipad_sim.maps import ScenarioSpec, load_town, read_routes
from ipad_sim.scenarios import start_episode
from tests.world import driving as d


def trace(ends, seed):
    states = d.drive(d.make_episode(ends, traffic=True, seed=seed), 15, speed_mps=5)
    return [
        np.asarray(array).tobytes()
        for state in states
        for array in (*astuple(state.ego), *astuple(state.actors), state.lights)
    ]


def test_a_seed_gives_the_same_trace_whatever_ran_before():
    first = trace(d.AVENUE, 1)
    trace(d.ALL_STOP, 1)
    assert trace(d.AVENUE, 2) != first
    assert trace(d.AVENUE, 1) == first


def test_later_steps_leave_a_state_as_it_was():
    episode = d.make_episode(d.AVENUE, traffic=True)
    state = d.drive(episode, 1)[-1]
    copy = astuple(state)
    d.drive(episode, 16, speed_mps=3)
    np.testing.assert_equal(astuple(state), copy)


@given(st.floats(0, 35), st.floats(-6, 1.5), st.floats(-0.28, 0.28))
def test_the_inverse_dynamics_give_what_is_asked(speed, push, curvature):
    assert dynamics.acceleration(speed, *dynamics.pedals_for(push, speed)) == pytest.approx(
        push, abs=1e-9
    )
    assert dynamics.curvature(dynamics.steer_for(curvature)) == pytest.approx(curvature)


def test_steering_left_turns_left_on_the_wanted_circle():
    simulation, car = d.car_on_a_plain(5.0)
    car.drive(Control(dynamics.steer_for(1 / 20), *dynamics.pedals_for(0.0, 5.0)))
    for _ in range(200):
        simulation.step()
        x, y, _ = car.as_ego().pose
        assert math.hypot(x, y - 20) == pytest.approx(20, abs=0.01)


def test_the_pedals_reproduce_the_drives_logged_in_carla(reference):
    simulation, car = d.car_on_a_plain()
    for rows, steps in zip(fit.windows(fit.load_drives(reference)), (20, 5), strict=True):
        errors = []
        for throttle, brake, speed, logged in rows:
            car.speed_mps = max(speed, 0.0)
            car.drive(Control(0, throttle, brake))
            for _ in range(steps):
                simulation.step()
            errors.append(car.speed_mps - logged)
        assert fit.rms(np.array(errors)) < 0.4


def test_the_ego_climbs_with_the_road_and_dives_when_braking():
    episode = d.make_episode(d.HILL)
    before, state = d.drive(episode, until_m=80)[-2:]
    assert state.ego.elevation_m == pytest.approx(
        episode.town.locate(*state.ego.pose[:2]).elevation_m, abs=0.01
    )
    grade = (state.ego.elevation_m - before.ego.elevation_m) / (state.ego.speed_mps * 0.05)
    assert 0.01 < grade == pytest.approx(state.ego.pitch_rad, abs=0.002)
    braking = [episode.step(d.BRAKE) for _ in range(5)]
    assert braking[-1].ego.pitch_rad < grade - 0.01


def test_things_on_another_level_do_not_collide():
    episode = d.make_episode(d.STREET)
    *pose, z = d.on_route(episode, 20)
    overhead = episode.simulation.place(d.CAR, pose, z + 6)
    d.drive(episode, until_m=40)
    assert overhead.id not in episode.touched_ids


def test_actor_paths_foretell_where_actors_go():
    episode = d.make_episode(d.STREET)
    bent = np.concatenate([d.path(episode, (20, 0), (30, 0)), d.path(episode, (40, 8), (40, 30))])
    car = episode.simulation.spawn_on_path(d.CAR, bent, target_speed_mps=5, speed_mps=5)
    parked = d.place(episode, d.CAR, 60)
    foretold = episode.actor_paths([0, 20, 500])
    assert episode.actor_target_speeds_mps.tolist() == [5, 0]
    np.testing.assert_allclose(foretold[1, 1], parked.pose + np.array([20, 0, 0]), atol=1e-6)
    for _ in range(80):
        episode.step(d.BRAKE)
    np.testing.assert_allclose(car.pose, foretold[0, 1], atol=1e-6)
    d.drive(episode, 8, speed_mps=0)
    np.testing.assert_allclose(car.pose, foretold[0, 2], atol=0.01)


def test_an_actor_can_vanish_at_the_end_of_its_path():
    episode = d.make_episode(d.STREET)
    car = episode.simulation.spawn_on_path(
        d.CAR, d.path(episode, (20, 0), (30, 0)), target_speed_mps=9, vanish=True
    )
    d.drive(episode, 4, speed_mps=0)
    assert (car.alive, len(episode.state.actors.ids)) == (False, 0)
    assert d.place(episode, d.CAR, 60).id > car.id
    assert car.remaining_m == 0


@pytest.mark.parametrize(
    "way", [[], [(0, 0, 0)], [(1, 1, 0), (1, 1, 5)], [(0, 0), (9, 9)], [(0, 0, 0), (np.nan, 1, 0)]]
)
def test_unusable_paths_are_refused(way):
    episode = d.make_episode(d.STREET)
    with pytest.raises(InputError, match="path must"):
        episode.simulation.spawn_on_path(d.CAR, way, target_speed_mps=1)
    assert list(episode.simulation.actors.values()) == [episode.ego]


def test_controls_are_clipped_and_must_be_finite():
    wild, tame = d.make_episode(d.STREET), d.make_episode(d.STREET)
    np.testing.assert_equal(
        astuple(wild.step(Control(9, 9, -9)).ego), astuple(tame.step(Control(1, 1, 0)).ego)
    )
    with pytest.raises(InputError, match="finite"):
        wild.step(Control(math.nan, 0, 0))


def test_noise_disturbs_one_step():
    episode = d.make_episode(d.STREET)
    d.drive(episode, 2)
    episode.disturb(steer=0.5)
    assert episode.step(Control(0, 0.5, 0)).ego.yaw_rate_radps > 0.5
    assert episode.step(Control(0, 0.5, 0)).ego.yaw_rate_radps == 0


def spec(x, kind="Probe", y=d.STREET[0][1]):
    return ScenarioSpec(kind, f"{kind}_1", np.array([x, y, 0.0]), 0.0)


class Probe(Scenario):
    def __init__(self, episode, _):
        self.episode = episode

    def run(self):
        self.fired = True
        self.episode.started_m = self.episode.progress_m
        while True:
            yield

    def finish(self):
        self.episode.finished = True


def test_a_scenario_runs_from_its_trigger_and_the_record_says_so(monkeypatch):
    monkeypatch.setattr(scenarios.catalogue, "build", Probe)
    episode = d.make_episode(d.STREET, scenarios=[spec(300)])
    d.drive(episode, until_m=40)
    assert [(s.set_up, s.fired) for s in episode.record().scenarios] == [(True, False)]
    d.drive(episode)
    assert [(s.set_up, s.fired) for s in episode.record().scenarios] == [(True, True)]
    assert 47 < episode.started_m < 50
    assert episode.finished


@pytest.mark.parametrize(
    ("bad", "cause"),
    [(spec(300, "Meteor"), "Meteor"), (spec(300, "ControlLoss", y=30), "trigger point")],
)
def test_a_scenario_that_cannot_be_set_up_makes_the_route_invalid(bad, cause):
    episode = d.make_episode(d.STREET, scenarios=[bad])
    record = episode.record()
    assert episode.done
    assert (record.valid, record.success, record.scores.score_composed) == (False, False, 0)
    assert [(s.set_up, s.fired, cause in s.failure) for s in record.scenarios] == [
        (False, False, True)
    ]
    assert cause in record.invalid_reason
    with pytest.raises(InputError, match="has ended"):
        episode.step(d.BRAKE)


def test_a_scenario_that_fails_on_the_way_forfeits_the_score(monkeypatch):
    class Failing(Probe):
        def run(self):
            yield
            raise SetupError("no room")

    monkeypatch.setattr(scenarios.catalogue, "build", Failing)
    episode = d.make_episode(d.STREET, scenarios=[spec(300)])
    d.drive(episode)
    record = episode.record()
    assert (record.status, record.scores.score_route) == (Status.SIMULATION_CRASHED, 0)
    assert "no room" in record.invalid_reason


def test_route_lengths_are_those_recorded_in_carla(reference):
    carla = reference / "carla"
    published = json.loads((carla / "results/tfpp/merged.json").read_text())
    lengths = {
        r["route_id"]: r["meta"]["route_length"] for r in published["_checkpoint"]["records"]
    }
    routes = [r for r in read_routes(carla / "routes/bench2drive220.xml") if r.town == "Town01"]
    assert len(routes) == 4
    for route in routes:
        town = load_town(route.town, carla / "towns")
        record = start_episode(town, replace(route, scenarios=())).record()
        assert record.measures.route_length_m == pytest.approx(
            lengths[f"RouteScenario_{route.id}_rep0"], abs=0.05
        )
