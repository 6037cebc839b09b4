"""The job behind `ipad regress`: run a suite, and judge it."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path

from ipad_eval.backends.request import Backend, Request, definition
from ipad_eval.jobs import drive as driving
from ipad_eval.jobs.rebuild import describe_run
from ipad_eval.jobs.regress.expansion import expand
from ipad_eval.jobs.regress.suite import Scenes, Suite, read_suite
from ipad_eval.report import comparisons as summaries
from ipad_eval.report.page import write_report
from ipad_eval.results.baselines import (
    LOG_REPLAY,
    ResultSet,
    check_replaceable,
    divergences,
    read_results,
    route_metric,
    scene_metric,
    write_baseline,
)
from ipad_eval.results.comparison import Comparison, Verdict, check_alike, check_overlap
from ipad_eval.results.expectations import Expectation
from ipad_eval.results.gate import JUNIT, SUMMARY, Gate, with_comparison
from ipad_eval.runner.job import Execution
from ipad_eval.runner.planners import PlannerSpec
from ipad_eval.runner.store import Run
from ipad_sim.core.errors import InputError
from ipad_sim.episode.records import EMBEDDED
from ipad_sim.io.files import write_text

CONFIRMING_RUNS = 6
"""Enough that an outcome left to chance repeats in all of them under 5% of the time."""

_ONLY_ON_ROUTES = {
    "pdms": {"completes", "stops at signs", "no red light"},
    "epdms": {"completes", "stops at signs"},
}


@dataclass(frozen=True)
class Regression:
    """What `ipad regress` was asked for. `towns` and `data` override the suite's."""

    suite: Path
    planner: PlannerSpec
    backend: Backend
    baseline: Path | None = None
    update_baseline: bool = False
    towns: Path | None = None
    data: Path | None = None
    video: bool = False
    replays: bool = True


def regress(asked: Regression, out: Path, execution: Execution) -> Comparison:
    """Run or resume the suite, then write the JUnit file, the summary and the report."""
    suite = read_suite(asked.suite)
    title = suite.title or asked.suite.stem
    _check_expectations(suite, asked.suite)
    baseline = _read_baseline(asked, suite)
    request, repeatable = None, None
    if suite.navsim is not None:
        if asked.backend.simulator != EMBEDDED:
            raise InputError(f"{asked.suite}: replays NAVSIM's logs, so it takes no --backend.")
        tokens, repeatable = _score(asked, suite, suite.navsim, out, execution)
        expectations = dict.fromkeys(tokens, suite.expect)
    else:
        towns = asked.towns or suite.towns
        expansion = expand(suite, asked.suite, towns, out)
        expectations = {name: tuple(words) for name, words in expansion.expectations.items()}
        if baseline is not None:
            trials = expansion.trials
            check_overlap(baseline, {(t.route.id, t.seed): definition(t.route) for t in trials})
        request = Request(
            title=title,
            planner=asked.planner,
            trials=expansion.trials,
            towns=towns,
            video=asked.video,
            replays=asked.replays,
            files=expansion.files,
            own_sources=[str(out / name) for name in expansion.files],
        )
        with driving.drive_routes(request, asked.backend, out, execution):
            pass

    if asked.update_baseline and asked.baseline is not None:
        found = read_results(out)
        if not any(result.problem for result in found.results):
            known = {"planner": asked.planner.label, "planner_hash": asked.planner.hash}
            baseline = found.model_copy(
                update={**known, "repeatable": found.repeatable if request else repeatable}
            )
            write_baseline(asked.baseline, baseline)
    gate = Gate(
        title=title,
        expectations=expectations,
        tolerance=suite.tolerance,
        baseline=baseline,
        repeatable=repeatable,
        divergences=divergences(asked.baseline, out) if asked.baseline else {},
    )
    comparison = gate.judge(out)
    if request is not None and _is_chance(comparison, gate, request, asked.backend, out, execution):
        gate = gate.model_copy(update={"repeatable": False})
        comparison = gate.judge(out)
    gate.store_in(out)
    summaries.write_junit(comparison, title, out / JUNIT)
    run = Run.read(out)
    report = describe_run(run)
    write_text(out / SUMMARY, summaries.markdown(comparison, title, report.notices))
    write_report(with_comparison(report, comparison, run), out)
    return comparison


def _read_baseline(asked: Regression, suite: Suite) -> ResultSet | None:
    if asked.baseline is None:
        if asked.update_baseline:
            raise InputError("--update-baseline needs --baseline, the file to write.")
        return None
    if asked.update_baseline:
        check_replaceable(asked.baseline)
        return None
    if not asked.baseline.exists():
        raise InputError(
            f"{asked.baseline}: there is no such baseline. --update-baseline makes it."
        )
    baseline = read_results(asked.baseline)
    if suite.navsim is not None:
        check_alike(baseline, scene_metric(suite.navsim.metric), LOG_REPLAY)
    else:
        check_alike(baseline, route_metric(), asked.backend.simulator)
    return baseline


def _check_expectations(suite: Suite, path: Path) -> None:
    """Refuse what no result could meet, and what none could break."""
    full_score = 1 if suite.navsim else 100
    own = [words for entry in suite.scenarios or () for words in entry.expect or ()]
    for words in (*suite.expect, *own):
        if (Expectation.parse(words).minimum_score or 0) > full_score:
            raise InputError(f"{path}: {words!r} cannot be met: the full score is {full_score}.")
        if suite.navsim and words in _ONLY_ON_ROUTES[suite.navsim.metric]:
            raise InputError(f"{path}: {suite.navsim.metric} does not measure {words!r}.")
    if (suite.tolerance or 0) >= full_score:
        raise InputError(f"{path}: the tolerance must be below the full score, {full_score}.")
    if suite.navsim and len(suite.seeds) > 1:
        raise InputError(f"{path}: NAVSIM scenes run with one seed.")


def _score(
    asked: Regression, suite: Suite, scenes: Scenes, out: Path, execution: Execution
) -> tuple[Sequence[str], bool]:
    """Score the suite's scenes. Return their tokens, and whether a few get the same plan twice."""
    from ipad_eval.jobs.score.request import Request as SceneRequest
    from ipad_eval.jobs.score.request import metric_named
    from ipad_eval.jobs.score.scoring import score_scenes

    split = scenes.split
    if split is not None and Path(split).suffix:
        split = str(asked.suite.parent / split)
    request = SceneRequest(
        planner=asked.planner,
        rules=metric_named(scenes.metric),
        data=asked.data or scenes.data,
        split=split,
        tokens=scenes.tokens or (),
        metric_cache=scenes.metric_cache,
        render_cameras=scenes.render_cameras,
        extend_plans=scenes.extend_plans,
        seed=suite.seeds[0],
        pictures=asked.replays,
    )
    run = score_scenes(request, out, execution).run
    scored = (record for record in run.records() if record.result)
    plans = {each.id: (each.result or {})["poses"] for each in islice(scored, CONFIRMING_RUNS)}
    if not plans:
        return run.ids, False
    with tempfile.TemporaryDirectory() as scratch:
        request = replace(request, tokens=tuple(plans), pictures=False)
        again = score_scenes(request, Path(scratch), execution).run.records()
        return run.ids, all(each.result["poses"] == plans[each.id] for each in again if each.result)


def _is_chance(
    comparison: Comparison,
    gate: Gate,
    request: Request,
    backend: Backend,
    out: Path,
    execution: Execution,
) -> bool:
    """Whether regressions that count only if the planner repeats itself fail to repeat."""
    worsened = {
        (scenario.name, pair.after.seed): pair.after.fingerprint
        for scenario in comparison.scenarios
        for pair in scenario.pairs
        if scenario.verdict is Verdict.REGRESSED and pair.change < 0
    }
    if not worsened or not comparison.candidate.repeatable:
        return False
    if gate.model_copy(update={"repeatable": False}).judge(out).counts[Verdict.REGRESSED]:
        return False
    suspects = [trial for trial in request.trials if (trial.route.id, trial.seed) in worsened]
    trials = list(islice(cycle(suspects), CONFIRMING_RUNS))
    again = driving.fingerprints(replace(request, trials=trials), backend, execution)
    return any(
        fingerprint not in (None, worsened[trial.route.id, trial.seed])
        for trial, fingerprint in zip(trials, again, strict=True)
    )
