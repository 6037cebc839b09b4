"""Plain causes, of drives that were staged to go wrong in one known way."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ipad_eval.backends.replays import Film
from ipad_eval.results.circumstances import with_circumstances
from ipad_eval.results.drive_causes import mishaps, plain_cause
from ipad_eval.results.drives import drives_of, read_stored, stored
from ipad_eval.results.standstills import find_standstill
from ipad_eval.runner.job import Attempt, Outcome
from ipad_eval.runner.store import Run
from ipad_sim import Control
from ipad_sim.core.geometry import arc_lengths
from ipad_sim.episode.records import DriveResult, Event, Infraction, Measures, Scores, Status
from ipad_sim.scenarios import ADULT, CAR, CYCLIST, VAN
from ipad_sim.scenarios.bodies import CONE
from ipad_sim.world.state import Light
from tests.closed_loop.staged import empty_road, put, recorded, send

GO, ROLL, STOP = Control(0, 1, 0), Control(0, 0.3, 0), Control(0, 0, 1)


def explained(episode, control_at):
    recorder = recorded(episode, control_at)
    result = with_circumstances(episode.record(), recorder.drive())
    assert read_stored(stored(result), "") == result
    return result, recorder


@pytest.mark.parametrize(
    ("stage", "words"),
    [
        (lambda e: put(e, VAN, 20), "Hit a parked van at"),
        (lambda e: put(e, CONE, 20), "Hit a traffic cone at"),
        (lambda e: put(e, ADULT, 20), "Hit a standing pedestrian at"),
        (lambda e: send(e, CYCLIST, (12, 0), (60, 0), 2), "Hit a cyclist ahead at"),
        (lambda e: send(e, CAR, (40, 0), (0, 0), 8), "Hit an oncoming car at"),
        (lambda e: send(e, CAR, (-20, 0), (90, 0), 20), "Was hit from behind by a car at"),
        (lambda e: send(e, CAR, (20, 4), (20, -9), 2), "Hit a car crossing from the left at"),
        (lambda e: send(e, CAR, (20, -4), (20, 9), 2), "Hit a car crossing from the right at"),
        (lambda e: send(e, CAR, (0, 4), (50, -3), 9), "Collided with a car on its left at"),
    ],
)
def test_a_collision_names_what_was_hit_and_how(stage, words):
    episode = empty_road(max_steps=70)
    episode.ego.speed_mps, other = 8, stage(episode)
    result, _ = explained(episode, lambda _: Control(0, 0.5, 0))
    first = mishaps(result)[0]
    assert first.words.startswith(words)
    assert (first.actor_id, first.time_s) == (other.id, result.events[0].time_s)
    assert 7 < float(re.search(r"doing (.*) m/s", first.words)[1]) < 11


def test_oncoming_traffic_stays_that_in_a_left_turn():
    episode = empty_road(max_steps=60)
    episode.ego.speed_mps = 6
    send(episode, CAR, (27, 6), (-9, 6), 9)
    result, recorder = explained(episode, lambda _: Control(0.45, 0.4, 0))
    turn = recorder.states[round(20 * result.events[0].time_s)].ego.pose - episode.plan.poses[0]
    assert np.cos(turn[2]) < 0.6
    assert "an oncoming car" in plain_cause(result)


@pytest.mark.parametrize(
    ("stage", "words"),
    [
        (lambda e: put(e, CAR, 30), "behind a parked car"),
        (lambda e: put(e, CONE, 30), "before a traffic cone"),
        (lambda e: put(e, CAR, 30, left_m=3.5), "with nothing in its way"),
        (lambda e: put(e, CAR, -10), "with nothing in its way"),
    ],
)
def test_a_stop_is_told_and_filmed_where_it_began(stage, words):
    episode = empty_road(max_steps=600)
    stage(episode)
    episode.ego.speed_mps = 5
    result, recorder = explained(episode, lambda time_s: ROLL if time_s < 3.5 else STOP)
    assert result.status is Status.OUT_OF_TICKS
    assert plain_cause(result) == f"Stopped at 4 s {words} and never moved again."
    steps = Film(episode, recorder, mishaps(result), (), blank_cameras=False).around_failures()
    assert steps[0] < result.standstill.time_s * 20 < steps[-1] < 100


@pytest.mark.parametrize(
    ("colour", "words"), [(Light.RED, "light and"), (Light.GREEN, "light, stayed there on green")]
)
def test_a_wait_at_a_light_says_whether_it_could_have_gone(colour, words):
    episode = empty_road("SignalizedJunctionLeftTurn", max_steps=450)
    signals = episode.route_signals
    point = np.searchsorted(episode.plan.distances_m, signals.light_distances_m[0] - 5)
    episode.move_ego(episode.plan.poses[point], episode.plan.elevations_m[point])
    with episode.simulation.signals.held({int(signals.lights[0]): colour}):
        result, _ = explained(episode, lambda _: STOP)
    assert f"at a traffic {words}" in plain_cause(result)


def drove(*legs):
    """`find_standstill` of a straight drive, from pairs of seconds and speed."""
    speeds = np.concatenate([np.full(20 * seconds, float(speed)) for seconds, speed in legs])
    points = np.outer(speeds.cumsum() / 20, (1, 0))
    assert arc_lengths(points)[-1] == pytest.approx(speeds[1:].sum() / 20)
    return find_standstill(np.arange(len(speeds)) / 20, points, speeds)


@pytest.mark.parametrize(
    ("legs", "sentence"),
    [
        ([(200, 0)], "Stood at the start and never moved."),
        ([(5, 9), (15, 0), (1, 5), (179, 0)], "Stopped at 21 s and never moved again."),
        ([(9, 9), (191, 0.03)], "Stopped at 9 s and crept only 6 m further."),
        ([(9, 5), (180, 0), (11, 5)], "Stopped at 9 s and waited 180 s, then ran out of time."),
        ([(200, 0.6)], "Ran out of time at 200 s, after 120 of 300 m."),
        ([(190, 0.6), (10, 0)], "Ran out of time at 200 s, after 120 of 300 m."),
    ],
)
def test_each_way_of_running_out_of_time(legs, sentence):
    result = DriveResult("a", Status.OUT_OF_TICKS, Scores(40, 1, 40), measures=Measures(300, 200))
    assert plain_cause(replace(result, standstill=drove(*legs))) == sentence


def test_the_evaluators_results_are_told_without_reading_its_messages():
    kinds = [each for each in Infraction if each is not Infraction.MIN_SPEED]
    events = [Event(kind, None, None, "unread") for kind in kinds]
    done = DriveResult("a", Status.COMPLETED, Scores(100, 1, 100))
    assert plain_cause(done) == ""
    sentences = {plain_cause(replace(done, events=(event,))) for event in events}
    assert len(sentences) == len(kinds)
    assert not any(re.search("_|None|unread", each) for each in sentences)

    stuck = replace(done, status=Status.BLOCKED, scores=Scores(50, 1, 9), measures=Measures(80, 71))
    assert plain_cause(replace(stuck, events=(events[3], events[2], events[4], events[9]))) == (
        "Collided with a vehicle; was counted as stuck at 71 s, after 40 of 80 m; 2 more incidents."
    )
    assert plain_cause(replace(done, status=Status.AGENT_CRASHED)) == "Failed - Agent crashed"


def test_a_run_without_stored_drives_finds_the_stop_in_its_trace(tmp_path):
    trial = {"route": "1", "repetition": 0}
    run = Run(Path(tmp_path), "drive", {}, {"trials": {"1": trial}}, ["1"])
    result = DriveResult("1", Status.OUT_OF_TICKS, Scores(40, 1, 40), measures=Measures(300, 200))
    rows = [f"{step / 20},{min(step, 180) / 4},0,0,{5 * (step < 180)}" for step in range(4000)]
    trace = "\n".join(["heading", *rows]).encode()
    run.add(0, Attempt("1", Outcome(stored(result), {"traces/1.csv": trace})))
    assert plain_cause(*drives_of(run)) == "Stopped at 9 s and never moved again."
