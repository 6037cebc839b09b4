"""`--backend emulated`. With `--bench2drive`, the stock evaluator drives in our emulator."""

import json
import sys
from itertools import islice

import pytest

from ipad_agent.server.route_guide import RouteGuide
from ipad_eval.runner.store import Run
from ipad_sim.drivers.lookout import Lookout
from ipad_sim.drivers.loop import drive
from ipad_sim.drivers.simple import RouteFollower
from ipad_sim.maps import load_town, read_routes
from ipad_sim.scenarios import start_episode
from tests.carla.bench import IDLE, SCRIPTED, Bench
from tests.emulator.serving import isolated
from tests.runner.commands import ipad

FOLLOWER = "route-follower"
ROUTE = """<route id="{id}" town="Millbrook">
<waypoints><position x="260" y="1.75" z="0"/><position x="330" y="1.75" z="0"/></waypoints>
<scenarios><scenario name="Test_1" type="{type}">
<trigger_point x="265" y="1.75" z="0" yaw="0"/><distance value="30"/></scenario></scenarios>
<weathers><weather route_percentage="0" cloudiness="5"/></weathers></route>"""


def write_routes(path, *types):
    routes = (ROUTE.format(id=number, type=kind) for number, kind in enumerate(types))
    path.write_text(f"<routes>{''.join(routes)}</routes>")
    return path


def emulated(bench, *more):
    """The stand-in evaluator, with no CARLA install."""
    bench.routes.write_text(bench.routes.read_text("utf-8-sig").replace("Town01", "Millbrook"))
    places = ["--bench2drive", bench.checkout, "--evaluator-python", sys.executable]
    options = ["--out", bench.out, "--backend", "emulated", "--workers", 0]
    return ipad("drive", bench.routes, *options, *places, *more)


def test_routes_share_a_loaded_evaluator_and_nothing_else(bench):
    bench.write_routes("drive", "exit,drive", "drive")
    done = emulated(bench, *IDLE)
    assert done.returncode == 0 and "Driving score (emulated)" in done.stdout
    assert {record["simulator"] for record in bench.records()} == {"emulated"}
    attempts = bench.attempts()
    assert len({each["pids"][0] for each in attempts}) == 4
    assert len({each["parent"] for each in attempts}) == 1
    assert len({each["draw"] for each in attempts}) == 1 and not bench.survivors()
    summary = ipad("summarize", bench.out, "--routes", bench.routes)
    assert "(emulated; not a CARLA score)" in summary.stdout


def test_a_dry_run_starts_nothing(bench):
    done = emulated(bench, "--planner", FOLLOWER, "--dry-run")
    assert done.returncode == 0 and "--emulated --route SCRATCH/route.xml" in done.stdout
    assert not bench.attempts() and not bench.out.exists()


def test_the_route_that_a_planner_sees_is_the_embedded_worlds():
    route = read_routes("short")[0]
    episode = start_episode(load_town(route.town), route)
    guide, lookout = RouteGuide(episode.town, episode.plan), Lookout(episode, ["route"])
    for _ in islice(drive(episode, RouteFollower()), 0, 200, 10):
        theirs, ours = lookout.route(), guide.ahead_of(episode.state.ego.pose)
        assert ours.poses[:50] == pytest.approx(theirs.poses[:50], abs=0.02)
    assert episode.ego.speed_mps > 1


def test_emulated_results_are_not_mixed_with_carlas(bench, tmp_path):
    assert emulated(bench, *IDLE).returncode == 0
    ours, bench.out = bench.out, tmp_path / "other"
    assert bench.drive(*IDLE).returncode == 0
    for done in (
        ipad("compare", ours, bench.out),
        ipad("summarize", ours, bench.out, "--routes", bench.routes),
        emulated(bench, *IDLE),
    ):
        assert done.returncode == 2 and "simulator" in done.stderr


def test_a_changed_checkout_does_not_resume(bench):
    assert emulated(bench, *IDLE).returncode == 0
    (bench.checkout / "leaderboard/leaderboard/rules.py").write_text("PENALTY = 1")
    assert "the evaluator's code" in emulated(bench, *IDLE).stderr


def test_our_server_is_recognised_when_it_is_given_as_carla(bench):
    bench.write_routes("connect", "crash")
    bench.start_emulator_as_carla("0.9.15")
    done = bench.drive(*IDLE)
    assert "Driving score (emulated)" in done.stdout
    results = json.loads((bench.out / "results.json").read_text())
    assert results["ipad_drive"]["simulator"] == "emulated"
    assert [record["simulator"] for record in bench.records()] == ["emulated"] * 2


def test_doctor_checks_the_set_up_without_asking_for_a_gpu(bench, reference, monkeypatch):
    monkeypatch.delenv("CARLA_ROOT", raising=False)
    places = ["--bench2drive", bench.checkout, "--evaluator-python", sys.executable]
    done = ipad("doctor", *places, "--towns", reference / "carla/towns")
    assert done.returncode == 0 and "ok   Emulator" in done.stdout


@pytest.fixture
def stock(oracle):
    """Runs `ipad` with the real evaluator. CARLA's `agents` package must be on PYTHONPATH."""
    places = [
        "--bench2drive",
        oracle("bench2drive"),
        "--evaluator-python",
        oracle("evaluator-python"),
    ]
    return lambda *words: isolated(sys.executable, "-m", "ipad_eval.cli", *words, *places)


def test_the_stock_evaluator_scores_a_planner_and_repeats_itself(stock, tmp_path):
    routes = write_routes(tmp_path / "routes.xml", "T_Junction", "ConstructionObstacleTwoWays")
    runs = []
    for workers in (0, 2):
        out = tmp_path / f"run{workers}"
        options = ["--planner", FOLLOWER, "--backend", "emulated", "--workers", workers]
        done = stock("drive", routes, "--out", out, *options)
        assert done.returncode == 0, done.stdout + done.stderr
        runs.append(json.loads((out / "results.json").read_text())["_checkpoint"]["records"])
    clear, blocked = runs[0]
    assert clear["scores"]["score_composed"] == 100 and clear["simulator"] == "emulated"
    assert "static.prop." in blocked["infractions"]["collisions_layout"][0]
    for first, second in zip(*runs, strict=True):
        assert first["infractions"] == second["infractions"]
        assert first["meta"]["duration_game"] == second["meta"]["duration_game"]


def test_the_stock_evaluator_gates_a_suite(stock, tmp_path):
    write_routes(tmp_path / "routes.xml", "T_Junction")
    (suite := tmp_path / "suite.yaml").write_text("scenarios:\n  - routes: routes.xml\n")
    options = ["--backend", "emulated", "--baseline", tmp_path / "baseline.json", "--workers", 0]
    gate = ["regress", suite, *options, "--planner", FOLLOWER]
    assert stock(*gate, "--out", tmp_path / "a", "--update-baseline").returncode == 0
    assert stock(*gate, "--out", tmp_path / "b").returncode == 0


def test_the_stock_evaluator_on_the_carla_backend(stock, tmp_path):
    """It starts the server itself, and sleeps its 30 s."""
    bench = Bench(tmp_path)
    bench.start_emulator_as_carla("0.9.15")
    routes = write_routes(bench.routes, "T_Junction")
    options = ["--backend", "carla", "--carla-root", bench.carla, "--planner", FOLLOWER]
    done = stock("drive", routes, "--out", bench.out, *options)
    assert done.returncode == 0, done.stdout + done.stderr
    (record,) = bench.records()
    assert (record["scores"]["score_composed"], record["simulator"]) == (100, "emulated")
    assert (bench.out / "metrics/0/metric_info.json").is_file()


def test_the_stock_evaluator_is_not_left_waiting_for_a_server_that_has_exited(stock, tmp_path):
    bench = Bench(tmp_path)
    (bench.carla / "CarlaUE4.sh").write_text("#!/bin/sh\n")
    options = ["--backend", "carla", "--carla-root", bench.carla, "--planner", FOLLOWER]
    done = stock("drive", write_routes(bench.routes, "T_Junction"), "--out", bench.out, *options)
    (item,) = Run.read(bench.out).records()
    assert done.returncode == 3 and "vanished before the first tick" in item.problem
    assert "load_world" not in item.failures[0].stack  # Within its sleep, then.


def test_the_stock_evaluator_names_a_planners_fault(stock, tmp_path):
    planner = ["--planner", SCRIPTED, "--planner-arg", "fault=raise"]
    routes, out = write_routes(tmp_path / "routes.xml", "T_Junction"), tmp_path / "run"
    assert stock("drive", routes, "--out", out, "--backend", "emulated", *planner).returncode == 3
    (item,) = Run.read(out).records()
    assert "no plan today" in item.problem and len(item.failures) == 1
