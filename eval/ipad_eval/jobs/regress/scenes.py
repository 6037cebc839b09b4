"""Running a suite of NAVSIM scenes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ipad_eval.jobs.regress.request import FirstPass, Regression, repeats_folder
from ipad_eval.jobs.regress.suite import Suite
from ipad_eval.jobs.score.request import SceneRequest
from ipad_eval.jobs.score.scoring import score_scenes
from ipad_eval.results.baselines import LOG_REPLAY, Key, Result, ResultSet
from ipad_eval.results.comparison import check_alike
from ipad_eval.results.scene_metrics import metric_label, metric_named
from ipad_eval.results.scene_reading import from_run
from ipad_eval.runner.job import Execution
from ipad_sim.core.errors import InputError
from ipad_sim.datasets.caches import key_of
from ipad_sim.datasets.navsim.dataset import data_root
from ipad_sim.datasets.navsim.splits import read_split
from ipad_sim.episode.records import EMBEDDED

_WHOLE_CACHE = "metric cache"


def score_suite(
    asked: Regression, suite: Suite, baseline: ResultSet | None, out: Path, execution: Execution
) -> FirstPass:
    if asked.backend.simulator != EMBEDDED:
        raise InputError(f"{asked.suite}: replays NAVSIM's logs, so it takes no --backend.")
    request = _request(asked, suite)
    if baseline is not None:
        check_alike(baseline, metric_label(request.rules), LOG_REPLAY)
    found = from_run(score_scenes(request, out, execution))
    selection, names_its_scenes = _selection(request)
    tokens = [each.scenario for each in found.results]

    # A scene can vanish with its log or its cache file, and must not vanish from the gate.
    lacking: frozenset[str] = frozenset()
    if baseline is not None and not names_its_scenes and baseline.selection in ("", selection):
        lacking = frozenset(each.scenario for each in baseline.results).difference(tokens)

    def again(wanted: Sequence[tuple[Key, int]]) -> list[Result]:
        passes: dict[tuple[int, bool], list[str]] = {}
        for place, ((token, _), number) in enumerate(wanted):
            # The first repeat is cut in two, so that scenes follow others than they did before.
            later_half = number == 1 and 2 * place >= len(wanted)
            passes.setdefault((number, later_half), []).append(token)
        results: dict[tuple[str, int], Result] = {}
        for (number, _), some in passes.items():
            repeat = replace(request, tokens=tuple(some), pictures=False)
            scored = from_run(score_scenes(repeat, repeats_folder(out, (number, some)), execution))
            by_token = {each.scenario: each for each in scored.results}
            results |= {(token, number): by_token[token] for token in some}
        return [results[token, number] for (token, _), number in wanted]

    found = found.model_copy(update={"selection": selection})
    return FirstPass(found, dict.fromkeys(tokens, suite.expect), again, lacking)


def _request(asked: Regression, suite: Suite) -> SceneRequest:
    scenes = suite.navsim
    assert scenes is not None
    split = scenes.split
    if split is not None and Path(split).suffix:
        split = str(asked.suite.parent / split)
    return SceneRequest(
        planner=asked.planner,
        rules=metric_named(scenes.metric, scenes.traffic),
        data=asked.data or scenes.data,
        split=split,
        synthetic=scenes.synthetic,
        tokens=scenes.tokens or (),
        metric_cache=scenes.metric_cache,
        render_cameras=scenes.render_cameras,
        extend_plans=scenes.extend_plans,
        seed=suite.seeds[0],
        pictures=asked.replays,
    )


def _selection(request: SceneRequest) -> tuple[str, bool]:
    """`ResultSet.selection`, and whether the suite or its split lists each scene by its token."""
    if request.split is None:
        return _WHOLE_CACHE, bool(request.tokens)
    chosen = read_split(request.split, data_root(request.data) or Path.cwd()).filter
    selection = key_of(chosen.model_dump_json(exclude_defaults=True))
    return selection, bool(request.tokens or chosen.tokens)
