"""From a data root like the real download to scores, with no reference data."""

import pickle
import re
import shlex
import warnings
from pathlib import Path

import numpy as np
import pytest

from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import Plan
from ipad_sim.datasets.navsim.dataset import Dataset
from ipad_sim.datasets.navsim.logs import _read_index
from ipad_sim.datasets.navsim.maps import read_map
from ipad_sim.datasets.navsim.splits import read_split
from ipad_sim.datasets.navsim.submission import read_submission, write_submission
from ipad_sim.replay.rules import PDMS
from tests.navsim.made_up import LOG, ORIGIN, SCENES, make_download
from tests.navsim.navsim_data import read_log, read_rows

MANUAL = Path(__file__).parents[2] / "docs" / "navsim.md"


@pytest.fixture
def download(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENSCENE_DATA_ROOT", str(tmp_path))
    monkeypatch.setenv("IPAD_CACHE", str(tmp_path / "cache"))
    return make_download(tmp_path)


@pytest.fixture
def log(download):
    return download / "navsim_logs" / "test" / f"{LOG}.pkl"


def select(text=None):
    if text:
        Path("filter.yaml").write_text(text)
    return Dataset.at(None).select(read_split("filter.yaml" if text else "navtest", Path()))


def test_the_map_is_read_in_metres_and_in_silence(download):
    read_map.cache_clear()
    with warnings.catch_warnings(record=True) as remarks:
        warnings.simplefilter("always", RuntimeWarning)
        scene = Dataset.at(None).scene(select().moments[0], PDMS)
    assert not [remark for remark in remarks if remark.category is RuntimeWarning]
    np.testing.assert_allclose(scene.centerline[[0, -1]] - ORIGIN, [[0, 0], [300, 0]], atol=1e-6)


def test_the_manuals_commands_run(download, run):
    stand_ins = {
        "model.safetensors": "navsim_planners:Straight",
        "cuda": "cpu",
        "5798a6e25f2553e4": SCENES[2],
        "exp/cv_agent/2025.01.01.12.00.00.csv": "runs/navtest/scores.csv",
    }
    manual = MANUAL.read_text(encoding="utf-8").replace("\\\n", "")
    commands = re.findall(r"^ipad ((?:score|submit) .*)", manual, re.MULTILINE)
    assert len(commands) == 5
    outputs = [run(*(stand_ins.get(word, word) for word in shlex.split(c))) for c in commands]
    assert [status for status, _ in outputs] == [0] * 5, outputs
    # The bumper starts 38.5, 34.5 and 30.5 m from the van, and covers 32 m, or 39.2 m when slid.
    rows = read_rows(download / "runs" / "submitted" / "scores.csv")
    assert [float(rows[token]["score"]) for token in SCENES] == pytest.approx([7 / 12, 7 / 12, 0])
    assert "Hit a stopped vehicle at 3.9 s, doing 8.0 m/s" in outputs[2][1]

    (example,) = re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)
    found = select(example.replace("5798a6e25f2553e4", SCENES[1]))
    assert ([moment.token for moment in found.moments], len(found.missing)) == ([SCENES[1]], 1)


def test_a_plan_that_leaves_the_map_scores_zero_and_is_drawn(download, run):
    far = Plan(np.arange(1, 9)[:, None] * [1e8, -1e8, 1.0])
    write_submission(download / "far.pkl", {}, [(token, far) for token in SCENES])
    status, output = run("score", "--split", "navtest", "--submission", "far.pkl", "--out", "out")
    assert status == 0, output
    assert read_rows(download / "out" / "scores.csv")["average"]["score"] == "0.0"
    assert len(list(download.glob("out/pictures/*.png"))) == 3


def test_a_wild_proposal_does_not_fail_a_sound_plan(download, run):
    options = ("--split", "navtest", "--token", SCENES[2], "--out", "out", "--no-pictures")
    status, output = run("score", "--planner", "navsim_planners:Wild", *options)
    assert status == 0
    assert "best of the 2 proposals, at index 1," in output


def test_planner_arguments_reach_a_checkpoint_but_not_the_human(download, run):
    options = ("--split", "navtest", "--out", "out", "--planner-arg", "cuda_graph=true")
    assert "human takes no --planner-arg" in run("score", "--planner", "human", *options)[1]
    assert "no such checkpoint" in run("score", "--planner", "lost.safetensors", *options)[1]


def test_logs_left_where_the_download_scripts_put_them(download):
    (download / "navsim_logs").rename("test_navsim_logs")
    with pytest.raises(InputError, match="move test_navsim_logs/test to navsim_logs/test"):
        select()
    (download / "navsim_logs").mkdir()
    Path("test_navsim_logs").rename("navsim_logs/test")
    with pytest.raises(InputError, match=r"missing 3.*move test_navsim_logs/test"):
        select()


def test_logs_with_only_what_an_agent_is_given_can_be_submitted(download, log, run):
    given = ("token", "ego2global_translation", "ego2global_rotation", "ego_dynamic_state", "cams")
    frames = [{key: frame[key] for key in (*given, "driving_command")} for frame in read_log(log)]
    log.write_bytes(pickle.dumps(frames))
    Path("private.yaml").write_text("num_future_frames: 0\nhas_route: false")
    options = ("--planner", "constant-velocity", "--split", "private.yaml")
    assert run("submit", *options, "--out", "out")[0] == 0
    assert len(read_submission(download / "out" / "submission.pkl").plans) == 4
    Path("private.yaml").write_text("has_route: false")
    status, output = run("score", *options, "--out", "scored")
    assert status == 2
    assert "can be submitted but not scored" in output


def test_max_scenes_passes_over_no_lost_log(log):
    assert len(select(f"max_scenes: 1\nlog_names: [{LOG}, later]").moments) == 1
    with pytest.raises(InputError, match="Logs that are not there: 1999"):
        select(f"max_scenes: 1\nlog_names: [1999, {LOG}]")
    log.with_name("1999.pkl").write_bytes(log.read_bytes()[:999])
    with pytest.raises(InputError, match=r"1999\.pkl cannot be read"):
        select("max_scenes: 1")


def test_a_link_to_a_lost_log_is_named(log):
    log.rename("aside")
    log.symlink_to("nowhere")
    with pytest.raises(InputError, match=f"{LOG}.pkl: No such file"):
        select()


def test_an_index_with_any_changed_byte_is_rebuilt(download):
    select()
    (index,) = download.glob("cache/navsim-logs/*")
    sound, random = index.read_bytes(), np.random.default_rng(0)
    for position in random.integers(len(sound), size=40):
        index.write_bytes(sound[:position] + bytes([sound[position] ^ 255]) + sound[position + 1 :])
        _read_index.cache_clear()
        assert [moment.token for moment in select().moments] == SCENES


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda frame: frame.update(driving_command=np.zeros(4)), "not one-hot"),
        (lambda frame: frame.update(token="../../up"), "no valid token"),
        (lambda frame: frame["cams"]["CAM_F0"].update(data_path="a" * 1001), "limit of 1,000"),
        (lambda frame: frame["anns"].update(track_tokens=["a"] * 10_001), "over 10,000 objects"),
    ],
)
def test_frames_past_the_limits_are_refused(log, change, cause):
    frames = read_log(log)
    change(frames[3])
    log.write_bytes(pickle.dumps(frames))
    with pytest.raises(InputError, match=cause):
        Dataset.at(None).scene(select().moments[0], PDMS)


def test_a_log_of_too_many_frames_is_refused(log):
    log.write_bytes(pickle.dumps([{}] * 50_001))
    with pytest.raises(InputError, match="limit of 50,000 frames"):
        select()
