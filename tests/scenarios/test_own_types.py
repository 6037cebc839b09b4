"""The language that plugins write scenarios in."""

import math

import pytest

from ipad_sim import InputError
from ipad_sim.core.geometry import to_local
from ipad_sim.maps import load_town
from ipad_sim.scenarios import (
    CAR,
    AtJunction,
    Choice,
    Number,
    OnRoad,
    box,
    forever,
    scenario,
    start_episode,
)
from ipad_sim.scenarios.catalogue import town_for
from ipad_sim.scenarios.generator import generate_routes
from ipad_sim.scenarios.registry import DECLARED
from tests.scenarios.test_parametric import others, run


@pytest.fixture(autouse=True)
def _forget_types():
    yield
    DECLARED.forget(__name__)


def play(script, where, *, traffic=False):
    scenario("Own", where=where)(script)
    town = load_town(town_for("Own"))
    [route] = generate_routes(town, ["Own"], 1)
    return start_episode(town, route, background_traffic=traffic)


def test_a_leader_lasts_for_kilometres():
    def script(stage):
        stage.start_ego(35)
        stage.drive(stage.put_ahead(CAR, 30, left_m=0.4), 35)
        yield from stage.until_triggered()
        yield from forever()

    episode = play(script, OnRoad(2200, fastest=True))
    [leader] = others(episode)
    before = to_local(leader.pose, episode.ego.pose)
    run(episode, 60)
    assert to_local(leader.pose, episode.ego.pose) == pytest.approx(before, abs=1e-3)


def test_a_car_that_faces_the_ego_drives_towards_it_in_a_cleared_lane():
    def script(stage):
        stage.start_ego(5)
        stage.clear_lane(1)
        stage.drive(stage.put_ahead(CAR, 150, lane=1, turn_rad=math.pi), 10)
        yield from stage.until_triggered()
        yield from forever()

    episode = play(script, OnRoad(300, oncoming=True), traffic=True)
    [car] = others(episode)
    x, y, _ = to_local(car.pose, episode.ego.pose)
    run(episode, 8)
    assert to_local(car.pose, episode.ego.pose)[:2] == pytest.approx((x - 120, y), abs=1e-3)
    assert (y, others(episode)) == (pytest.approx(3.5), [car])


def test_something_stands_at_the_mouth_of_a_junction():
    def script(stage):
        stage.put_ahead(box(1, 1, 1), stage.gap_to_junction() - 2)
        yield from stage.until_triggered()
        yield from forever()

    episode = play(script, AtJunction(turns=["left"], control="lights"))
    place = episode.town.locate(*others(episode)[0].pose[:2], 0.0, within_m=30)
    assert not place.is_junction
    assert place.next(3)[0].is_junction


def divides_by_zero(stage):
    stage.put_ahead(CAR, 1 / 0)
    yield from stage.until_triggered()


def never_waits(stage):
    yield from forever()


def forgets_from(stage):
    yield stage.until_triggered()


def too_far(stage):
    stage.put_ahead(CAR, 90)
    yield from stage.until_triggered()


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (divides_by_zero, r"test_own_types.py:\d+: ZeroDivisionError"),
        (never_waits, "must first `yield from stage.until_triggered"),
        (forgets_from, r"test_own_types.py:\d+: write `yield from`"),
        (too_far, r"no place for Own .* needs \d+ m more of route"),
    ],
)
def test_a_faulty_set_up_is_named(script, message, monkeypatch):
    monkeypatch.setattr("ipad_sim.scenarios.generator.routes._ATTEMPTS", 5)
    with pytest.raises(InputError, match=message):
        play(script, OnRoad(50))


def test_a_script_that_fails_later_leaves_no_valid_result():
    def script(stage):
        yield from stage.until_triggered()
        raise SystemExit(0)

    episode = play(script, OnRoad(50))
    run(episode, 1)
    assert "SystemExit" in episode.record().invalid_reason


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: scenario("Accident", where=OnRoad())(never_waits), "one of Bench2Drive's"),
        (lambda: scenario("StoppedCar", where=OnRoad())(never_waits), "is taken"),
        (lambda: scenario("Own", where=OnRoad())(lambda stage: None), "must `yield from"),
        (lambda: scenario("Own", where=OnRoad(), a=Choice("x", ["x"]))(too_far), "does not fit"),
        (lambda: scenario("Own", where=OnRoad(), gap_m=5), "must be a Number"),
        (lambda: scenario("Own", where=OnRoad(), wetness=Number(1, 0, 2, "")), "cannot be called"),
        (lambda: scenario("Own", where="road"), "must be an OnRoad"),
        (lambda: Number(5, 10, 20, "m"), "default must lie"),
        (lambda: AtJunction(turns="left"), "must be a list"),
    ],
)
def test_a_faulty_declaration_is_refused(declare, message):
    with pytest.raises(InputError, match=message):
        declare()
