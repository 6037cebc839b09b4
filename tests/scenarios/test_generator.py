import re
import shlex
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from ipad_eval.cli import routes as command
from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import Command
from ipad_sim.maps import load_town, plan_route, read_routes, write_routes
from ipad_sim.scenarios import SCENARIO_TYPES, start_episode
from ipad_sim.scenarios.generator import generate_across, generate_routes

DOCS = Path(__file__).parents[2] / "docs" / "scenarios.md"


@pytest.fixture(scope="module")
def town():
    return load_town("Millbrook")


def test_routes_of_every_type_set_up_after_being_written(town, tmp_path):
    write_routes(tmp_path / "routes.xml", generate_routes(town, SCENARIO_TYPES, 88, 5))
    routes = read_routes(tmp_path / "routes.xml")
    assert set(Counter(route.scenarios[0].type for route in routes).values()) == {2}
    assert len({route.weather for route in routes}) == 88
    for route in routes:
        episode = start_episode(town, route, background_traffic=False)
        kind = route.scenarios[0].type
        assert not episode.done
        assert 50 <= episode.plan.length_m <= 220
        assert "LeftTurn" not in kind or Command.LEFT in episode.plan.commands
        assert "RightTurn" not in kind or Command.RIGHT in episode.plan.commands
        assert "Stopsign" not in kind or len(episode.route_signals.stop_signs)
        if "Signalized" in kind:
            assert bool(len(episode.route_signals.lights)) == ("NonSignalized" not in kind)


def test_a_route_depends_on_its_seed_and_not_on_what_else_is_asked_for(town):
    def second_accident(types, count, seed):
        routes = generate_routes(town, types, count, seed)
        route = next(route for route in routes if route.id == "Accident.2")
        return route.keypoints.tolist(), route.scenarios[0].parameters, route.weather

    alone = second_accident(["Accident"], 2, 1)
    assert second_accident(["ControlLoss", "Accident"], 6, 1) == alone
    assert second_accident(["Accident"], 2, 2) != alone


def test_routes_keep_clear_of_those_to_avoid(town):
    def points(routes):
        return np.concatenate([plan_route(town, route).poses[:, :2] for route in routes])

    types = ["ParkingCutIn", "SignalizedJunctionLeftTurn"]
    taken = generate_routes(town, types, 6)
    fresh = generate_routes(town, types, 6, avoid=taken)
    assert np.linalg.norm(points(taken)[:, None] - points(fresh), axis=-1).min() >= 30


def test_a_type_goes_to_the_towns_that_have_a_place_for_it(town, reference):
    village = load_town("Town01", reference / "carla" / "towns")
    routes = generate_across({village: 1000, town: 1}, ["HighwayExit", "T_Junction"], 4)
    assert {(route.scenarios[0].type, route.town) for route in routes} == {
        ("HighwayExit", "Millbrook"),
        ("T_Junction", "Town01"),
    }
    with pytest.raises(InputError, match="no place for HighwayExit in Town01"):
        generate_routes(village, ["HighwayExit"], 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"types": ["accident"]}, "Did you mean Accident?"),
        ({"town": ["Millbrook=much"]}, "give a number as the weight"),
        ({"town": ["Millbrook=0"]}, "positive, finite weight"),
        ({"count": 1_000_000}, "1 to 100,000 routes"),
    ],
)
def test_the_command_refuses_bad_input(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        command.routes(tmp_path / "routes.xml", **options)
    assert not list(tmp_path.iterdir())


def test_the_command_keeps_an_existing_file(tmp_path):
    (tmp_path / "mine.xml").write_text("precious")
    with pytest.raises(InputError, match="--overwrite"):
        command.routes(tmp_path / "mine.xml")
    assert (tmp_path / "mine.xml").read_text() == "precious"


def test_the_documented_command_makes_the_bundled_routes(ipad, tmp_path):
    line = re.search(r"^ipad (routes short\.xml.*?[^\\])$", DOCS.read_text(), re.M | re.S)[1]
    assert ipad(*shlex.split(line.replace("\\\n", "")), cwd=tmp_path).returncode == 0
    made, bundled = read_routes(tmp_path / "short.xml"), read_routes("short")
    assert [route.id for route in made] == [route.id for route in bundled]
    for new, old in zip(made, bundled, strict=True):
        np.testing.assert_allclose(new.keypoints, old.keypoints, atol=0.002)
