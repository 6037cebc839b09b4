"""The examples in the manual and under examples/."""

import re
from pathlib import Path

import pytest

from ipad_eval.jobs.regress.expansion import expand
from ipad_eval.jobs.regress.suite import read_suite
from ipad_eval.results.official_records import read_records
from ipad_scenarios import SUITES
from tests.runner.commands import ipad

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.mark.parametrize(
    ("path", "drives"),
    [(ROOT / "examples/suite.yaml", 12), (SUITES / "short.yaml", 6), (SUITES / "all.yaml", 132)],
)
def test_the_suites_expand(path, drives, tmp_path):
    assert len(expand(read_suite(path), path, None, tmp_path).trials) == drives


def test_the_suites_in_the_manual(tmp_path):
    routes, scenes = blocks("suites.md", "yaml")
    assert routes in (ROOT / "examples/suite.yaml").read_text()
    (tmp_path / "suite.yaml").write_text(scenes)
    assert len(read_suite(tmp_path / "suite.yaml").navsim.tokens) == 2


def test_the_camera_planner_in_the_manual(tmp_path, monkeypatch):
    [source] = [each for each in blocks("planners.md", "python") if "AfraidOfTheDark" in each]
    (tmp_path / "manual_planner.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    command = ["drive", "all", "--routes-subset", "ControlLoss.1", "--workers", 0, "--no-replays"]
    command += ["--planner", "manual_planner:AfraidOfTheDark"]
    completion = {}
    for name, options in (("seeing", []), ("blank", ["--blank-cameras"])):
        assert ipad(*command, *options, "--out", tmp_path / name).returncode == 0
        [record] = read_records(tmp_path / name / "results.json")
        completion[name] = record.scores.score_route
    assert completion["blank"] < 10 < completion["seeing"]


def test_the_pedal_planner_in_the_manual_waits_for_its_leader(tmp_path, monkeypatch):
    [source] = [each for each in blocks("planners.md", "python") if "class Follower" in each]
    (tmp_path / "manual_follower.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    command = ["drive", "all", "--routes-subset", "HardBreakRoute.1", "--workers", 0, "--video"]
    assert (
        ipad(
            *command, "--planner", "manual_follower:Follower", "--out", tmp_path / "run"
        ).returncode
        == 0
    )
    [record] = read_records(tmp_path / "run" / "results.json")
    assert record.success
