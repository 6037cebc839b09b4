"""Planners that are told their surroundings, and those that work the pedals."""

from itertools import islice

import numpy as np
import pytest
import shapely
from typer.testing import CliRunner

from examples.rules import Rules
from ipad_eval.cli.app import app
from ipad_eval.results.reading import read_results
from ipad_sim import Control, InputError, ObjectKind, Planner, Signal
from ipad_sim.core.errors import PlannerError
from ipad_sim.core.geometry import to_world
from ipad_sim.core.planning import check_declarations, refuse_extra_inputs, require_plan
from ipad_sim.core.surroundings import SIGHTS
from ipad_sim.datasets.navsim.dataset import Dataset
from ipad_sim.datasets.navsim.lookout import LogLookout
from ipad_sim.datasets.navsim.splits import read_split
from ipad_sim.drivers.lookout import Lookout
from ipad_sim.drivers.loop import drive
from ipad_sim.maps import find_routes, load_town, read_routes
from ipad_sim.scenarios import start_episode
from ipad_sim.world.actors import Body
from ipad_sim.world.state import ActorKind


def start(kind, **options):
    (route,) = [r for r in read_routes(find_routes("all")) if r.scenarios[0].type == kind]
    return start_episode(load_town(route.town), route, **options)


class Pedals(Planner):
    replan_period_s = 0.25

    def __init__(self, answer):
        self.answer, self.seen = answer, []

    def plan(self, observation):
        self.seen.append(observation)
        return self.answer


def test_an_object_is_given_in_the_ego_frame_with_its_own_velocity():
    episode = start("ControlLoss", background_traffic=False)
    ego = episode.state.ego
    place = to_world(np.array([20.0, 3.0, np.pi / 2]), ego.pose)
    walker = episode.simulation.spawn(
        Body(ActorKind.WALKER, (0.5, 0.6, 1.8)), place, ego.elevation_m
    )
    walker.walk(np.array([np.cos(place[2]), np.sin(place[2])]), 1.5)
    for _ in range(20):
        episode.step(Control(0, 0, 1))
    objects = Lookout(episode, ()).objects()
    (row,) = np.flatnonzero(objects.ids == walker.id)
    assert objects.kinds[row] == ObjectKind.PEDESTRIAN
    np.testing.assert_allclose(objects.poses[row], [20, 4.5, np.pi / 2], atol=0.3)
    np.testing.assert_allclose(objects.velocities_mps[row], [0, 1.5], atol=1e-6)
    np.testing.assert_allclose(objects.sizes_m[row], [0.5, 0.6, 1.8])


def assert_route_runs_on_its_lanes(lanes, route):
    ground = shapely.union_all(
        [shapely.Polygon(each.outline).buffer(0.3) for each in lanes if each.on_route]
    )
    assert shapely.contains_xy(ground, *route.poses[:40, :2].T).all()
    np.testing.assert_allclose(np.hypot(*np.diff(route.poses[2:, :2], axis=0).T), 1, atol=0.1)


def test_the_route_runs_on_the_lanes_that_are_marked_as_its_own():
    seen = Lookout(start("SignalizedJunctionLeftTurn"), SIGHTS).read()
    assert_route_runs_on_its_lanes(seen["lanes"], seen["route"])
    assert {lane.in_junction for lane in seen["lanes"]} == {True, False}
    assert not all(lane.on_route for lane in seen["lanes"])
    assert 5 < seen["route"].speed_limits_mps[0] < 30


@pytest.mark.parametrize(
    ("kind", "signal"),
    [
        ("VanillaSignalizedTurnEncounterRedLight", Signal.RED),
        ("VanillaNonSignalizedTurnEncounterStopsign", Signal.STOP_SIGN),
        ("HardBreakRoute", None),
    ],
)
def test_the_rule_based_example_stops_for_what_it_is_told_of(kind, signal):
    episode = start(kind)
    steps = list(drive(episode, Rules()))
    assert episode.record().success
    assert all(step.observation.lanes is None for step in steps)
    standing = [step.observation for step in steps[40:] if step.state.ego.speed_mps < 0.05]
    assert standing
    if signal:
        assert any(list(each.signals.states[:1]) == [signal] for each in standing)


def test_pedals_are_clipped_and_held_between_calls():
    episode, planner = start("ControlLoss"), Pedals(Control(np.float32(0), 7, -1))
    steps = list(islice(drive(episode, planner), 20))
    assert {(step.control, step.plan) for step in steps} == {(Control(0.0, 1.0, 0.0), None)}
    assert len(planner.seen) == 4
    assert planner.seen[0].objects is None
    assert episode.state.ego.speed_mps > 3


@pytest.mark.parametrize("answer", [Control(0, np.nan, 0), Control("left", 0, 0), (0, 1, 0)])
def test_other_pedals_are_the_planners_fault(answer):
    with pytest.raises(PlannerError, match="Control"):
        next(drive(start("ControlLoss"), Pedals(answer)))


def test_what_cannot_be_given_is_refused():
    planner = Pedals(Control(0, 0, 0))
    for wrong in ("objects", ("object",)):
        planner.sees = wrong
        with pytest.raises(InputError, match="sees must be a tuple"):
            check_declarations(planner)
    with pytest.raises(InputError, match="declares objects and signals and route"):
        refuse_extra_inputs(Rules(), "in CARLA")
    with pytest.raises(InputError, match="NAVSIM needs a Plan"):
        require_plan(planner.answer, "NAVSIM")


def test_logs_give_the_same_kinds_of_thing(reference):
    dataset = Dataset.at(reference / "navsim")
    moments = dataset.select(read_split("golden", dataset.root)).moments
    red_lights = 0
    for moment in moments[::4]:
        seen = LogLookout(dataset, moment).read(SIGHTS)
        assert_route_runs_on_its_lanes(seen["lanes"], seen["route"])
        logged = moment.log.annotations(moment.frame).objects
        pose = moment.log.frames().ego_states[moment.frame, :3]
        np.testing.assert_allclose(
            to_world(seen["objects"].poses, pose)[:, :2], logged.poses[:, :2]
        )
        assert len(set(seen["objects"].ids)) == len(set(logged.ids))
        for line, distance_m in zip(
            seen["signals"].poses, seen["signals"].distances_m, strict=True
        ):
            red_lights += 1
            assert np.hypot(*(seen["route"].poses[round(distance_m)] - line)[:2]) < 0.6
    assert red_lights


def test_the_example_beats_constant_velocity_on_logs_and_its_run_says_what_it_saw(
    reference, tmp_path
):
    found = {}
    for planner in ("examples.rules:Rules", "constant-velocity"):
        out = tmp_path / planner[0]
        options = [
            "--data",
            reference / "navsim",
            "--split",
            "golden",
            "--workers",
            0,
            "--no-pictures",
        ]
        words = ["score", "--planner", planner, "--out", out, *options]
        assert CliRunner().invoke(app, list(map(str, words))).exit_code == 0
        found[planner[0]] = read_results(out)
    rules, plain = (np.mean([each.score for each in found[name].results]) for name in "ec")
    assert rules > plain + 0.1
    assert (found["e"].given, found["c"].given) == (("objects", "signals", "route"), ())
    assert any("leaderboard" in text for text in found["e"].warnings)
