"""What Bench2Drive's training and validation routes use, and its benchmark does not."""

import pytest

from ipad_sim.drivers import baseline
from ipad_sim.drivers.loop import drive
from ipad_sim.maps import load_town
from ipad_sim.scenarios import start_episode
from ipad_sim.scenarios.generator import generate_routes
from ipad_sim.world.state import ActorKind
from tests.scenarios.test_behaviours import make


@pytest.mark.parametrize("kind", ["EnterActorFlowV2", "PriorityAtJunction"])
def test_a_route_is_generated_and_the_expert_passes_it(kind):
    town = load_town("Millbrook")
    [route] = generate_routes(town, [kind], 1, 0)
    episode = start_episode(town, route)
    list(drive(episode, baseline("expert")))
    assert (episode.record().success, episode.record().scenarios[0].fired) == (True, True)


@pytest.mark.parametrize("prop", ["haybale", "haybalelb", "kiosk_01"])
def test_a_prop_hides_the_pedestrian(prop):
    episode = make("DynamicObjectCrossing", blocker_model=f"static.prop.{prop}")
    assert episode.state.actors.kinds.tolist() == [ActorKind.PROP]
