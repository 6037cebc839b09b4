"""Reading OpenDRIVE: geometry against CARLA, meanings against the standard, and bad files."""

import gzip
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from benchmarks.town_accuracy import lane_errors
from ipad_sim import InputError
from ipad_sim.maps import LaneKind, Marking, find_town, load_town
from ipad_sim.maps.cache import compiled_town
from ipad_sim.maps.tables import DISTANCE, LEFT, RIGHT, ROAD_S

HERE = Path(__file__).parent
SHAPES = (HERE / "shapes.xodr").read_text()


@pytest.fixture(scope="module")
def shapes():
    return load_town("shapes", HERE)


@pytest.fixture
def compile_bytes(tmp_path, monkeypatch):
    monkeypatch.setenv("IPAD_CACHE", str(tmp_path / "cache"))

    def run(content, name="Mine.xodr"):
        (tmp_path / name).write_bytes(content)
        return compiled_town(tmp_path / name, "Mine")

    return run


def carla_map(path):
    carla = pytest.importorskip("carla")
    content = path.read_bytes()
    return carla.Map(
        "map", (gzip.decompress(content) if path.suffix == ".gz" else content).decode()
    )


def assert_matches_carla(name, folder):
    town, theirs = load_town(name, folder), carla_map(find_town(name, folder))
    gaps_m, widths_m = lane_errors(town, theirs)
    assert gaps_m.max() < 0.05
    assert widths_m.max() < 0.05

    keys = np.stack([town.lanes.road_ids, town.lanes.section_ids, town.lanes.lane_ids], 1).tolist()
    links = {
        (*keys[lane], *keys[after])
        for lane in np.flatnonzero(town.lanes.kinds == LaneKind.DRIVING)
        for after in town.successors(lane)
    }
    expected = {
        (a.road_id, a.section_id, a.lane_id, b.road_id, b.section_id, b.lane_id)
        for a, b in theirs.get_topology()
        # CARLA pairs a dead end with its own last point, which may round into the next section.
        if a.road_id != b.road_id or a.next(abs(b.s - a.s) + 0.001)
    }
    assert links == expected
    lights = {landmark.id for landmark in theirs.get_all_landmarks_of_type("1000001")}
    assert len(set(town.light_lines.owners)) == len(lights)


@pytest.mark.parametrize("name", ["Town03", "Town07", "Town15"])
def test_real_towns_match_carla(reference, name):
    assert_matches_carla(name, reference / "carla/towns")


def test_the_bundled_town_matches_carla():
    assert_matches_carla("Millbrook", None)


def test_every_kind_of_curve_matches_carla(shapes):
    gaps_m, widths_m = lane_errors(shapes, carla_map(HERE / "shapes.xodr"), spacing_m=0.7)
    assert gaps_m.max() < 0.05
    assert widths_m.max() < 0.05


def test_markings_are_named_as_each_driver_sees_them(shapes):
    def edges(x, y):
        waypoint = shapes.locate(x, y, 0)
        point = shapes.lanes.point_starts[waypoint.lane : waypoint.lane + 2]
        rows = shapes.lanes.points[slice(*point)]
        segment = point[0] + np.searchsorted(rows[:, DISTANCE], waypoint.distance_m) - 1
        markings = shapes.lanes.markings[segment].tolist()
        return markings, [waypoint.may_change(LEFT), waypoint.may_change(RIGHT)]

    assert edges(11.9, -1.5) == ([Marking.SOLID_BROKEN, Marking.BROKEN], [True, True])
    assert edges(12.1, -1.5) == ([Marking.SOLID_BROKEN, Marking.SOLID], [True, False])
    assert edges(11.9, -4.5) == ([Marking.BROKEN, Marking.NONE], [True, False])
    assert edges(11.9, 1.5) == ([Marking.BROKEN_SOLID, Marking.SOLID_BROKEN], [False, False])


def test_speed_limits_and_origin(shapes):
    assert shapes.locate(5, -1.5, 0).speed_limit_mps == pytest.approx(11.176)
    assert shapes.locate(5, -4.5, 0).speed_limit_mps == pytest.approx(10)
    assert shapes.geo_origin_deg == (-33.5, 151.25)


def test_a_light_and_a_painted_stop_hold_their_own_lanes(shapes):
    assert shapes.light_lines.poses[:, 0] == pytest.approx([25, 25], abs=0.01)
    assert sorted(shapes.lanes.lane_ids[shapes.light_lines.lanes]) == [-2, -1]
    assert np.cos(shapes.lights.poses[0, 2]) == pytest.approx(-1)
    assert shapes.stop_signs.painted.tolist() == [True]
    assert shapes.sign_lines.poses[0, :2] == pytest.approx([20, 1.5])


def test_a_light_past_the_end_of_its_road_holds_the_lane_at_that_end(compile_bytes):
    town = compile_bytes(SHAPES.replace('id="9" s="25"', 'id="9" s="153"').encode())
    (lane,) = town.light_lines.lanes
    assert town.light_lines.distances_m == pytest.approx([town.lanes.lengths_m[lane]])
    assert town.centre_line(lane)[-1, ROAD_S] == pytest.approx(150)


def test_height_tells_a_bridge_from_the_road_below(shapes):
    below, above = shapes.locate(10, -1.5, 0.5), shapes.locate(10, -1.5, 6.5)
    assert (below.elevation_m, above.elevation_m) == (0, 7)
    assert [lane for lane, _ in shapes.polygons_near(10, -1.5, 7, 10)] == [above.lane]


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + SHAPES.replace("\n", "\r\n").encode(),
        SHAPES.replace("UTF-8", "UTF-16").encode("utf-16"),
        SHAPES.replace("UTF-8", "ISO-8859-1").replace("bridge", "Brücke").encode("latin-1"),
        SHAPES.replace("<OpenDRIVE>", '<OpenDRIVE xmlns="urn:opendrive"><userData/>').encode(),
    ],
    ids=["bom-crlf", "utf-16", "latin-1", "namespace"],
)
def test_other_encodings_give_the_same_town(shapes, compile_bytes, content):
    assert np.array_equal(compile_bytes(content).lanes.points, shapes.lanes.points)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</OpenDRIVE>", "", "not well-formed"),
        ('hdg="0.3"', 'hdg="nan"', "line 10: <geometry> needs a finite number for hdg"),
        ('length="150"', 'length="1e9"', "needs a length from"),
        ('road id="2"', 'road id="1"', "repeats the id 1"),
        ('road id="2"', 'road id="2" rule="left"', "RHT or LHT"),
        ('c="0.0004"', 'c="1e30"', "road 1 reaches over"),
        ('<width sOffset="0" a="3" b="0" c="0.0002"', '<border sOffset="0" a="3"', "border"),
        ("<OpenDRIVE>", '<!DOCTYPE a [<!ENTITY e "x">]><OpenDRIVE>', "DOCTYPE"),
        ("road", "street", "holds no <road>"),
        ('lane id="-2"', 'lane id="-1"', "repeats the id -1 in its section"),
        ("</signals>", '<signal id="9" s="5" t="0" type="206"/></signals>', "repeats the id 9"),
        ('s="20" t="1.5"', 's="1e99" t="1e99"', "<object> lies over"),
        ('name="Stencil_STOP"', 'type="crosswalk" length="1e9" width="3"', "crosswalk of over"),
        ('x="84.1214"', 'x="1e7"', "road 1 jumps by"),
        ("<lanes>", "<lanes>" + '<laneSection s="0"/>' * 1000, "1,000 lane sections"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_towns_are_refused_by_name(compile_bytes, old, new, message):
    with pytest.raises(InputError, match=rf"Mine\.xodr.*{message}"):
        compile_bytes(SHAPES.replace(old, new).encode())


def test_damaged_and_explosive_gzip_is_refused(compile_bytes):
    with pytest.raises(InputError, match="damaged"):
        compile_bytes(gzip.compress(SHAPES.encode())[:-40], "Mine.xodr.gz")
    bomb = gzip.compress(b"<OpenDRIVE><road>") + gzip.compress(b"<a/>".ljust(1 << 20)) * 5000
    with pytest.raises(InputError, match="too large"):
        compile_bytes(bomb, "Mine.xodr.gz")


VALUES = [match.span(1) for match in re.finditer(r'="([^"]*)"', SHAPES)]


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(VALUES),
    st.sampled_from(["", "x", "0", "-1", "2", "1e-300", "-500", "1e7", "1e99", "inf", "0.5"]),
)
def test_any_edit_gives_a_sound_town_or_a_message(compile_bytes, span, value):
    try:
        town = compile_bytes((SHAPES[: span[0]] + value + SHAPES[span[1] :]).encode())
    except InputError as error:
        assert "Mine.xodr" in str(error)
        return
    assert np.isfinite(town.lanes.points).all()
    assert np.isfinite(town.lights.poses).all()
    assert np.diff(town.lanes.point_starts).min() >= 2
    assert town.grid.starts[-1] == len(town.lanes.points) - len(town.lanes.kinds)


def test_speed_signs_stand_where_a_recorded_clip_has_them(reference):
    signs = load_town("Town02", reference / "carla/towns").speed_signs
    # x, y in CARLA's frame, the traffic's yaw, and km/h.
    for x, y, yaw, limit in [(22.9, 112.0, 0, 90), (46.3, 102.9, 180, 60), (-1.0, 135.3, -90, 30)]:
        sign = np.hypot(*(signs.poses[:, :2] - (x, -y)).T).argmin()
        assert signs.poses[sign, :2] == pytest.approx([x, -y], abs=0.5)
        assert np.cos(signs.poses[sign, 2] + np.radians(yaw)) > 0.99
        assert signs.limits_mps[sign] * 3.6 == pytest.approx(limit)
