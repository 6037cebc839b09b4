"""OpenDRIVE as tools other than CARLA's write it."""

import math
import re
from pathlib import Path

import numpy as np
import pytest

from ipad_sim.maps import Route, ScenarioSpec, plan_route, write_routes
from ipad_sim.maps.cache import compiled_town
from ipad_sim.maps.tables import LEFT, RIGHT
from ipad_sim.scenarios import start_episode
from tests.runner.commands import ipad

SHAPES = (Path(__file__).parent / "shapes.xodr").read_text()
ARROWS = "".join(
    f'<signal id="{{name}}_{lane}_{way}" s="100" t="-2" orientation="+" dynamic="yes" '
    f'type="1000011" subtype="{way}"><validity fromLane="{lane}" toLane="{lane}"/></signal>'
    for lane, way in ((-1, 10), (-1, 30), (-2, 30))
)


@pytest.fixture
def town(tmp_path, monkeypatch):
    monkeypatch.setenv("IPAD_CACHE", str(tmp_path / "cache"))

    def build(*records):
        text = "".join(records)
        path = tmp_path / "Mine.xodr"
        path.write_text(text if "OpenDRIVE" in text else f"<OpenDRIVE>{text}</OpenDRIVE>")
        return compiled_town(path, "Mine")

    return build


def road(name, start, *, lanes=(1, -1), length=100, attributes="", more="", **links):
    """A straight road from x, y, heading. A link such as "junction J" gives a type and an id."""
    ends = "".join(
        '<{} elementType="{}" elementId="{}"/>'.format(end, *link.split())
        for end, link in links.items()
    )
    abreast = "".join(
        f'<lane id="{lane}" type="driving"><width sOffset="0" a="3"/>'
        f'<link><predecessor id="{lane}"/><successor id="{lane}"/></link></lane>'
        for lane in lanes
    )
    return (
        f'<road id="{name}" length="{length}" {attributes}><link>{ends}</link><planView>'
        '<geometry s="0" x="{}" y="{}" hdg="{}" '.format(*start)
        + f'length="{length}"><line/></geometry></planView>'
        f'<lanes><laneSection s="0"><right>{abreast}</right></laneSection></lanes>{more}</road>'
    )


def crossroads(lanes=(-1, -2), signals=ARROWS, listed=""):
    """Two one-way streets with text ids, which cross at the origin."""
    records, connections, controls = [], "", ""
    for name, (x, y) in (("east", (1, 0)), ("north", (0, 1))):
        starts = [(x * at, y * at, math.atan2(y, x)) for at in (-110, -10, 10)]
        heads = signals.format(name=name)
        records += [
            road(
                name,
                starts[0],
                lanes=lanes,
                successor="junction X",
                more=f"<signals>{heads}</signals>",
            ),
            road(
                f":{name}",
                starts[1],
                lanes=lanes,
                length=20,
                attributes='junction="X"',
                successor=f"road {name}.1",
            ),
            road(f"{name}.1", starts[2], lanes=lanes, predecessor="junction X"),
        ]
        links = "".join(f'<laneLink from="{lane}" to="{lane}"/>' for lane in lanes)
        connections += (
            f'<connection incomingRoad="{name}" connectingRoad=":{name}">{links}</connection>'
        )
        controls += "".join(
            f'<control signalId="{id}"/>' for id in re.findall(' id="(.*?)"', heads)
        )
    controller = f'<controller id="all">{controls}</controller>'
    return *records, controller, f'<junction id="X">{connections}{listed}</junction>'


def plan(town, *points):
    return plan_route(town, Route("1", "Mine", np.array([[*point, 0.0] for point in points])))


def test_text_ids_link_roads_and_junctions(town):
    mine = town(*crossroads())
    across = plan(mine, (-100, -1.5), (100, -1.5))
    assert across.length_m == pytest.approx(199, abs=1.1)
    assert (mine.lanes.junction_ids[across.lanes] >= 0).sum() == pytest.approx(20, abs=2)
    assert not across.warnings


@pytest.mark.parametrize("listed", ["", '<controller id="all"/>'])
def test_sumos_arrows_are_one_light_a_road_and_the_roads_take_turns(town, listed):
    mine = town(*crossroads(listed=listed))
    assert mine.lights.ids.tolist() == ["east_-1_10", "north_-1_10"]
    assert (mine.lights.groups.tolist(), mine.lights.phases.tolist()) == ([0, 0], [0, 1])
    assert mine.light_lines.owners.tolist() == [0, 0, 1, 1]
    assert mine.light_lines.distances_m == pytest.approx([100] * 4)


def test_plain_lights_without_cycles_take_turns_too(town):
    light = '<signal id="{name}" s="100" t="-7" orientation="+" dynamic="yes" type="1000001"/>'
    lights = town(*crossroads(signals=light)).lights
    assert (lights.groups.tolist(), lights.phases.tolist()) == ([0, 0], [0, 1])


def test_signals_that_are_not_understood_are_counted_and_mark_their_routes(town):
    signals = ARROWS.replace("1000011", "tram") + '<signal type="101"/><signal type="1000002"/>'
    mine = town(*crossroads(signals=signals))
    assert mine.warnings == (
        "Mine: 8 signals are not understood, and are left out: 6 of type 'tram', 2 of type '101'.",
    )
    through, beyond = plan(mine, (-100, -1.5), (100, -1.5)), plan(mine, (20, -1.5), (100, -1.5))
    assert (through.unknown_lights, beyond.unknown_lights) == (True, False)
    assert beyond.warnings == mine.warnings


def test_no_red_light_fails_where_the_light_was_left_out(town, tmp_path):
    town(*crossroads(signals=ARROWS.replace("1000011", "tram")))
    ends = {"through": (-30, 30), "beyond": (20, 60)}
    routes = [Route(id, "Mine", np.array([[x, -1.5, 0] for x in xs])) for id, xs in ends.items()]
    write_routes(tmp_path / "routes.xml", routes)
    suite = tmp_path / "suite.yaml"
    suite.write_text("towns: .\nexpect: no red light\nscenarios: [{routes: routes.xml}]")
    options = "--planner", "expert", "--workers", 0, "--no-replays", "--out", tmp_path / "out"
    done = ipad("regress", suite, *options)
    assert done.returncode == 1, done.stderr
    assert re.search(r"through.*no red light.*a light that cannot be judged", done.stdout)
    assert "Of 2 scenarios, 1 " in done.stdout


def test_left_hand_traffic_runs_the_same_lanes_the_other_way(town):
    right = town(SHAPES)
    left = town(SHAPES.replace('junction="-1"', 'junction="-1" rule="LHT"'))
    for lane in range(len(right.lanes.kinds)):
        theirs, ours = right.centre_line(lane)[::-1], left.centre_line(lane)
        assert ours[:, :2] == pytest.approx(theirs[:, :2])
        assert np.cos(ours[:, 2] - theirs[:, 2]) == pytest.approx(-1)
    assert (left.lanes.neighbours == right.lanes.neighbours[:, ::-1]).all()
    assert (left.lanes.opposite == right.lanes.opposite[:, ::-1]).all()
    for x, may in ((11.9, True), (12.1, False)):
        assert left.locate(x, -1.5, 0).may_change(LEFT) is may
    # The light faces along the reference line, and so now holds the lane on its left.
    assert left.lanes.lane_ids[left.light_lines.lanes].tolist() == [1]
    assert left.light_lines.poses[0] == pytest.approx([25, 1.5, 0], abs=0.01)


def test_left_hand_traffic_is_seen_from_what_enters_a_junction(town):
    mine = town(*crossroads(lanes=(1, 2), signals=""))
    assert plan(mine, (-100, 1.5), (100, 1.5)).length_m == pytest.approx(199, abs=1.1)
    assert mine.locate(-50, 1.5).beside(LEFT).pose == pytest.approx([-50, 4.5, 0])


def test_a_scenario_for_right_hand_traffic_is_not_set_up_on_the_left(town):
    mine = town(road(1, (0, 0, 0), lanes=(2, 1, -1), length=400, attributes='rule="LHT"'))
    accident = ScenarioSpec("AccidentTwoWays", "Accident_1", np.array([20, 1.5, 0]), 0.0)
    route = Route("1", "Mine", np.array([[10, 1.5, 0], [300, 1.5, 0]]), (accident,))
    assert "needs right-hand traffic" in str(start_episode(mine, route).record())


def test_a_reversed_lane_is_oncoming(town):
    mine = town(
        road(1, (0, 0, 0), lanes=(-1, -2)).replace(
            'id="-2" type', 'id="-2" direction="reversed" type'
        )
    )
    inner = mine.locate(30, -1.5)
    assert mine.lanes.opposite[inner.lane].tolist() == [False, True]
    assert np.abs(inner.beside(RIGHT).pose) == pytest.approx([30, 4.5, math.pi])


def test_a_direct_junction_joins_lanes_in_both_directions(town):
    mine = town(
        road(1, (0, 0, 0), lanes=(1, -1, -2), successor="junction 9"),
        road(2, (100, 0, 0), predecessor="junction 9"),
        road(3, (100, -3, -0.2), lanes=(-1,), predecessor="junction 9"),
        '<junction id="9" type="direct"><connection incomingRoad="1" linkedRoad="2">'
        '<laneLink from="-1" to="-1"/><laneLink from="1" to="1"/></connection>'
        '<connection incomingRoad="1" linkedRoad="3"><laneLink from="-2" to="-1"/></connection>'
        "</junction>",
    )
    keys = list(zip(mine.lanes.road_ids.tolist(), mine.lanes.lane_ids.tolist(), strict=True))
    links = {(key, keys[after]) for lane, key in enumerate(keys) for after in mine.successors(lane)}
    assert links == {((1, -1), (2, -1)), ((2, 1), (1, 1)), ((1, -2), (3, -1))}


def test_speed_limits_change_along_a_lane_and_go_on_where_none_is_stated(town):
    limits = "".join(
        f'<type s="{s}"><speed max="{limit}"/></type>'
        for s, limit in ((0, "no limit"), (30, 20), (80, 10))
    )
    mine = town(
        road(1, (0, 0, 0), more=limits, successor="road 2"),
        road(2, (100, 0, 0), predecessor="road 1"),
    )
    along = plan(mine, (0, -1.5), (190, -1.5))
    at_m = (-5, 28, 32, 78, 82, 150, 999)
    assert along.speed_limit_at(at_m).tolist() == [math.inf, math.inf, 20, 20, 10, 10, 10]
    oncoming = [mine.locate(x, 1.5).speed_limit_mps for x in (150, 82, 78, 32, 28)]
    assert oncoming == [50 / 3.6, 10, 20, 20, math.inf]
