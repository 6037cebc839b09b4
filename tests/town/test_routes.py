"""Route files, and the plans traced from them."""

import gzip
import json
import math
import re
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.town_accuracy import plan_errors
from ipad_eval.backends.request import definition
from ipad_eval.jobs.regress.suite import read_suite
from ipad_sim import Camera, Command, InputError
from ipad_sim.drivers.expert.driver import Expert
from ipad_sim.drivers.loop import Observer, drive
from ipad_sim.maps import Route, Weather, load_town, plan_route, read_routes, write_routes
from ipad_sim.scenarios import start_episode

ROOT = Path(__file__).parents[2]
SAMPLE = ROOT / "tests/formats/routes.xml"


def plan(*keypoints, town="Millbrook", folder=None):
    return plan_route(load_town(town, folder), Route("1", town, np.array(keypoints, float)))


def test_the_stored_format_opens_in_the_world_frame():
    (route,) = read_routes(SAMPLE)
    (scenario,) = route.scenarios
    assert (route.id, route.town, scenario.type) == ("007", "Millbrook", "EnterActorFlow")
    assert route.keypoints[0].tolist() == [300, 194.75, 0]
    assert scenario.trigger_pose == pytest.approx([441.75, 250, math.pi / 2])
    assert scenario.text("direction") == "left"
    assert (scenario.number("flow_speed"), scenario.number("distance", 7)) == (12, 7)
    assert scenario.interval("source_dist_interval") == (20, 50)
    assert scenario.position("start_actor_flow").tolist() == [400, 201.75, 0]
    assert route.weather == Weather(fog_density=10, sun_altitude_angle=45)
    assert route.weathers[1] == (100, Weather(fog_density=30, sun_altitude_angle=45))
    with pytest.raises(InputError, match='Flow_1 needs <direction value="NUMBER"/>'):
        scenario.number("direction")


def test_official_routes_survive_writing(reference, tmp_path):
    routes = read_routes(reference / "carla/routes/bench2drive_0.0.4_val.xml")
    write_routes(tmp_path / "again.xml", routes)
    again = read_routes(tmp_path / "again.xml")
    assert len(routes) == 220
    assert sum(route.weather == Weather() for route in routes) == 4
    for before, after in zip(routes, again, strict=True):
        assert (before.id, before.town, before.weathers) == (after.id, after.town, after.weathers)
        assert after.keypoints == pytest.approx(before.keypoints, abs=1e-3)
        (first,), (second,) = before.scenarios, after.scenarios
        assert second.trigger_pose == pytest.approx(first.trigger_pose, abs=1e-3)
        np.testing.assert_equal(second.parameters, first.parameters)


@pytest.fixture(scope="module")
def five(tmp_path_factory):
    path = tmp_path_factory.mktemp("routes") / "cinq routes é.xml"
    write_routes(path, [replace(read_routes(SAMPLE)[0], id=name) for name in "93517"])
    return path


@pytest.mark.parametrize(("subset", "ids"), [("3-1", "351"), ("7, 9", "97"), ("9-3,1-1", "931")])
def test_subsets_follow_the_files_order(five, subset, ids):
    assert [route.id for route in read_routes(five, subset=subset)] == list(ids)


@pytest.mark.parametrize(
    ("subset", "message"),
    [("4", "no route '4'"), ("1-3", "comes before"), ("3-1,5", "5 twice"), ("3,", "no route ''")],
)
def test_bad_subsets(five, subset, message):
    with pytest.raises(InputError, match=message):
        read_routes(five, subset=subset)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</routes>", "", "not well-formed"),
        ('x="300"', 'x="3,5"', "line 4: <position> needs a finite number for x, not '3,5'"),
        ('id="007"', 'id="../up"', "has the id '../up'"),
        (' town="Millbrook"', "", "needs town="),
        ('<position x="300" y="-194.75" z="0"/>', "", "needs from 2"),
        ("<position", "<Position", "needs from 2"),
        ("scenarios>", "Scenarios>", "not part of a route"),
        ("trigger_point", "trigger", "needs a <trigger_point>"),
        ("<routes>", '<!DOCTYPE r [<!ENTITY e SYSTEM "other.xml">]><routes>', "DOCTYPE"),
        ("<direction", "<a>" * 5000, "not well-formed"),
        ("</routes>", '<set><route id="8"/></set></routes>', "<set> holds routes"),
        ("<routes>", "<routes><FileHeader/>", "OpenSCENARIO file"),
        ("<scenarios>", "<scenarios>" + "<scenario/>" * 500, "more than 500 scenarios"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_route_files_are_refused_by_name(tmp_path, old, new, message):
    (tmp_path / "bad.xml").write_text(SAMPLE.read_text().replace(old, new))
    with pytest.raises(InputError, match=rf"bad\.xml.*{re.escape(message)}"):
        read_routes(tmp_path / "bad.xml")


def edited(tmp_path, old, new):
    assert old in SAMPLE.read_text()
    (tmp_path / "edited.xml").write_text(SAMPLE.read_text().replace(old, new, 1))
    return tmp_path / "edited.xml"


@pytest.mark.parametrize(
    ("old", "addition", "message"),
    [
        ("<weather ", '<wether route_percentage="0" wetness="9"/>', "<wether> is not a <weather>"),
        ("<position", '<Position x="1" y="1" z="0"/>', "<Position> is not a <position>"),
        ("<scenario ", "<Scenario/>", "<Scenario> is not a <scenario>"),
        ("<waypoints>", "<notes>new</notes>", "<notes> is not part of a route"),
        ("</route>", "<scenarios><scenario/></scenarios>", "<scenarios> appears twice"),
        ("</routes>", '<Route id="8"/>', "<Route> is not a <route>"),
        ("<direction", '<direction value="right"/>', "<direction> appears again"),
        ("</scenario>", '<trigger_point x="1" y="1" z="0" yaw="0"/>', "its scenario's first"),
        ("fog_density", 'fog_densty="90" ', "no parameter 'fog_densty'"),
    ],
)
def test_what_the_official_parser_skips_is_skipped_with_a_warning(tmp_path, old, addition, message):
    with pytest.warns(UserWarning, match=rf"edited\.xml: .*line \d+: .*{message}"):
        (route,) = read_routes(edited(tmp_path, old, addition + old))
    assert definition(route) == definition(read_routes(SAMPLE)[0])
    assert set(route.warnings) <= set(plan_route(load_town("Millbrook"), route).warnings)


def test_parameters_of_other_forms_are_kept_until_a_scenario_needs_them(tmp_path):
    foreign = '<objects a="id=box x=0" tag="b"/><gap from="near" to="9"/><mark/>'
    write_routes(
        tmp_path / "again.xml", read_routes(edited(tmp_path, "<direction", foreign + "<direction"))
    )
    (scenario,) = read_routes(tmp_path / "again.xml")[0].scenarios
    assert scenario.parameters["objects"] == {"a": "id=box x=0", "tag": "b"}
    assert scenario.parameters["mark"] == {}
    with pytest.raises(InputError, match='needs <gap from="NUMBER"'):
        scenario.interval("gap", (1, 2))


@pytest.mark.parametrize(
    ("stated", "weather"),
    [
        ("", Weather(cloudiness=30, sun_altitude_angle=70)),
        ('<weather id="Wet" wetness="9"/>', Weather(0, wetness=9, sun_altitude_angle=0)),
    ],
)
def test_leaderboard_1_routes(tmp_path, stated, weather):
    points = "".join(f'<waypoint x="{x}" y="1.75" z="0" yaw="0" pitch="360"/>' for x in (250, 380))
    path = tmp_path / "old.xml"
    path.write_text(f'<routes><route id="0" town="Millbrook">{stated}{points}</route></routes>')
    with pytest.warns(UserWarning, match=r"Leaderboard 1\.0.* rules\.$"):
        (route,) = read_routes(path)
    assert route.keypoints.tolist() == [[250, -1.75, 0], [380, -1.75, 0]]
    assert (route.weather, route.scenarios) == (weather, ())


def test_cameras_see_the_weather_change_along_a_route():
    day, night = Weather(sun_altitude_angle=70), Weather(sun_altitude_angle=-50)
    points = np.array([[250, -1.75, 0], [300, -1.75, 0]])
    route = Route("1", "Millbrook", points, weathers=((10, day), (50, night)))
    assert [route.weather_at(at).sun_altitude_angle for at in (0, 20, 99)] == [70, 40, -50]
    camera = Camera.mounted("front", width=32, height=16, fov_rad=1.5, position_m=(2, 0, 2))
    episode = start_episode(load_town("Millbrook"), route)
    observer = Observer(episode, [camera])
    first = observer.observe().images["front"].mean()
    for _ in drive(episode, Expert()):
        pass
    assert observer.observe().images["front"].mean() < first / 2


def test_an_openscenario_file_is_pointed_to_the_emulator(tmp_path):
    (tmp_path / "cut_in.osc").write_text("scenario top:")
    for read in (read_routes, read_suite):
        with pytest.raises(InputError, match=r"`ipad emulate`.*scenario_runner\.py"):
            read(tmp_path / "cut_in.osc")


def test_nested_entities_are_not_expanded(tmp_path):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    laughs = f'<!DOCTYPE r [<!ENTITY e0 "ha">{entities}]>'
    (tmp_path / "bad.xml").write_text(laughs + SAMPLE.read_text().replace("left", "&e12;"))
    with pytest.raises(InputError, match=r"DOCTYPE|entity"):
        read_routes(tmp_path / "bad.xml")


def test_repeated_ids_and_missing_files(tmp_path):
    write_routes(tmp_path / "twice.xml", read_routes(SAMPLE) * 2)
    with pytest.raises(InputError, match="repeats the id 007"):
        read_routes(tmp_path / "twice.xml")
    with pytest.raises(InputError, match=r"no route file .*absent\.xml"):
        read_routes(tmp_path / "absent.xml")


@pytest.mark.filterwarnings("ignore:.*skipped")
@given(st.integers(0, SAMPLE.stat().st_size), st.integers(0, 30), st.binary(max_size=4))
def test_any_edit_gives_routes_or_a_message(five, start, length, inserted):
    content, path = SAMPLE.read_bytes(), five.with_name("edited.xml")
    path.write_bytes(content[:start] + inserted + content[start + length :])
    try:
        (route,) = read_routes(path)
    except InputError as error:
        assert "edited.xml" in str(error)
    else:
        assert np.isfinite(route.keypoints).all()


@pytest.mark.parametrize("name", ["Town03", "Town04", "Town05", "Town15"])
def test_plans_match_carlas(reference, name):
    folder = reference / "carla"
    recorded = json.loads(gzip.decompress((folder / "routes/dense_plans.json.gz").read_bytes()))
    routes = [r for r in read_routes(folder / "routes/bench2drive220.xml") if r.town == name]
    assert routes
    for route in routes:
        expected = recorded["bench2drive220"][route.id]
        traced = plan_route(load_town(name, folder / "towns"), route)
        gap_m, length, same_commands, _ = plan_errors(traced, expected)
        assert gap_m <= 0.5 and length <= 0.01 and same_commands, route.id
        dense = np.array(expected["dense"])[expected["sparse_indices"]]
        assert traced.poses[traced.sparse_indices, :2] == pytest.approx(
            dense[:, :2] * (1, -1), abs=0.5
        )
        assert traced.commands[traced.sparse_indices].tolist() == dense[:, 4].tolist()
        assert traced.warnings == ()


def test_a_plan_changes_lane_to_turn_left():
    (route,) = read_routes(SAMPLE)
    town = load_town(route.town)
    traced = plan_route(town, route)
    assert [command for command, _ in groupby(traced.commands)] == [
        Command.CHANGE_LEFT,
        Command.FOLLOW_LANE,
        Command.LEFT,
        Command.FOLLOW_LANE,
    ]
    assert 0.5 < math.dist(traced.poses[-1, :2], route.keypoints[-1, :2]) < 2
    assert town.points_at(traced.lanes, traced.lane_distances_m)[:, :3] == pytest.approx(
        traced.poses
    )
    assert traced.poses[traced.trigger_index(route.scenarios[0]), 1] == pytest.approx(250, abs=0.5)


def test_odd_routes_run_with_a_warning():
    assert "may be on the wrong lane" in plan((100, 198, 0), (130, 202, 0)).warnings[0]
    assert "position 2 is 10 m" in plan((100, 195, 0), (150, 185, 0)).warnings[0]
    (route,) = read_routes(SAMPLE)
    short = replace(route, keypoints=np.array([(300, 195, 0), (350, 195, 0)], float))
    assert "trigger of Flow_1" in plan_route(load_town("Millbrook"), short).warnings[0]


def test_impossible_routes_are_refused():
    with pytest.raises(InputError, match=r"position 2 \(x=100, y=-100, z=0\) is over 30 m"):
        plan((100, 198, 0), (100, 100, 0))
    with pytest.raises(InputError, match="goes nowhere"):
        plan((100, 198, 0), (100, 198, 0))
    with pytest.raises(InputError, match="no lane of shapes leads from position 1 to position 2"):
        plan((2, -1.5, 0), (10, 15, 7), town="shapes", folder=Path(__file__).parent)


def test_a_link_to_a_far_road_makes_no_endless_plan(tmp_path):
    shapes = (Path(__file__).parent / "shapes.xodr").read_text()
    shapes = shapes.replace('x="8.5"', 'x="9e6"').replace(
        'length="40">\n', 'length="40"><link><successor elementType="road" elementId="1"/></link>'
    )
    before, lane, after = shapes.rpartition('<lane id="-1" type="driving">')
    (tmp_path / "far.xodr").write_text(f'{before}{lane}<link><successor id="-1"/></link>{after}')
    with pytest.raises(InputError, match="over 200 km long"):
        plan((9e6 + 1.5, 0, 7), (20, -1.5, 0), town="far", folder=tmp_path)


def test_the_manuals_route_can_be_planned(tmp_path):
    manual = (ROOT / "docs/towns.md").read_text()
    (tmp_path / "mine.xml").write_text(re.search(r"```xml\n(.*?)```", manual, re.DOTALL)[1])
    (route,) = read_routes(tmp_path / "mine.xml")
    assert plan_route(load_town(route.town), route).warnings == ()
