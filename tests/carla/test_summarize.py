"""`ipad summarize` against published results, and against the official tools on our own."""

import gzip
import importlib.util
import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ipad_eval.results.smoothness import metric_file, read_motion, smoothness
from ipad_sim.core.errors import InputError
from ipad_sim.core.vehicle import STEP_S
from ipad_sim.maps import plan_route
from ipad_sim.world.state import Ego
from tests.runner.commands import ipad

SETS = [
    *(f"merged_only/{name}.json" for name in ("ORION", "TCP-only-traj", "VAD")),
    *(f"merged_only/UniAD-{size}.json" for size in ("Base", "Tiny")),
    *("odd_vad_partial", "pdm_lite", "pdm_lite_per_route", "tfpp", "tfv6_per_route"),
]
TRACED = {}
SMALL_TOWN_ROUTES = "24206,24258,25378,25863,25968,26393,26458,26944,26990,28035"


@pytest.fixture
def carla_data(reference):
    return reference / "carla"


@pytest.fixture
def summarize(carla_data):
    def run(*arguments, routes="bench2drive220.xml"):
        done = ipad("summarize", *arguments, "--routes", carla_data / "routes" / routes, "--json")
        done.figures = json.loads(done.stdout or "null")
        return done

    return run


@pytest.fixture
def no_towns(monkeypatch, tmp_path):
    monkeypatch.setenv("IPAD_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("CARLA_ROOT", raising=False)


@pytest.fixture
def shard(carla_data):
    return carla_data / "results/tfpp/eval_bench2drive220_0.json"


def edited(shard, path, change):
    document = json.loads(shard.read_text())
    change(document["_checkpoint"]["records"])
    path.write_text(json.dumps(document))
    return path


@pytest.fixture
def plans_traced_once(monkeypatch):
    def trace(town, route):
        if route.id not in TRACED:
            TRACED[route.id] = plan_route(town, route)
        return TRACED[route.id]

    monkeypatch.setattr("ipad_eval.results.summary.plan_route", trace)


@pytest.mark.usefixtures("plans_traced_once")
@pytest.mark.parametrize("name", SETS)
def test_published_results_give_the_official_tools_figures(summarize, carla_data, name):
    expected = json.loads((carla_data / "results/expected_scores.json").read_text())[name]
    done = summarize(carla_data / "results" / name, "--towns", carla_data / "towns")
    abilities, merged = expected["ability_0.0.4"], expected["merge_route_json"]
    assert len(done.figures["missing"]) == abilities.pop("crashed")
    assert done.returncode == (0 if merged["eval num"] == 220 else 3)
    assert done.figures["abilities"] == pytest.approx(abilities, abs=1e-9)
    wanted = {
        "driving_score": merged["driving score"],
        "success_rate": merged["success rate"],
        "recorded": merged["eval num"],
        "efficiency": expected["efficiency"]["value"],
        "traffic_signs_0.0.3_rule": expected["traffic_signs_0.0.3_rule"],
        "smoothness": None,
    }
    assert {key: done.figures[key] for key in wanted} == pytest.approx(wanted, abs=1e-9)


def test_the_routes_that_always_skip_their_scenario_are_named(summarize, carla_data, no_towns):
    done = summarize(carla_data / "results/tfpp")
    known = ["23700", "23901", "23910", "23918", "23930", "24078", "24098"]
    assert (done.returncode, sorted(done.figures["without_scenario"])) == (0, known)


@pytest.mark.parametrize("factor", [0.85, 0.999])
def test_another_evaluators_penalty_is_refused(summarize, shard, tmp_path, no_towns, factor):
    def penalise_slowness(records):
        for name in ("score_penalty", "score_composed"):
            records[0]["scores"][name] *= factor

    other = edited(shard, tmp_path / "other.json", penalise_slowness)
    for done in (summarize(other), ipad("compare", shard, other), ipad("compare", other, shard)):
        assert done.returncode == 2 and "not scored by Bench2Drive's rules" in done.stderr


def test_without_towns_only_traffic_signs_is_unknown(summarize, carla_data, no_towns):
    done = summarize(carla_data / "results/tfpp")
    unknown = [name for name, rate in done.figures["abilities"].items() if rate is None]
    assert (done.returncode, unknown) == (0, ["Traffic_Signs", "mean"])
    assert "--towns" in done.stderr


def test_conflicting_duplicates_need_a_rule(summarize, shard, tmp_path, no_towns):
    def spoil(records):
        del records[1:]
        records[0]["scores"]["score_composed"] -= 22

    rerun = edited(shard, tmp_path / "rerun.json", spoil)
    refusal = summarize(shard, rerun)
    assert refusal.returncode == 2
    assert all(text in refusal.stderr for text in (str(shard), str(rerun), "--duplicates"))

    alone, twice = summarize(shard).figures["driving_score"], summarize(shard, shard)
    assert twice.figures["driving_score"] == alone and "duplicate" in twice.stderr
    for rule, lost in {"first": 0, "last": 0.1, "best": 0, "worst": 0.1}.items():
        figures = summarize(shard, rerun, "--duplicates", rule).figures
        assert figures["driving_score"] == pytest.approx(alone - lost)
    figures = summarize(rerun, shard, "--duplicates", "best").figures
    assert figures["driving_score"] == pytest.approx(alone)


def test_the_denominator_is_the_routes_times_the_repetitions(summarize, shard, tmp_path, no_towns):
    first, second = json.loads(shard.read_text())["_checkpoint"]["records"][:2]
    ids = [record["route_id"].split("_")[1] for record in (first, second)]
    scores = [record["scores"]["score_composed"] for record in (first, second)]
    done = summarize(shard, "--routes-subset", ",".join(ids))
    assert (done.returncode, done.figures["driving_score"]) == (0, sum(scores) / 2)

    again = {**first, "route_id": first["route_id"].replace("rep0", "rep1")}
    repeated = edited(shard, tmp_path / "repeated.json", lambda records: records.append(again))
    done = summarize(repeated, "--routes-subset", ",".join(ids))
    assert done.figures["driving_score"] == pytest.approx((sum(scores) + scores[0]) / 4)
    assert (done.returncode, done.figures["missing"]) == (3, [f"{ids[1]} (rep1)"])


def test_results_of_other_routes_are_refused(summarize, shard):
    done = summarize(shard, routes="bench2drive_0.0.4_val.xml")
    assert done.returncode == 2 and "is not a route of" in done.stderr


def test_a_folder_is_read_as_the_official_tools_leave_it(summarize, shard, tmp_path, no_towns):
    (folder := tmp_path / "résultats 1").mkdir()
    shutil.copy(shard, folder / "SHARD.JSON")
    for name in ("merged.json", "SHARD_ability.json", "._SHARD.json"):
        (folder / name).write_text("{}")
    assert summarize(folder).figures == summarize(shard).figures is not None


def test_smoothness_from_a_reference_agents_folders(summarize, shard, tmp_path, no_towns):
    def misname(records):
        records[1]["save_name"], records[2]["save_name"] = "..", "x" * 300

    results = edited(shard, tmp_path / "shard.json", misname)
    save_name = json.loads(shard.read_text())["_checkpoint"]["records"][0]["save_name"]
    (folder := tmp_path / "saved" / f"bench2drive220_0_{save_name}").mkdir(parents=True)
    motion_of(folder, [0] * 20, [0] * 20)
    motion_of(tmp_path, [9] * 20, [0] * 20)
    done = summarize(results, "--metric-dir", folder.parent)
    assert done.figures["smoothness"] == 1 and "leaves out" in done.stderr
    (folder / "metric_info.json").write_text('{"0": {"accel')
    done = summarize(results, "--metric-dir", folder.parent)
    assert done.returncode == 2 and str(folder) in done.stderr and "Remove it" in done.stderr


def test_a_route_with_only_discarded_checkpoints_has_no_efficiency(
    summarize, shard, tmp_path, no_towns
):
    def keep_two(records):
        del records[2:]
        for record, speeds in zip(records, ([1000.5], [50, 1200, 100]), strict=True):
            messages = [f"Average speed is {speed}% of the traffic's one" for speed in speeds]
            record["infractions"]["min_speed_infractions"] = messages

    assert summarize(edited(shard, tmp_path / "two.json", keep_two)).figures["efficiency"] == 75


def motion_of(tmp_path, forward_mps2, yaw_rates_radps):
    headings = np.cumsum(yaw_rates_radps) * STEP_S
    egos = [
        Ego(np.array([0, 0, heading]), 0.0, 0.0, 0.0, np.array([forward, 0.0]), rate)
        for heading, forward, rate in zip(headings, forward_mps2, yaw_rates_radps, strict=True)
    ]
    (tmp_path / "metric_info.json").write_bytes(metric_file(egos))
    return read_motion(tmp_path / "metric_info.json")


RAMP = np.linspace(-0.475, 0.475, 20)  # One second that rises by 1 a second.


@pytest.mark.parametrize(
    ("forward_mps2", "yaw_rates_radps", "official", "corrected"),
    [
        pytest.param([0] * 20, [0] * 20, 1, 1, id="standing"),
        pytest.param([0] * 20, [np.radians(1)] * 20, 0, 1, id="a degree a second"),
        pytest.param(6 * RAMP - 1, [0] * 20, 1, 0, id="a jerk that is officially halved"),
        pytest.param([0] * 20, 1.96 * RAMP, 0, 0, id="yaw acceleration"),
        pytest.param([3] * 20 + [-3] * 20 + [9] * 19, [0.5] * 59, 0, 0.5, id="blocks"),
    ],
)
def test_smoothness_keeps_the_official_errors_beside_a_corrected_figure(
    tmp_path, forward_mps2, yaw_rates_radps, official, corrected
):
    motion = motion_of(tmp_path, forward_mps2, yaw_rates_radps)
    assert (smoothness(motion), smoothness(motion, corrected=True)) == (official, corrected)


@settings(max_examples=60)
@given(st.integers(0, 700), st.binary(max_size=3))
def test_a_damaged_metric_file_is_read_or_refused(tmp_path_factory, place, damage):
    folder = tmp_path_factory.mktemp("metric")
    motion_of(folder, [1] * 4, [0] * 4)
    path = folder / "metric_info.json"
    content = path.read_bytes()
    path.write_bytes(content[:place] + damage + content[place + 1 :])
    try:
        motion = read_motion(path)
    except InputError as error:
        assert str(path) in str(error)
    else:
        assert motion is None or smoothness(motion) in (0, 1)


def test_an_embedded_run_has_every_figure_and_says_that_it_is_embedded(tmp_path):
    out = tmp_path / "run"
    options = ["--planner", "route-follower", "--workers", 0, "--no-replays"]
    assert ipad("drive", "short", "--out", out, *options).returncode == 0
    moved = out.rename(tmp_path / "moved")
    done = ipad("summarize", moved, "--routes", "short")
    assert (done.returncode, done.stderr) == (0, "")
    assert "(embedded; not a CARLA score)" in done.stdout
    figures = json.loads(ipad("summarize", moved, "--routes", "short", "--json").stdout)
    assert 0 < figures["smoothness"] < 1 and 0 < figures["smoothness_corrected"] < 1
    page = (moved / "report.html").read_text()
    assert f"{figures['abilities']['Traffic_Signs']:.1%} <small>(0 of 1)</small> <progress" in page

    def beside_a_copy(old, new):
        copy = tmp_path / "copy.json"
        copy.write_text((moved / "results.json").read_text().replace(old, new))
        return ipad("summarize", moved, copy, "--routes", "short").stderr

    assert "several planners" not in beside_a_copy("", "")
    assert "several planners" in beside_a_copy('"blank_cameras": false', '"blank_cameras": true')
    assert "conflicting" in beside_a_copy('"invalid_reason": null', '"invalid_reason": "skipped"')
    assert "is not a route of" in beside_a_copy('"scenario_type": "', '"scenario_type": "Other')
    assert "Upgrade ipad-drive" in beside_a_copy('"format_version": 1', '"format_version": 2')
    (moved / "results.json").unlink()
    assert "resumes it" in ipad("summarize", moved, "--routes", "short").stderr


def test_smoothness_equals_the_official_functions_on_random_motion(oracle, tmp_path):
    path = oracle("bench2drive") / "tools/efficiency_smoothness_benchmark.py"
    spec = importlib.util.spec_from_file_location("official_smoothness", path)
    spec.loader.exec_module(official := importlib.util.module_from_spec(spec))
    rng, scores = np.random.default_rng(0), []
    for count in [3, 4, 6, 7, 19, 20, 21, 40, *rng.integers(41, 400, 40)]:
        wraps = 2 * np.pi * (rng.random(count) < 0.1)
        yaw_rates = np.radians(rng.normal(0, 0.5, count) + wraps)
        motion = motion_of(tmp_path, rng.normal(0, rng.uniform(0, 2), count), yaw_rates)
        ticks = json.loads((tmp_path / "metric_info.json").read_text()).values()
        columns = {key: np.array([tick[key] for tick in ticks]) for key in next(iter(ticks))}
        scores.append(smoothness(motion))
        assert scores[-1] == official.seg_compute_comfort_metric(**columns)
    assert len(set(scores)) > 10


def test_the_official_tools_read_our_run_and_agree(oracle, summarize, carla_data, tmp_path):
    tools, python = oracle("bench2drive") / "tools", oracle("evaluator-python")
    routes, towns = carla_data / "routes/bench2drive220.xml", carla_data / "towns"
    chosen = ["--routes-subset", SMALL_TOWN_ROUTES, "--towns", towns]
    out = tmp_path / "run"
    options = ["--planner", "route-follower", "--workers", 0, "--no-replays"]
    assert ipad("drive", routes, "--out", out, *chosen, *options).returncode == 0
    maps = tmp_path / "CarlaUE4/Content/Carla/Maps/OpenDrive"
    maps.mkdir(parents=True)
    for town in towns.glob("Town0*"):
        with gzip.open(town) as packed, (maps / town.stem).open("wb") as unpacked:
            shutil.copyfileobj(packed, unpacked)

    def run(tool, *arguments):
        environment = {**os.environ, "CARLA_ROOT": str(tmp_path)}
        command = [python, tools / tool, *arguments]
        return subprocess.check_output(command, env=environment, text=True)

    run("merge_route_json.py", "-f", out)
    run("ability_benchmark.py", "-f", routes, "-r", out / "merged.json")
    printed = run(
        "efficiency_smoothness_benchmark.py", "-f", out / "merged.json", "-m", out / "metrics"
    )
    merged = json.loads((out / "merged.json").read_text())
    abilities = json.loads((out / "merged_ability.json").read_text())
    ours = summarize(out, "--towns", towns).figures
    assert len(abilities.pop("crashed")) == len(ours["missing"])
    assert ours["abilities"] == pytest.approx(abilities, abs=1e-9)
    official = [merged["driving score"], merged["success rate"]]
    official += [float(line.partition("=")[2]) for line in printed.splitlines()]
    names = ("driving_score", "success_rate", "efficiency", "smoothness")
    assert [ours[name] for name in names] == pytest.approx(official, abs=1e-9)
    assert all(official)
