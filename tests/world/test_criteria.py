import numpy as np
import pytest

from ipad_sim.core.geometry import to_world
from ipad_sim.core.vehicle import Control
from ipad_sim.episode.records import Infraction, Status
from ipad_sim.world.actors import Body
from ipad_sim.world.state import ActorKind, Light
from tests.world import driving as d


def test_a_clean_drive_succeeds_and_logs_speed_checkpoints():
    episode = d.make_episode(d.STREET)
    d.drive(episode)
    record = episode.record()
    assert (record.status, record.success, record.events) == (Status.COMPLETED, True, ())
    assert (record.scores.score_route, record.scores.score_composed) == (100, 100)
    assert 19 <= len(record.measures.speed_percentages) <= 21
    assert record.simulator == "embedded"
    assert record.measures.duration_s == episode.time_s


def test_speed_checkpoints_compare_with_the_traffic():
    episode = d.make_episode(d.STREET, traffic=True)
    episode.traffic.oncoming = False
    ego = traffic = 0.0
    while not (percentages := episode.record().measures.speed_percentages):
        state = episode.step(d.pursue(episode, 3.0))
        ego, traffic = ego + state.ego.speed_mps, traffic + state.actors.speeds_mps.mean()
    assert percentages == pytest.approx([100 * ego / traffic], abs=0.5)


@pytest.mark.parametrize(
    ("kind", "infraction", "penalty"),
    [
        (ActorKind.WALKER, Infraction.COLLISION_PEDESTRIAN, 0.5),
        (ActorKind.CAR, Infraction.COLLISION_VEHICLE, 0.6),
        (ActorKind.BICYCLE, Infraction.COLLISION_VEHICLE, 0.6),
        (ActorKind.BARRIER, Infraction.COLLISION_LAYOUT, 0.65),
    ],
)
def test_pushing_against_one_thing_is_one_collision(kind, infraction, penalty):
    episode = d.make_episode(d.STREET)
    actor = d.place(episode, Body(kind, (1.0, 1.0, 1.5)), 20)
    d.drive(episode, 12)
    record = episode.record()
    (event,) = record.events
    assert (event.kind, event.actor_id, event.actor_kind) == (
        infraction,
        actor.id,
        kind.name.lower(),
    )
    assert record.scores.score_penalty == penalty
    assert episode.progress_m == pytest.approx(20 - 0.5 - 2.446, abs=0.5)
    x, y, _ = event.position_m
    assert f"and id={actor.id} at (x={round(x, 3)}, y={round(-y, 3)}, z=" in event.message


@pytest.mark.parametrize(("apart_m", "count"), [(3, 1), (12, 2)])
def test_collisions_within_five_metres_count_once(apart_m, count):
    episode = d.make_episode(d.STREET)
    actors = [d.place(episode, Body(ActorKind.CONE, (0.4, 0.4, 0.7)), 20 + m) for m in (0, apart_m)]
    while episode.progress_m < 45:
        episode.step(d.pursue(episode))
        for actor in actors:
            if actor.id in episode.touched_ids:
                actor.remove()
    assert all(actor.id in episode.touched_ids for actor in actors)
    assert d.infractions(episode) == [Infraction.COLLISION_LAYOUT] * count


def test_being_hit_while_standing_is_no_infraction():
    episode = d.make_episode(d.STREET)
    car = episode.simulation.spawn_on_path(
        d.CAR, d.path(episode, (20, 0), (-20, 0)), target_speed_mps=10
    )
    start = episode.ego_centre
    d.drive(episode, 5, speed_mps=0)
    assert car.id in episode.touched_ids
    assert d.infractions(episode) == []
    assert car.pose[0] - start[0] > (4.5 + 4.892) / 2 - 0.05
    np.testing.assert_allclose(episode.ego_centre, start, atol=0.05)


@pytest.mark.parametrize("colour", Light)
def test_only_red_lights_are_run(colour):
    episode = d.make_episode(d.LIGHTS)
    (light,) = episode.route_signals.lights
    d.fix_light(episode, light, colour)
    d.drive(episode)
    record = episode.record()
    assert d.infractions(episode) == [Infraction.RED_LIGHT] * (colour is Light.RED)
    assert record.scores.score_composed == (70 if colour is Light.RED else 100)
    assert all(event.actor_id == light for event in record.events)


def test_the_tail_decides_whether_a_light_was_run():
    episode = d.make_episode(d.LIGHTS)
    (light,), (line_m,) = episode.route_signals.lights, episode.route_signals.light_distances_m
    d.fix_light(episode, light, Light.RED)
    d.drive(episode, 16, stop_m=line_m + 1)
    assert episode.progress_m > line_m
    assert d.infractions(episode) == []
    d.drive(episode, 3)
    assert d.infractions(episode) == [Infraction.RED_LIGHT]


@pytest.mark.parametrize(("short_m", "honoured"), [(1, True), (3, True), (6, False), (-4, False)])
def test_a_stop_counts_only_inside_the_zone(short_m, honoured):
    episode = d.make_episode(d.ALL_STOP)
    (zone_m,) = episode.route_signals.stop_distances_m
    d.drive(episode, 15, stop_m=zone_m - short_m)
    assert episode.state.ego.speed_mps == 0
    d.drive(episode)
    assert episode.route_signals.stops_honoured.tolist() == [honoured]
    assert d.infractions(episode) == [Infraction.STOP_SIGN] * (not honoured)
    assert episode.record().scores.score_composed == (100 if honoured else 80)


@pytest.mark.parametrize(
    ("ends", "left_m", "check_wrong_way", "outside"),
    [
        (d.STREET, 3.5, True, True),
        (d.STREET, 3.5, False, False),
        (d.STREET, -2.0, True, False),
        (d.STREET, -2.6, False, True),
        (d.PARKING, -2.8, True, False),
    ],
    ids=["oncoming lane", "allowed", "within the margin", "shoulder", "parking lane"],
)
def test_leaving_the_lanes_costs_its_share_of_the_route(ends, left_m, check_wrong_way, outside):
    episode = d.make_episode(ends)
    episode.criteria.check_wrong_way = check_wrong_way
    d.drive(episode, until_m=30)
    states = d.drive(episode, until_m=90, left_m=left_m) + d.drive(episode)
    record = episode.record()
    assert record.success != outside
    if outside:
        (event,) = record.events
        metres = event.distance_m
        assert metres == float(event.message.split(" ")[8])  # Where the official tools look.
        x, y = to_world(np.array([1.4, 0]), np.array([state.ego.pose for state in states])).T
        off = x[(y > 0) | (y < -3.5 - 0.5)]
        assert metres == pytest.approx(off.max() - off.min(), abs=1.5)
        assert record.scores.score_composed == pytest.approx(100 - metres / 1.48, abs=0.7)


def test_thirty_metres_from_the_route_ends_it():
    episode = d.make_episode(d.STREET)
    d.drive(episode, left_m=60)
    assert episode.record().status == Status.DEVIATED
    assert abs(episode.ego_centre[1] - d.STREET[0][1]) == pytest.approx(30, abs=0.5)
    assert Infraction.ROUTE_DEVIATION in d.infractions(episode)


def test_a_third_of_the_route_at_fifteen_metres_ends_it():
    episode = d.make_episode(d.STREET)
    d.drive(episode, left_m=-20)
    assert episode.record().status == Status.DEVIATED
    assert abs(episode.ego_centre[1] - d.STREET[0][1]) < 23
    assert 0.3 < episode.progress_m / episode.plan.length_m < 0.45


@pytest.mark.parametrize(
    ("check", "status", "seconds"),
    [(True, Status.BLOCKED, 60.05), (False, Status.OUT_OF_TICKS, 200.0)],
)
def test_standing_still_ends_the_route(check, status, seconds):
    episode = d.make_episode(d.STREET)
    episode.criteria.check_blocked = check
    while not episode.done:
        episode.step(d.BRAKE)
    assert (episode.record().status, episode.time_s) == (status, seconds)
    assert d.infractions(episode) == [Infraction.BLOCKED] * check


def test_a_route_that_runs_out_of_ticks_keeps_its_partial_score():
    episode = d.make_episode(d.STREET)
    d.drive(episode, speed_mps=0.4)
    record = episode.record()
    assert (record.status, record.success) == (Status.OUT_OF_TICKS, False)
    share = 100 * episode.progress_m / episode.plan.length_m
    assert 45 < record.scores.score_composed == pytest.approx(share, abs=1)


@pytest.mark.parametrize(
    "kind", [Infraction.YIELD_TO_EMERGENCY_VEHICLE, Infraction.SCENARIO_TIMEOUT]
)
def test_scenarios_report_their_own_infractions(kind):
    episode = d.make_episode(d.STREET)
    episode.step(Control(0, 1, 0))
    episode.criteria.report(kind)
    d.drive(episode)
    record = episode.record()
    assert (record.scores.score_composed, record.success) == (70, False)
    assert [event.kind for event in record.events] == [kind]
