"""The choice of cases, against formulas whose boundary is known."""

import numpy as np
import pytest
from scipy.spatial import KDTree

from ipad_eval.jobs.search.boundary import BoundarySearch, Range

SPEED, GAP = Range("speed_mps", 3, 25), Range("gap_m", 10, 70)


def search(fails, ranges, budget, seed=0):
    found = BoundarySearch(ranges, budget, seed)
    rounds, verdicts, asked = found.rounds(), None, []
    with pytest.raises(StopIteration):
        while True:
            cases = rounds.send(verdicts)
            asked += cases
            verdicts = [fails(*case) for case in cases]
    assert len(set(asked)) == len(asked) <= budget
    for values, each in zip(np.transpose(asked), ranges, strict=True):
        assert each.low <= min(values) <= max(values) <= each.high
    return found


def stopping_m(speed_mps):
    return 0.5 * speed_mps + speed_mps**2 / 10


def crashes(speed_mps, gap_m=40, *_):
    return stopping_m(speed_mps) > gap_m


@pytest.mark.parametrize("seed", range(3))
def test_all_of_a_boundary_is_found_to_2_percent_in_a_fifth_of_a_grids_drives(seed):
    found = search(crashes, [SPEED, GAP], 50 * 50 // 5, seed)
    curve = [(v, stopping_m(v)) for v in np.linspace(3, 25, 500) if 10 <= stopping_m(v) <= 70]
    for failed in (True, False):
        nearest = KDTree(found.shares(found.cases(failed))).query(found.shares(curve))[0]
        assert nearest.max() < 0.02
    assert len(found.brackets) == 8
    for bracket in found.brackets:
        assert crashes(*bracket.failing) and not crashes(*bracket.passing)
        assert found.width(bracket) <= 0.005


def test_a_boundary_is_traced_to_where_it_meets_the_sides():
    found = search(crashes, [SPEED, GAP], 500)
    end = found.shares([(-2.5 + (2.5**2 + 10 * GAP.low) ** 0.5, GAP.low)])
    on_the_side = [case for case in found.cases(True) if case[1] == GAP.low]
    assert KDTree(found.shares(on_the_side)).query(end)[0] < 0.03


@pytest.mark.parametrize("budget", [12, 40])
def test_one_range_is_narrowed_to_the_mildest_failure(budget):
    limit_mps = -2.5 + (2.5**2 + 400) ** 0.5
    (bracket,) = search(crashes, [SPEED], budget).brackets
    assert limit_mps < bracket.failing[0] < limit_mps + 0.005 * 22


def test_both_ends_of_a_window_of_failures_are_found():
    found = search(lambda gap_m: 31 < gap_m < 36, [GAP], 40)
    assert [each.failing[0] for each in found.brackets] == pytest.approx([31, 36], abs=0.3)


@pytest.mark.parametrize(("count", "budget"), [(2, 40), (5, 200)])
def test_a_budget_that_cannot_trace_the_boundary_still_narrows(count, budget):
    found = search(crashes, [SPEED, GAP, *[Range("other", -1, 1)] * (count - 2)], budget)
    assert found.brackets
    assert max(map(found.width, found.brackets)) <= 0.005


@pytest.mark.parametrize("verdict", [True, False, None])
def test_without_a_boundary_the_whole_budget_looks_for_one(verdict):
    assert len(search(lambda *_: verdict, [SPEED, GAP], 100).cases(verdict)) == 100


def test_a_case_without_a_result_is_on_neither_side():
    found = search(lambda v: None if 15 < v < 16 else v > 15, [SPEED], 40)
    (bracket,) = found.brackets
    assert bracket.passing[0] <= 15 and bracket.failing[0] >= 16


@pytest.mark.parametrize("budget", [2, 3, 5, 40])
def test_a_tiny_range_or_budget_ends(budget):
    assert search(lambda x: x > 0.0015, [Range("x", 0, 0.004)], budget).brackets


def test_the_seed_decides_the_cases():
    first, again, other = (search(crashes, [SPEED, GAP], 60, seed).failed for seed in (1, 1, 2))
    assert list(first) == list(again) != list(other)
