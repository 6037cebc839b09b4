"""The gate's rules, on made-up results."""

import numpy as np
import pytest

from ipad_eval.report.comparisons import as_json, markdown
from ipad_eval.results.baselines import Result, ResultSet
from ipad_eval.results.comparison import Verdict, compare
from ipad_eval.results.expectations import Expectation
from ipad_sim.core.errors import InputError

COLLISION = 60.0


def results(scores, repeatable=True, simulator="embedded", **fields):
    """`scores` has a list of seeds' scores for each scenario."""
    return ResultSet(
        metric="driving score",
        simulator=simulator,
        repeatable=repeatable,
        results=[
            Result(
                scenario=f"s{number}",
                seed=seed,
                score=score,
                causes=("vehicle collision",) if score <= COLLISION else (),
                fingerprint=str(score),
                **fields,
            )
            for number, row in enumerate(scores)
            for seed, score in enumerate(row)
        ],
    )


def verdicts(comparison):
    return [scenario.verdict.value for scenario in comparison.scenarios]


def expecting(*words, count=1):
    return {f"s{number}": [*map(Expectation.parse, words)] for number in range(count)}


def test_every_change_of_a_repeatable_planner_counts():
    found = compare(
        results([[100], [60], [100], [36], [100]]), results([[60], [100], [99], [36], [98.9]])
    )
    assert verdicts(found) == ["regressed", "improved", "unchanged", "unchanged", "regressed"]
    assert found.failed
    assert [each.name for each in found.scenarios if each.already_failed] == ["s1", "s3"]
    assert found.totals["score"].difference.mean == pytest.approx(-2.1 / 5)


def test_what_already_failed_does_not_fail_the_gate_but_a_new_failure_does():
    old = results([[60]])
    assert not compare(old, results([[60]]), expectations=expecting("no collision")).failed
    found = compare(old, results([[60], [60]]), expectations=expecting("no collision", count=2))
    assert [bool(scenario.objection) for scenario in found.scenarios] == [False, True]
    assert compare(None, old, expectations=expecting("no collision")).failed
    assert not compare(None, old, expectations=expecting("completes", "score at least 60")).failed


def test_a_broken_expectation_counts_within_the_tolerance():
    wanted = expecting("Score at least  90")
    assert compare(results([[90]]), results([[89.9]]), expectations=wanted).failed


def test_a_hazard_that_never_fired_cannot_pass():
    idle = results([[100]], hazard_missed=True)
    assert compare(idle, idle, expectations=expecting("succeeds")).failed
    assert "never fired" in as_json(compare(idle, idle))["objections"]["s0"]
    assert compare(idle, idle).failed


def test_an_unchanged_planner_that_regresses_fails_with_a_pointer_to_the_machine():
    def by(planner_hash, score):
        return results([[score]]).model_copy(update={"planner_hash": planner_hash})

    found = compare(by("a", 100), by("a", 60))
    assert found.failed
    assert "another machine" in as_json(found)["warnings"][0]
    for old, new, score in (("a", "b", 60), ("", "", 60), ("a", "a", 100)):
        assert not as_json(compare(by(old, 100), by(new, score)))["warnings"]


def test_what_was_taken_out_of_the_suite_is_named():
    found = compare(results([[100], [100]]), results([[100]]), expectations=expecting("succeeds"))
    assert "1 of the baseline's results, such as s1 (seed 0)." in markdown(found, "")


def test_missing_results_stay_in_the_total():
    found = compare(results([[100], [100]]), results([[100]]))
    assert not found.complete
    assert found.totals["score"].candidate.mean == 50


def test_seeds_that_move_both_ways_are_flaky():
    before = results([[100, 60, 100], [100, 100, 100], [100, 100, 100]])
    after = results([[60, 100, 100], [60, 60, 60], [100, 60, 100]])
    assert verdicts(compare(before, after)) == ["flaky", "regressed", "flaky"]


def test_one_edited_result_among_identical_ones_is_a_regression():
    before, after = results([[100]] * 9, None), results([[100]] * 8 + [[60]], None)
    assert compare(before, after).failed


def test_different_simulators_routes_and_seeds_are_refused():
    with pytest.raises(InputError, match="simulator is carla and the candidate's is embedded"):
        compare(results([[1]], simulator="carla"), results([[1]]))
    with pytest.raises(InputError, match="s0 is not the route"):
        compare(results([[1]], definition="a"), results([[1]], definition="b"))
    with pytest.raises(InputError, match="same seeds"):
        compare(results([[], [1]]), results([[1]]))


def noisy_scores(rng, risks, seeds, spread):
    crashes = rng.random((len(risks), seeds)) < risks[:, None]
    return np.where(crashes, COLLISION, 100) - spread * rng.random(crashes.shape)


@pytest.mark.parametrize(("scenarios", "seeds", "spread"), [(30, 1, 0), (8, 3, 20), (4, 6, 0)])
def test_a_noisy_planner_rarely_fails_against_itself(scenarios, seeds, spread):
    rng, trials = np.random.default_rng(0), 200
    failures = 0
    for _ in range(trials):
        risks = rng.random(scenarios)
        runs = (results(noisy_scores(rng, risks, seeds, spread), False) for _ in range(2))
        failures += compare(*runs).failed
    assert failures <= 0.05 * trials


def test_a_real_regression_shows_through_noise():
    rng, risks = np.random.default_rng(1), np.full(6, 0.1)
    before = results(noisy_scores(rng, risks, 10, 0), False)
    risks[2] = 1
    found = compare(before, results(noisy_scores(rng, risks, 10, 0), False))
    assert found.failed
    assert [each.name for each in found.scenarios if each.verdict is Verdict.REGRESSED] == ["s2"]
    assert found.counts[Verdict.FLAKY]
