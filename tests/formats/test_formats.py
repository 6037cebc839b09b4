"""The files here were written by earlier versions, and every later version must open them whole.

Never write them again: a new version of a format gets a new file. The checkpoint, the scene, the
routes, the records and the message are also held to their contents by their own areas' tests.
"""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from ipad_agent import load_planner
from ipad_agent.training.recipe import read_recipe
from ipad_eval.jobs.learn.rounds import Curriculum
from ipad_eval.jobs.probe.report import rebuild_page
from ipad_eval.jobs.rebuild import rebuild_report
from ipad_eval.jobs.regress.expansion import expand
from ipad_eval.jobs.regress.suite import read_suite
from ipad_eval.results.navsim_csv import read_scores
from ipad_eval.results.reading import divergences, read_results
from ipad_eval.results.scores import Results
from ipad_eval.runner.store import Run
from ipad_sim import InputError, load_scene, score_proposals
from ipad_sim.datasets.episode_source import EpisodeSource
from ipad_sim.datasets.episodes import RecordedEpisode
from ipad_sim.datasets.navsim.submission import read_submission
from ipad_sim.io.yaml_files import read_yaml
from tests.runner.commands import ipad

HERE = Path(__file__).parent
EXAMPLES = sorted(path for path in HERE.iterdir() if path.suffix != ".py" and path.name[0] != "_")


@pytest.fixture
def kept(tmp_path):
    """A copy of the examples, somewhere else."""
    return shutil.copytree(HERE, tmp_path / "déplacé 1")


def test_a_drive(kept):
    run = kept / "drive_run_v1"
    assert [row.score for row in rebuild_report(run).rows] == [100]
    done = ipad("summarize", run, "--routes", run / "lane.xml", "--json")
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["driving_score"], summary["success_rate"]) == (0, 100, 1)
    assert summary["smoothness"] is not None

    trace = run / "traces/1.csv"
    *earlier, last = trace.read_text().splitlines()
    trace.write_text("\n".join([*earlier, last.rpartition(",")[0] + ",0.125"]))
    assert "brake was 0.0 and is 0.125" in divergences(HERE / run.name, run)["1"][0]


def test_a_gate_and_its_baseline(kept):
    run = kept / "regress_run_v1"
    assert "Gate: failed" in ipad("report", run).stdout
    assert "pedestrian collision" in (run / "report.html").read_text(encoding="utf-8")
    done = ipad("compare", kept / "baseline_v1.json", run)
    assert done.returncode == 1
    assert "100.00 to 50.00" in done.stdout


def test_a_noisy_gate_keeps_its_repeats(kept):
    run = kept / "regress_run_v2"
    [row] = rebuild_report(run).rows
    assert (row.change, row.incidents[0].cause) == ("regressed", "pedestrian collision")
    done = ipad("compare", kept / "baseline_v2.json", run)
    assert done.returncode == 1
    assert "in 10 of 10 tries, against 3 of 10" in done.stdout


def test_scores_are_written_again_with_every_key_and_column_that_they_had(kept):
    run = kept / "score_run_v1"
    rows = rebuild_report(run).rows
    assert [row.score for row in rows] == pytest.approx([7 / 12, 7 / 12, 0, None])
    assert rows[0].incidents[0].actor == "parked-van"

    table, summary = read_scores(run / "scores.csv"), json.loads((run / "summary.json").read_text())
    assert (table.means(), list(summary["failed"])) == (summary["means"], ["lost"])
    for name in ("scores.csv", "summary.json"):
        (run / name).unlink()
    Results.of(Run.read(run)).write()
    assert read_scores(run / "scores.csv").rows == table.rows
    assert json.loads((run / "summary.json").read_text()).items() >= summary.items()


def test_a_submission():
    plans = read_submission(HERE / "submission_v1.pkl").plans
    assert len(plans) == 3
    for plan in plans.values():
        np.testing.assert_allclose(plan.poses, np.outer(np.arange(1, 9), plan.poses[0]))
        assert (plan.dt_s, plan.poses[0, 0] > 1) == (0.5, True)


@pytest.mark.parametrize("name", ["episode_v1.episode", "episode_v2.episode"])
def test_every_sample_of_an_episode_can_be_trained_on(tmp_path, name):
    (tmp_path / "episodes").mkdir()
    episode = RecordedEpisode(Path(shutil.copy(HERE / name, tmp_path / "episodes")))
    source, sizes = EpisodeSource(tmp_path), {c.name: (c.height, c.width) for c in episode.cameras}
    assert len(episode) and sizes
    for index in range(len(episode)):
        sample = source.sample(index, list(sizes))
        assert {name: each.shape[:2] for name, each in sample.observation.images.items()} == sizes
        expert = sample.scene.expert_poses[None]
        assert score_proposals(sample.scene, expert, dt_s=sample.scene.expert_dt_s).score[0] > 0.9


def test_suites(tmp_path):
    path = HERE / "suite_v1.yaml"
    suite = read_suite(path)
    assert (suite.tolerance, suite.towns) == (2, HERE)
    assert [trial.seed for trial in expand(suite, path, None, tmp_path).trials] == [3, 0, 1, 0, 1]
    scenes = read_suite(HERE / "navsim_suite_v1.yaml").navsim
    assert (scenes.metric, scenes.tokens, scenes.data) == ("epdms", ("0012e45",), HERE / "navsim")


def test_a_curriculum_and_its_recipe_with_every_key():
    curriculum = read_yaml(HERE / "curriculum_v1.yaml", Curriculum)
    recipe = curriculum.rounds[0].applied_to(read_recipe(HERE / curriculum.recipe), 0)
    assert (recipe.steps, recipe.model.proposals, recipe.loss.axes) == (20, 16, (1, 2, 4))


def open_run(path):
    rebuild_report(path.parents[1])


def open_probe(path):
    path.rename(path.with_name("probe.json"))
    rebuild_page(path.parent)


KEY = rb'(format_version\\?"?: ?)1'


@pytest.mark.parametrize(
    ("name", "version", "read"),
    [
        ("checkpoint.safetensors", rb"(ipad-drive/checkpoint/)1", load_planner),
        ("episode_v1.episode", KEY, RecordedEpisode),
        ("prepared_v1.scene", rb"(IPADSCEN)\x01", load_scene),
        ("drive_run_v1/results.json", KEY, read_results),
        ("drive_run_v1/run/manifest.json", KEY, open_run),
        ("score_run_v1/run/manifest.json", KEY, open_run),
        ("regress_run_v1/run/gate.json", KEY, open_run),
        ("baseline_v1.json", KEY, read_results),
        ("probe_v1.json", rb'("version": ?)1', open_probe),
        ("suite_v1.yaml", KEY, read_suite),
        ("recipe_v1.yaml", KEY, read_recipe),
        ("curriculum_v1.yaml", KEY, lambda path: read_yaml(path, Curriculum)),
    ],
)
def test_a_newer_format_asks_for_an_upgrade(kept, name, version, read):
    path = kept / name
    path.write_bytes(re.sub(version, rb"\g<1>9", path.read_bytes(), count=1))
    with pytest.raises(InputError, match=r"déplacé 1.*Upgrade ipad-drive"):
        read(path)


def test_the_manual_lists_every_example():
    page = (HERE.parents[1] / "docs/public.md").read_text(encoding="utf-8")
    cells = re.findall(r"\|([^|]*)\|$", page.partition("## Stored formats")[2], re.MULTILINE)
    assert sorted(re.findall(r"`(.+?)`", "".join(cells))) == [path.name for path in EXAMPLES]


def test_the_examples_name_no_folder_of_the_machine_that_wrote_them():
    files = [file for path in EXAMPLES for file in (path, *path.rglob("*")) if file.is_file()]
    absolute = re.compile(rb"""["' ]/[a-z]{3,}/\w{3}""")
    assert [file for file in files if absolute.search(file.read_bytes())] == []
