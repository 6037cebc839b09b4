"""Nothing of the user's is replaced."""

import shlex
import shutil
from fnmatch import fnmatch
from pathlib import Path

import pytest

from ipad_eval.report.drives import describe
from ipad_eval.report.page import rerun_command
from ipad_eval.runner.outputs import OUTPUTS
from ipad_eval.runner.store import Run
from tests.runner.commands import ipad

pytestmark = pytest.mark.usefixtures("project")

FORMATS = Path(__file__).parents[1] / "formats"
ROUTE = "ControlLoss.1"
DRIVE = ("drive", "all", "--routes-subset", ROUTE, "--planner", "expert")
REGRESS = ("regress", "suite.yaml", "--planner", "expert")
HERE = ("--workers", 0, "--out", "out")


@pytest.fixture(autouse=True)
def suite(project):
    Path("suite.yaml").write_text(f"scenarios:\n  - {{routes: all, ids: [{ROUTE}]}}\n")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def is_refused(*command):
    before = contents()
    done = ipad(*command)
    return done.returncode == 2 and "replace" in done.stderr and contents() == before


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (DRIVE, "results.json"),
        (DRIVE, f"traces/{ROUTE}.csv"),
        (DRIVE, "run/items/0.json"),
        (REGRESS, "summary.md"),
        (REGRESS, "report.html"),
        (("collect", "lane.xml"), f"episodes/{ROUTE}.episode"),
        (("probe", "--repeats", 1), "probe.json"),
    ],
)
def test_a_folder_with_a_file_that_would_be_written_is_refused(command, name):
    assert ipad("routes", "lane.xml", "--type", "ControlLoss").returncode == 0
    Path("out", name).parent.mkdir(parents=True)
    Path("out", name).write_text("mine")
    assert is_refused(*command, *HERE)


def test_other_files_may_share_the_folder_and_all_outputs_are_listed():
    Path("out/videos").mkdir(parents=True)
    mine = [Path("out/videos/holiday.mp4"), Path("out/summary.md")]
    for path in mine:
        path.write_text("mine")
    assert ipad(*DRIVE, *HERE).returncode == 0
    assert is_refused(*REGRESS, *HERE)
    for path in mine:
        path.unlink()
    assert [ipad(*REGRESS, *HERE).returncode for _ in range(2)] == [0, 0]
    listed = [each.format(item=ROUTE) for each in (*OUTPUTS["drive"], *OUTPUTS["regress"])]
    for path in Path("out").rglob("*.*"):
        name = str(path.relative_to("out"))
        assert path.is_dir() or any(fnmatch(name, each) for each in (*listed, "run/*", ".lock"))
    for baseline in ("out", "out/results.json"):  # It would be compared with itself.
        assert is_refused(*REGRESS, *HERE, "--baseline", baseline)


def test_compare_replaces_only_its_own_junit_file():
    shutil.copy(FORMATS / "baseline_v1.json", "a.json")
    Path("link.xml").symlink_to("a.json")
    Path("notes.xml").write_text("mine")
    Path("pytest.xml").write_text(
        '<testsuites><testsuite name="pytest"><testcase classname="t"/></testsuite></testsuites>'
    )
    for name in ("a.json", "link.xml", "notes.xml", "pytest.xml"):
        assert is_refused("compare", "a.json", "a.json", "--junit", name)
    for _ in range(2):
        assert ipad("compare", "a.json", "a.json", "--junit", "ours.xml").returncode == 0


def test_routes_and_score_keep_their_inputs():
    assert ipad("routes", "r.xml", "--type", "ControlLoss").returncode == 0
    assert is_refused("routes", "r.xml", "--avoid", "./r.xml", "--overwrite")
    shutil.copytree(FORMATS / "score_run_v1", "scored")
    score = ("score", "--planner", "human", "--split", "navtest", "--out", "scored")
    assert is_refused(*score, "--check-against", "scored/scores.csv")


def test_the_rerun_command_takes_a_name_that_starts_with_a_dash():
    assert ipad("routes", "--type", "ControlLoss", "--", "-r.xml").returncode == 0
    assert ipad("drive", "--planner", "expert", *HERE, "--", "-r.xml").returncode == 0
    command = shlex.split(rerun_command(describe(Run.read(Path("out"))).rows[0]))
    assert ipad(*command[1:], "--dry-run").returncode == 0
