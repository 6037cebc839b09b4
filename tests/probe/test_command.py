"""`ipad probe` as users run it, with the manual's planner beside a checkpoint."""

import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ipad_agent.model.checkpoint import StoredCamera
from ipad_agent.training.run import train
from ipad_eval.jobs.probe import findings, summary
from ipad_eval.jobs.probe.callback import ProbeCallback
from ipad_eval.jobs.probe.job import NULLS
from ipad_eval.jobs.probe.report import terminal_lines, write_page
from ipad_eval.jobs.probe.trials import Part
from ipad_sim import Camera
from ipad_sim.core.errors import InputError
from ipad_sim.datasets.episodes import RecordedEpisode, episode_bytes, sight_shape
from ipad_sim.io.files import write_bytes
from ipad_sim.io.jpeg import encode_jpeg
from tests.model.toy_data import ToySource, small_recipe
from tests.probe.probe_planners import CAMERA, RECKLESS
from tests.runner.commands import ipad

REPOSITORY = Path(__file__).parents[2]
FORMATS = REPOSITORY / "tests" / "formats"
PLANNERS = "tests.probe.probe_planners"


def probe(out, *arguments):
    return ipad("probe", "--out", out, "--workers", 0, "--repeats", 1, *arguments)


def results(out):
    return json.loads((out / "probe.json").read_text())


@pytest.fixture(scope="module", autouse=True)
def _few_scenes():
    """These tests are of the command; `test_subjects.py` tries the full sets of scenes."""
    counts = {Part.CHOICE: 16, Part.PAIRS: 16, Part.SLOPES: 6, Part.POSITIONS: 16, Part.SIZES: 11}
    counts |= {Part.STOPS: 16, Part.NUDGES: 8}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ipad_eval.jobs.probe.trials._SCENES_PER_REPEAT", counts)
        patch.setattr("ipad_eval.jobs.probe.tunnel.ANGLES", 4)
        for module in ("job", "run"):
            patch.setattr(f"ipad_eval.jobs.probe.{module}.NULLS", NULLS[:1])
        yield


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The folder of two steps of training, with the probe logged."""
    out, recipe = tmp_path_factory.mktemp("training"), small_recipe(steps=2)
    train(recipe, [ToySource(recipe.model)], out, callbacks=[ProbeCallback()])
    return out


def test_training_logs_the_probe_and_is_not_changed_by_it(trained, tmp_path):
    recipe = small_recipe(steps=2)
    plain = train(recipe, [ToySource(recipe.model)], tmp_path)
    assert plain.read_bytes() == (trained / plain.name).read_bytes()
    events = EventAccumulator(str(trained / "tensorboard")).Reload()
    for tag in ("probe/swing_m", "probe_distance/encoder", "probe_vd_ei_paper/feed-forward 2"):
        assert [event.step for event in events.Scalars(tag)] == [2]


def test_cameras_that_cannot_be_probed_are_refused_before_training():
    rear = Camera.mounted("a", width=8, height=8, fov_rad=1, position_m=(0, 0, 2), yaw_rad=3)
    module = SimpleNamespace(description=SimpleNamespace(rig=[StoredCamera.of(rear)]))
    with pytest.raises(InputError, match="no camera that looks ahead"):
        ProbeCallback().on_fit_start(None, module)


def test_two_planners_are_probed_and_a_damaged_run_resumes(trained, tmp_path, monkeypatch):
    (example,) = re.findall(
        r"```python\n(.*?)```", (REPOSITORY / "docs/probe.md").read_text(), re.S
    )
    (tmp_path / "my_probed_planner.py").write_text(example)
    monkeypatch.syspath_prepend(tmp_path)
    checkpoint = shutil.copy(trained / "last.safetensors", tmp_path / "<i>é $x$.safetensors")
    out = tmp_path / "my probe"
    arguments = ["--planner", checkpoint, "--planner", "my_probed_planner:Mine"]
    arguments += ["--layer", "encoder.1", "--layer", "scorer"]
    done = probe(out, *arguments)
    assert done.returncode == 0, done.stderr

    document = results(out)
    assert document["version"] == 2 and document["complete"]
    ours, theirs = document["planners"]
    assert len(ours["layers"]) == 7
    assert [layer["name"] for layer in theirs["layers"]] == ["encoder.1", "scorer"]
    for subject in (ours, theirs, ours["untrained"], theirs["untrained"]):
        layer, tunnel = summary.selected_figures(subject), subject["tunnel"]
        assert list(layer["coherence"]) == ["horizontal", "vertical", "distance"]
        assert 0 < abs(layer["vd_ei_paper"]) <= 1 and 0 < abs(layer["vd_ei_code"]) <= 1
        assert tunnel["gap"] == pytest.approx(tunnel["consistent"] - tunnel["counter"])
    assert [control["tunnel"]["gap"] for control in document["controls"]] == [1, 0]
    assert {each["verdict"] for each in (ours, theirs, ours["untrained"], theirs["untrained"])} == {
        "not_responsive"
    }
    assert [each["verdict"] for each in document["controls"]] == [
        "leans_on_height",
        "reads_distance",
    ]
    assert len(ours["readouts"]) == 7 and len(ours["interventions"]) == 14
    assert len(document["across"]["ranking"]) == 2
    assert "cameras differ" in done.stdout

    page = (out / "report.html").read_text()
    assert "&lt;i&gt;é $x$" in page and "<i>" not in page
    for text in (findings.headline(theirs), theirs["reason"], "Check that it uses its cameras"):
        assert text in done.stdout and text in page
    assert page.index('data-verdict="not_responsive"') < page.index("<img") < page.index("<table")
    assert page.count("data:image/png") == 8
    pictures = re.findall(r'src="\./(.*?)"', page)
    assert len(pictures) == 26 and all((out / picture).is_file() for picture in pictures)

    arrays = out / "run/arrays/planner1-pairs-0.npz"
    arrays.write_bytes(arrays.read_bytes()[:100])
    damaged = probe(out, *arguments)
    assert damaged.returncode == 2 and f"{arrays}: is damaged" in damaged.stderr
    arrays.unlink()
    monkeypatch.setattr("ipad_eval.jobs.probe.run.write_page", lambda *_: None)  # Charts are slow.
    assert "Resuming" in probe(out, *arguments).stderr
    assert results(out) == document
    assert "differs in: seed" in probe(out, *arguments, "--seed", 1).stderr


def test_a_planner_without_layers_takes_the_tunnel_and_the_audits(tmp_path, reference, monkeypatch):
    monkeypatch.setenv("IPAD_CACHE", str(tmp_path / "cache"))
    episode = RecordedEpisode(FORMATS / "episode_v2.episode")
    jpegs = [encode_jpeg(np.zeros((CAMERA.height, CAMERA.width, 3), np.uint8), 85)] * len(episode)
    sights = [[np.zeros((*sight_shape(CAMERA), 2), np.uint8)]] * len(episode)
    content = episode_bytes(
        episode.recording, episode.hints, jpegs, sights, [CAMERA], 85, episode.about
    )
    write_bytes(tmp_path / "episodes" / "1.episode", content)
    data = ["--data", tmp_path, "--data", reference / "navsim", "--audit-scenes", 3]
    logs = ["--split", "golden", "--render-cameras"]
    done = probe(tmp_path / "out", "--planner", f"{PLANNERS}:Leftish", *data, *logs)
    assert done.returncode == 0, done.stdout + done.stderr
    (planner,) = results(tmp_path / "out")["planners"]
    assert (planner["layers"], planner["selected_layer"], planner["untrained"]) == ([], None, None)
    tunnel = planner["tunnel"]
    assert (tunnel["consistent"], tunnel["gap"], tunnel["no_obstacle_left"]) == (0.5, 0, 1)
    assert planner["verdict"] == "not_responsive"
    episodes, navsim = planner["audits"]
    assert (episodes["rules"], episodes["failed"], episodes["scenes"]) == ("embedded", 0, 3)
    assert (navsim["rules"], navsim["failed"], navsim["scenes"]) == ("pdms", 0, 3)
    assert sum(navsim["shares"].values()) == pytest.approx(1)
    assert "continued to 4 s" in done.stdout


def test_a_runs_collisions_reach_the_terminal_and_the_page(crashed_run, tmp_path, monkeypatch):
    monkeypatch.setattr("ipad_eval.jobs.probe.job.CONTROLS", {})
    monkeypatch.setattr("ipad_eval.jobs.probe.figures._address", lambda _: "")  # Charts are slow.
    done = probe(tmp_path, "--planner", RECKLESS, "--run", crashed_run)
    assert done.returncode == 0, done.stdout + done.stderr
    (planner,) = results(tmp_path)["planners"]
    hit, page = planner["run"]["collisions"][0], (tmp_path / "report.html").read_text()
    assert hit["finding"] == "ignored" and (tmp_path / hit["picture"]).is_file()
    for text in (done.stdout, page):
        assert hit["words"] in text and "in view and hardly changed its plan" in text


def test_a_planner_that_raises_leaves_an_incomplete_run(tmp_path):
    done = probe(tmp_path, "--planner", f"{PLANNERS}:Raising")
    assert done.returncode == 3 and "out of road" in done.stdout
    document = results(tmp_path)
    assert not document["complete"] and document["planners"][0]["tunnel"] is None
    assert document["planners"][0]["verdict"] is None and "no verdict" in done.stdout
    assert "&lt;b&gt;out of road" in (page := (tmp_path / "report.html").read_text())

    (tmp_path / "report.html").unlink()
    assert "out of road" in ipad("report", tmp_path).stdout
    assert (tmp_path / "report.html").read_text() == page
    for content, message in (('{"version": 3}', "Upgrade"), ("[]", "is damaged")):
        (tmp_path / "probe.json").write_text(content)
        assert message in ipad("report", tmp_path).stderr
    assert "no scores to compare" in ipad("compare", tmp_path, tmp_path).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--planner", "constant-velocity"], "constant-velocity cannot be probed"),
        (["--planner", "absent.safetensors"], "no such checkpoint"),
        (["--planner", f"{PLANNERS}:Seeing", "--layer", "nett"], "Did you mean 'net'"),
        (["--layer", "encoder"], "module:Class planner only"),
        (["--data", FORMATS], "holds no NAVSIM logs"),
        (["--split", "navtest"], "name them with --data"),
    ],
)
def test_bad_requests_are_refused(tmp_path, arguments, message):
    done = probe(tmp_path, *arguments)
    assert done.returncode == 2 and message in done.stderr
    assert not (tmp_path / "probe.json").exists()


def test_planners_are_ranked_and_correlated_with_copies_counted_once():
    def planner(name, coherence, counter):
        layers = [{"name": "unused"}, {"name": "chosen", "coherence": {"distance": coherence}}]
        figures = {"layers": layers, "selected_layer": "chosen", "tunnel": {"counter": counter}}
        figures |= {"verdict": "mixed", "evidence": [{}]}
        figures["stops"] = {"height_share": {"value": 1 / counter}}
        return {"name": name, "hash": name, "rig": "same", **figures}

    planners = [
        planner(*row) for row in zip("abcdd", (2, 1, 4, 3, 3), (5, 6, 9, 7, 7), strict=True)
    ]
    across = summary.across(planners)
    assert [row["planner"] for row in across["ranking"]] == list("cdba")
    assert (across["spearman"]["rho"], across["spearman"]["planners"]) == (pytest.approx(0.8), 4)
    words = " ".join(findings.comparison({"planners": planners, "across": across}))
    assert "is 0.80" in words and "exploratory" in words and "count once" in words


def test_the_second_format_gives_its_verdict_and_its_collisions():
    first, *rest = terminal_lines(json.loads((FORMATS / "probe_v2.json").read_text()))
    assert first.endswith("does not respond to distance well enough to judge")
    assert any("hardly changed its plan" in line for line in rest)


def test_the_first_format_still_makes_a_report(tmp_path):
    document = json.loads((FORMATS / "probe_v1.json").read_text())
    write_page(document, tmp_path)
    assert (tmp_path / "report.html").read_text().count("data:image/png") == 3
    assert "no verdict, since an earlier version" in next(terminal_lines(document))
