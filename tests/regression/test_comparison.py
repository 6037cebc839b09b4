"""The gate's rules, on made-up results."""

import json
from functools import partial
from itertools import cycle

import numpy as np
import pytest
from junitparser import JUnitXml
from scipy import stats

from benchmarks.gate import noises
from ipad_eval.jobs.regress.repeats import record_noise, settle
from ipad_eval.report.comparisons import as_json, markdown
from ipad_eval.report.junit import write_junit
from ipad_eval.results.baselines import LOG_REPLAY, Result, ResultSet, write_baseline
from ipad_eval.results.comparison import Demands, compare
from ipad_eval.results.expectations import Expectation
from ipad_eval.results.reading import read_results
from ipad_eval.results.statistics import chance_of_rise
from ipad_sim.core.errors import InputError

HIT = "vehicle collision"


def result(name, outcome, **fields):
    """`outcome` is a score, of which 60 or less is a collision; or a score and its causes."""
    score, *causes = outcome if isinstance(outcome, tuple) else (outcome, *[HIT] * (outcome <= 60))
    return Result(scenario=name, score=score, causes=causes, fingerprint=str(outcome), **fields)


def results(outcomes, repeatable=True, each=None, **fields):
    """`outcomes` has a list of seeds' outcomes for each scenario."""
    found = [
        result(f"s{number}", outcome, seed=seed, **each or {})
        for number, row in enumerate(outcomes)
        for seed, outcome in enumerate(row)
    ]
    fields = {"metric": "driving score", "simulator": "embedded", **fields}
    return ResultSet(repeatable=repeatable, results=found, **fields)


class Scripted:
    """A planner whose drives of each scenario go round a list of outcomes."""

    def __init__(self, *scripts, repeatable=False, **fields):
        self.scripts = {f"s{number}": cycle(script) for number, script in enumerate(scripts)}
        self.first = results([[next(each)] for each in self.scripts.values()], repeatable, **fields)

    def again(self, wanted):
        return [result(name, next(self.scripts[name])) for (name, _), _ in wanted]

    def baseline(self):
        return record_noise(self.first, self.again)

    def against(self, baseline, **options):
        return settle(self.first, partial(compare, baseline), self.again, **options)


def verdicts(comparison):
    return [scenario.verdict.value for scenario in comparison.scenarios]


def drives(comparison):
    return [len(pair.after.samples) for pair in comparison.pairs]


def expecting(*words, count=1, lacking=()):
    wanted = [*map(Expectation.parse, words)]
    return Demands({f"s{number}": wanted for number in range(count)}, lacking)


def test_every_change_of_a_repeatable_planner_counts():
    found = compare(
        results([[100], [60], [100], [36], [100]]), results([[60], [100], [99], [36], [98.9]])
    )
    assert verdicts(found) == ["regressed", "improved", "unchanged", "unchanged", "regressed"]
    assert found.status == "failed"
    assert [each.name for each in found.scenarios if each.already_failed] == ["s1", "s3"]
    assert found.totals["score"].difference.mean == pytest.approx(-2.1 / 5)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ((30, "blocked", "not completed"), (50, "pedestrian collision")),
        ((20, HIT, "not completed"), (36, HIT, HIT)),
        ((60, HIT), (70, "red light")),
        ((100,), (99.5, "outside its lanes")),
    ],
)
def test_a_gained_infraction_is_worse_whatever_the_score_and_the_expectations(before, after):
    found = compare(results([[before]]), results([[after]]), demands=expecting("score at least 1"))
    assert verdicts(found) == ["regressed"]


def test_a_first_version_baseline_names_a_repeated_collision_once():
    old = results([[(36, HIT)], [(60, HIT)]], format_version=1)
    assert verdicts(compare(old, results([[(36, HIT, HIT)]] * 2))) == ["unchanged", "regressed"]


def test_what_already_failed_does_not_fail_the_gate_but_a_new_failure_does():
    old, new = results([[60]]), results([[60], [60]])
    assert compare(old, old, demands=expecting("no collision")).status == "passed"
    found = compare(old, new, demands=expecting("no collision", count=2))
    assert [bool(scenario.objection) for scenario in found.scenarios] == [False, True]
    assert compare(old, new).status == "undecided"
    assert compare(None, old, demands=expecting("no collision")).status == "failed"
    assert compare(None, old, demands=expecting("score at least 60")).status == "passed"


def test_a_broken_expectation_counts_within_the_tolerance():
    wanted = expecting("Score at least  90")
    assert compare(results([[90]]), results([[89.9]]), demands=wanted).status == "failed"


def test_a_hazard_that_never_fired_cannot_pass():
    idle = results([[100]], each={"hazard_missed": True})
    assert compare(idle, idle, demands=expecting("succeeds")).status == "failed"
    assert "never fired" in as_json(compare(idle, idle))["objections"]["s0"]


def test_one_planner_never_improves_on_itself():
    found = compare(results([[60]], planner_hash="a"), results([[100]], planner_hash="a"))
    assert (found.status, verdicts(found)) == ("passed", ["flaky"])
    assert "another machine" in as_json(found)["warnings"][0]
    noisy = [results([[score]] * 30, False, planner_hash="a") for score in (60, 100)]
    assert set(verdicts(compare(*noisy))) == {"flaky"}
    assert not compare(*noisy).total_rose


def test_one_planner_that_is_worse_than_itself_is_driven_until_that_is_certain():
    old = results([[100]], planner_hash="a")
    new = Scripted([60], repeatable=True, planner_hash="a")
    assert compare(old, new.first).status == "undecided"
    assert verdicts(new.against(old)) == ["regressed"]


def test_only_the_suite_can_drop_a_result():
    old, new = results([[100], [100]]), results([[100]])
    found = compare(old, new, demands=expecting("succeeds"))
    assert found.status == "passed"
    assert "1 of the baseline's results, such as s1 (seed 0)." in markdown(found, "")
    assert compare(old, new, demands=expecting("succeeds", lacking={"s1"})).status == "incomplete"
    found = compare(old, new)
    assert (found.status, found.totals["score"].candidate.mean) == ("incomplete", 50)


def test_a_better_seed_excuses_no_worse_one():
    before, after = results([[100, 60], [100, 100]]), results([[60, 100], [100, 60]])
    assert verdicts(compare(before, after)) == ["regressed", "regressed"]


def test_files_that_say_nothing_of_noise():
    before = results([[100]] * 9, None)
    assert compare(before, results([[100]] * 8 + [[60]], None)).status == "failed"
    assert compare(before, results([[99.9]] * 8 + [[60]], None)).status == "undecided"
    scenes = partial(results, repeatable=None, simulator=LOG_REPLAY)
    retrained = scenes([[(0.905,)]] * 50 + [[(0, "at-fault collision")]])
    assert verdicts(compare(scenes([[(0.9,)]] * 51), retrained))[-2:] == ["unchanged", "regressed"]


def test_what_is_undecided_fails_in_junit_and_says_what_would_decide(tmp_path):
    found = compare(results([[100], [100]], False), results([[60], [100]], False))
    assert (found.status, verdicts(found)) == ("undecided", ["undecided", "unchanged"])
    assert "--update-baseline" in markdown(found, "")
    write_junit(found, "suite", tmp_path / "junit.xml")
    [[doubtful, clean]] = JUnitXml.fromfile(str(tmp_path / "junit.xml"))
    assert clean.is_passed
    assert "--update-baseline" in doubtful.result[0].message


def test_unlike_runs_are_refused():
    with pytest.raises(InputError, match="simulator is carla and the candidate's is embedded"):
        compare(results([[1]], simulator="carla"), results([[1]]))
    with pytest.raises(InputError, match="saw real images and the candidate's rendered"):
        compare(results([[1]], images="real"), results([[1]], images="rendered"))
    with pytest.raises(InputError, match="s0 is not the route"):
        compare(*(results([[1]], each={"definition": text}) for text in "ab"))
    with pytest.raises(InputError, match="same seeds"):
        compare(results([[], [1]]), results([[1]]))


def test_a_baseline_records_noise_that_the_first_steps_hide(tmp_path):
    steady = Scripted([100], [60], repeatable=True).baseline()
    assert (steady.repeatable, [len(each.samples) for each in steady.results]) == (True, [5, 5])
    noisy = Scripted([100], [100, 100, 60], repeatable=True).baseline()
    assert (noisy.repeatable, [len(each.samples) for each in noisy.results]) == (False, [10, 10])
    write_baseline(tmp_path / "b.json", noisy)
    assert read_results(tmp_path / "b.json") == noisy
    assert len(json.loads((tmp_path / "b.json").read_text())["results"][1]["repeats"]) == 9


@pytest.mark.parametrize("shows_at_once", [True, False])
def test_a_planner_that_stops_repeating_itself_fails_though_nothing_is_worse(shows_at_once):
    baseline = Scripted([100], repeatable=True).baseline()
    found = Scripted([99.9, 99.8], repeatable=not shows_at_once).against(baseline)
    assert (found.status, verdicts(found)) == ("failed", ["unchanged"])
    assert "no longer does" in markdown(found, "")


@pytest.mark.parametrize(
    ("before", "after", "verdict", "count"),
    [
        ([100], [60], "regressed", 4),
        ([100], [100, 60], "regressed", 10),
        ([100], [60] + [100] * 19, "flaky", 10),
        ([100, 60], [60, 100], "flaky", 4),
        ([100, 60], [60], "regressed", 10),
        ([100, (30, "blocked", "not completed")], [(80, "stop sign")], "regressed", 4),
        ([60], [100], "improved", 4),
    ],
)
def test_a_noisy_scenario_is_driven_until_it_is_decided(before, after, verdict, count):
    found = Scripted(after).against(Scripted(before).baseline())
    assert (verdicts(found), drives(found)) == ([verdict], [count])


def test_noise_elsewhere_excuses_no_scenario_that_now_always_collides():
    coins = [[100, 60]] * 300
    found = Scripted([60], *coins).against(Scripted([100], *coins).baseline())
    assert verdicts(found) == ["regressed"] + ["flaky"] * 300


def test_a_spent_budget_leaves_it_undecided():
    found = Scripted([60, 100, 100]).against(Scripted([100]).baseline(), repeats=2)
    assert (found.status, drives(found)) == ("undecided", [4])
    assert "--repeats 10" in markdown(found, "")


def test_a_noisy_baseline_without_repeats_excuses_nothing():
    old = results([[100], [100]], False)
    assert verdicts(Scripted([60], [60, 100]).against(old)) == ["regressed", "undecided"]


def test_a_little_worse_everywhere_shows_in_the_total():
    scripts = [np.roll([60] + [100] * 3, shift).tolist() for shift in range(12)]
    found = Scripted(*scripts).against(Scripted(*[[100] * 12 + [60]] * 12).baseline())
    assert (found.status, found.total_fell) == ("failed", True)


def test_a_collision_that_only_repeats_show_is_reported():
    found = Scripted([100, 60]).against(Scripted([100]).baseline())
    assert "100.00 to 80.00 (vehicle collision). Vehicle collision in 5 of 10" in markdown(
        found, ""
    )
    [change] = as_json(found)["changes"]
    assert (change["candidate"], change["tries"], change["causes"]) == (80, 10, [HIT])


def test_a_new_scenario_must_meet_its_expectations_in_every_drive():
    planner, old = Scripted([100], [100, 100, 60]), Scripted([100]).baseline()
    judge = partial(compare, old, demands=expecting("no collision", count=2))
    assert settle(planner.first, judge, planner.again).status == "failed"


def test_a_crash_in_a_repeat_is_incomplete():
    planner = Scripted([60])
    planner.again = lambda wanted: [result("s0", 0, problem="It crashed.")] * len(wanted)
    assert planner.against(Scripted([100]).baseline()).status == "incomplete"


def test_noisy_planners_mostly_pass_against_themselves():
    rng = np.random.default_rng(0)
    planners = [planner for _ in range(30) for planner in noises(rng, 8).values()]
    passed = [each.against(each.baseline()).status == "passed" for each in planners]
    assert np.mean(passed) >= 0.9


def test_the_rank_test_agrees_with_scipy():
    fisher = stats.hypergeom(30, 9, 20)
    mid_p = fisher.sf(8) + fisher.pmf(8) / 2
    assert chance_of_rise([((1,) + (0,) * 9, (1,) * 8 + (0,) * 12)]) == pytest.approx(mid_p)
    before, after = (1, 4, 2, 7), (3, 9, 8, 5, 6)
    above, below = (
        stats.mannwhitneyu(after, before, alternative=side).pvalue for side in ("greater", "less")
    )
    assert chance_of_rise([(before, after)]) == pytest.approx((above + 1 - below) / 2)
    for pairs, worse, closeness in ((20, 15, 1e-9), (100, 62, 0.05)):
        signs = [((0,), (1,))] * worse + [((1,), (0,))] * (pairs - worse)
        mid_p = stats.binom.sf(worse, pairs, 0.5) + stats.binom.pmf(worse, pairs, 0.5) / 2
        assert chance_of_rise(signs) == pytest.approx(mid_p, rel=closeness)
