"""Queries on the bundled town, and what that town must offer."""

import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import shapely
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from ipad_sim import InputError
from ipad_sim.maps import LaneKind, load_town
from ipad_sim.maps.tables import HEADING, LEFT, RIGHT, WIDTH, X, Y, Z


@pytest.fixture(scope="module")
def town():
    return load_town("Millbrook")


@pytest.fixture(scope="module")
def driving(town):
    return np.flatnonzero(town.lanes.kinds == LaneKind.DRIVING)


def test_the_grid_agrees_with_a_search_of_every_lane(town, driving):
    lines = np.array([shapely.LineString(town.centre_line(lane)[:, :HEADING]) for lane in driving])
    for x, y in np.random.default_rng(0).uniform((-600, -500), (2000, 1100), (200, 2)):
        gaps_m = shapely.distance(lines, shapely.Point(x, y))
        found = town.locate(x, y, within_m=120)
        if gaps_m.min() > 120:
            assert found is None
        else:
            assert math.dist(found.pose[:HEADING], (x, y)) == pytest.approx(gaps_m.min())
        near = set(town.lanes.point_lanes[town.segments_near(x, y, 60, kinds=LaneKind.DRIVING)])
        half_width_m = town.lanes.points[:, WIDTH].max() / 2
        assert set(driving[gaps_m <= 61.6]) <= near <= set(driving[gaps_m <= 60 + half_width_m])


def test_far_and_non_finite_points(town):
    assert town.locate(1e300, -1e300) is None
    with pytest.raises(InputError, match="finite"):
        town.locate(math.nan, 0)
    with pytest.raises(IndexError):
        town.points_at(-1, 0.0)


def test_neighbours_across_the_avenue(town):
    inner = town.locate(100, 198)
    assert inner.pose == pytest.approx([100, 198.25, 0])
    assert inner.beside(LEFT).pose[:HEADING] == pytest.approx([100, 201.75])
    assert math.cos(inner.beside(LEFT).pose[HEADING]) == pytest.approx(-1)
    assert (inner.may_change(LEFT), inner.may_change(RIGHT)) == (False, True)
    kinds, here = [], inner
    while here := here.beside(RIGHT):
        kinds.append(here.kind.name)
    assert kinds == ["DRIVING", "BIKING", "SHOULDER", "SIDEWALK"]


def test_next_branches_and_previous_returns(town):
    start = town.locate(400, 398)
    ahead = start.next(80)
    assert sorted(round(math.sin(point.pose[HEADING])) for point in ahead) == [-1, 0, 1]
    for point in ahead:
        assert any(back.pose == pytest.approx(start.pose) for back in point.previous(80))
    for distance_m in (1e9, math.nan):
        with pytest.raises(InputError, match="too far"):
            start.next(distance_m)


def test_a_signalised_crossroads(town):
    entries, exits = town.junction_arms(town.locate(220, 200).junction_id)
    assert len(entries) == len(exits) == 8
    lines = town.light_lines
    rows = lines.by_lane[entries]
    assert lines.distances_m[rows] == pytest.approx(town.lanes.lengths_m[entries])
    lights = lines.owners[rows]
    assert len(set(town.lights.groups[lights])) == 1
    assert sorted(town.lights.phases[lights]) == [0, 0, 1, 1, 2, 2, 3, 3]
    assert np.cos(town.lights.poses[lights, HEADING] - lines.poses[rows, HEADING]) == pytest.approx(
        -1
    )


def test_polygons_cover_the_carriageway_alone(town):
    polygons = [shapely.Polygon(outline) for _, outline in town.polygons_near(100, 200, 0, 20)]
    assert all(polygon.exterior.is_ccw for polygon in polygons)
    road = shapely.union_all(polygons)
    assert road.intersection(shapely.box(90, 180, 110, 220)).area == pytest.approx(20 * 14)


def test_every_lane_joins_up_and_reaches_every_other(town, driving):
    pairs = np.array([(lane, after) for lane in driving for after in town.successors(lane)])
    starts = town.lanes.point_starts
    ends, beginnings = town.lanes.points[[starts[pairs[:, 0] + 1] - 1, starts[pairs[:, 1]]]]
    assert np.abs(ends - beginnings)[:, [X, Y, Z]].max() < 0.001
    assert np.cos(ends[:, HEADING] - beginnings[:, HEADING]).min() > 0.9999
    beside = np.stack([driving, town.lanes.neighbours[driving, RIGHT]], axis=1)
    beside = beside[np.isin(beside[:, 1], driving)]
    rows, columns = np.concatenate([pairs, beside, beside[:, ::-1]]).T
    graph = csr_array((np.ones(len(rows)), (rows, columns)), shape=(len(starts),) * 2)
    assert len(set(connected_components(graph, connection="strong")[1][driving])) == 1


def test_every_kind_of_junction_is_there(town):
    kinds = set()
    for junction_id in set(town.lanes.junction_ids.tolist()) - {-1}:
        entries, _ = town.junction_arms(junction_id)
        lit, signed = (
            lines.by_lane[entries].max() >= 0 for lines in (town.light_lines, town.sign_lines)
        )
        kinds.add(
            (len(set(town.lanes.road_ids[entries])), "lit" if lit else "stop" if signed else "")
        )
    assert kinds >= {(arms, control) for arms in (3, 4) for control in ("lit", "stop", "")}


def test_the_layout_script_makes_the_bundled_files(tmp_path):
    command = [sys.executable, "-m", "scenarios.millbrook.layout", tmp_path]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[2])
    for name in ("Millbrook", "Highbrook"):
        assert (tmp_path / f"{name}.xodr.gz").is_file()
        town, again = load_town(name), load_town(name, tmp_path)
        np.testing.assert_allclose(again.lanes.points, town.lanes.points, atol=1e-4)
        np.testing.assert_allclose(again.lights.poses[:, :2], town.lights.poses[:, :2], atol=1e-4)
