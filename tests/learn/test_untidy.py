"""The parked cars, litter and hesitant drivers of `ipad collect --untidy`."""

import numpy as np
import pytest

from ipad_eval.jobs.learn import labelling
from ipad_eval.jobs.learn.collect import collect
from ipad_eval.jobs.learn.settings import RIGS, Collecting
from ipad_eval.runner.job import Execution
from ipad_sim.core.geometry import to_local
from ipad_sim.datasets.episode_source import EpisodeSource
from ipad_sim.drivers.expert.driver import Expert
from ipad_sim.drivers.loop import Observer, drive
from ipad_sim.maps import LaneKind, load_town
from ipad_sim.scenarios import clutter, start_episode
from ipad_sim.scenarios.generator import generate_routes
from ipad_sim.scenarios.hesitation import Hesitation
from ipad_sim.world.actors import FLAT_M


def episode_of(kind, seed=0):
    town = load_town("Millbrook")
    return start_episode(town, generate_routes(town, [kind], 1, seed=5)[0], seed=seed)


@pytest.mark.parametrize("kind", ["ParkingExit", "ParkingCutIn", "ParkingCrossingPedestrian"])
def test_cars_park_in_parking_lanes_and_leave_the_scenario_its_room(kind):
    counts = []
    for seed in range(6):
        episode = episode_of(kind, seed)
        earlier = list(episode.simulation.actors.values())
        clutter.park_cars(episode, np.random.default_rng(seed))
        parked = [car for car in episode.simulation.actors.values() if car not in earlier]
        counts.append(len(parked))
        staged = [
            actor for actor in earlier if not episode.town.locate(*actor.pose[:2], within_m=1)
        ]
        assert staged
        for car in parked:
            assert episode.town.locate(*car.pose[:2], kinds=LaneKind.PARKING, within_m=0.3)
            assert min(np.hypot(*(car.pose - other.pose)[:2]) for other in staged) > 8
    assert min(counts) == 0
    assert 10 < max(counts) <= clutter.MOST_PARKED


def test_the_expert_gets_past_an_open_door_among_parked_cars():
    episode = episode_of("VehicleOpensDoorTwoWays")
    before = len(episode.simulation.actors)
    clutter.park_cars(episode, np.random.default_rng(0))
    assert len(episode.simulation.actors) > before + 5
    for _ in drive(episode, Expert()):
        pass
    assert episode.record().success


def test_litter_is_flat_and_only_in_the_picture():
    episode = episode_of("ControlLoss")
    litter = clutter.litter(episode, np.random.default_rng(0))
    assert litter.sizes_m[:, 2].max() < FLAT_M
    observers = [Observer(episode, RIGS["small"][:1], litter=each) for each in (None, litter)]
    shown = 0
    for step in drive(episode, Expert()):
        if step.replanned and not episode.done:
            plain, littered = (observer.observe().images["front"] for observer in observers)
            shown += (plain != littered).any()
        assert episode.state.actors.ids.min(initial=1) > 0
    assert shown > 5
    assert episode.record().success


def test_a_car_ahead_slows_for_no_reason_and_then_drives_on():
    def slowest_leader_mps(hesitant):
        episode = episode_of("ControlLoss")
        hesitation, speeds_mps = Hesitation(episode, np.random.default_rng(1)), []
        for _ in drive(episode, Expert()):
            if hesitant:
                hesitation.step()
            actors = episode.state.actors
            ahead_m, left_m, _ = to_local(actors.poses, episode.ego_centre).T
            leads = (ahead_m > 0) & (ahead_m < 30) & (abs(left_m) < 1.5)
            if episode.progress_m > 15:
                speeds_mps += actors.speeds_mps[leads].tolist()
        assert episode.record().success
        return min(speeds_mps)

    assert slowest_leader_mps(True) <= 3 < slowest_leader_mps(False)


def test_an_untidy_episode_labels_its_parked_cars(tmp_path, monkeypatch):
    monkeypatch.setattr(labelling, "MAX_DRIVE_S", 1.0)
    routes = generate_routes(load_town("Millbrook"), ["ParkingCutIn"], 3, seed=5)
    options = {"towns": None, "student": None, "seed": 0, "execution": Execution(workers=0)}
    counts = []
    for untidy in (False, True):
        out = tmp_path / str(untidy)
        assert collect(routes, out, settings=Collecting(untidy=untidy), **options)
        counts.append(sum(len(each.recording.actor_kinds) for each in EpisodeSource(out).episodes))
    assert counts[1] > counts[0] + 10
