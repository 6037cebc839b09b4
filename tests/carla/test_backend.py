"""`ipad drive --backend carla`, with a stand-in for the evaluator and for CARLA."""

import io
import json
import os
import pickle
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from ipad_eval.backends.carla.ports import claim_ports
from ipad_eval.backends.carla.watch import Watch
from ipad_eval.backends.request import Request, Trial
from ipad_eval.cli.backends import CarlaOptions, Simulator, choose
from ipad_eval.runner.attempts import WorkingJob
from ipad_eval.runner.clocks import Clocks
from ipad_eval.runner.job import Execution, Item, Outcome
from ipad_eval.runner.store import Run
from ipad_eval.runner.supervisor import Supervisor
from ipad_eval.runner.worker import Worker
from ipad_sim.maps import read_routes
from tests.carla.bench import IDLE, ROUTE, SCRIPTED, STAND_IN
from tests.runner.commands import ipad
from tests.runner.processes import wait_until, wait_until_gone


def test_every_route_gets_a_record_and_no_process_is_left(bench):
    bench.write_routes(
        "port,exit,drive", "vanish,interrupt,drive", "crash,crash,crash,drive", "skip"
    )
    with subprocess.Popen([bench.carla / "CarlaUE4.sh"]) as somebody_elses:
        done = bench.drive(*IDLE)
        untouched = somebody_elses.poll() is None
        somebody_elses.kill()
    assert untouched and not bench.survivors()
    assert done.returncode == 3
    causes = [[f.message for f in item.failures] for item in Run.read(bench.out).records()]
    assert "Address already in use" in causes[0][0] and "time-out while waiting" in causes[0][1]
    assert "CARLA vanished" in causes[1][0] and "was not finished" in causes[1][1]
    assert causes[2:] == [["Simulation crashed."] * 3, []]
    first, second, crashed, skipped = bench.records()
    assert first["status"] == second["status"] == "Completed" and first["simulator"] == "carla"
    assert crashed["status"] == "Failed - Simulation crashed"
    assert "no room to spawn" in skipped["invalid_reason"]

    attempts = len(bench.attempts())
    bench.drive(*IDLE)
    assert len(bench.attempts()) == attempts + 1 and bench.records()[2]["status"] == "Completed"
    summary = ipad("summarize", bench.out, "--routes", bench.routes, "--json")
    figures = json.loads(summary.stdout)
    assert (summary.returncode, list(figures["invalid"]), figures["smoothness"]) == (3, ["3"], 1)
    assert "differs in: planner" in bench.drive(*IDLE, "--agent-config", "other").stderr


@pytest.mark.parametrize(
    ("route", "kind", "script", "status"),
    [
        (23901, "InterurbanActorFlow", "no lane", 0),
        (23700, "InterurbanAdvancedActorFlow", "no exit", 0),
        (23901, "InterurbanActorFlow", "skip", 3),
        (23901, "HardBreakRoute", "no lane", 3),
        (23902, "InterurbanActorFlow", "no lane", 3),
    ],
)
def test_only_the_skips_that_every_published_run_has_are_valid(bench, route, kind, script, status):
    text = ROUTE.format(id=route, script=script).replace("HardBreakRoute", kind)
    bench.routes.write_text(f"<routes>{text}</routes>")
    done = bench.drive(*IDLE)
    summary = ipad("summarize", bench.out, "--routes", bench.routes)
    assert done.returncode == summary.returncode == status
    assert "100.0% (1 of 1)" in done.stdout and "Success rate: 100.00%" in summary.stdout
    if status == 0:
        for text in (done.stdout + done.stderr, summary.stdout):
            assert f"published results: {route}" in " ".join(text.split())
        assert ipad("compare", bench.out, bench.out).returncode == 0


def test_an_evaluator_with_other_penalties_gives_no_result(bench):
    bench.write_routes("slow")
    assert bench.drive(*IDLE).returncode == 3
    assert "not scored by Bench2Drive's rules" in bench.records()[0]["invalid_reason"]


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("rank = (int(args.port) - 20000) / 150\nwait = 10 * rank\ntime.sleep(wait)", "line 3"),
        ("# Popen('CarlaUE4.sh')\nclient = carla.Client(args.host, args.port)", "starts no server"),
    ],
)
def test_an_evaluator_that_would_misbehave_is_refused(bench, source, reason):
    (bench.checkout / "leaderboard/leaderboard/leaderboard_evaluator.py").write_text(source)
    done = bench.drive(*IDLE)
    assert done.returncode == 2 and reason in done.stderr
    assert reason in ipad("doctor", *bench.flags).stdout


def test_a_server_that_exits_in_silence_is_not_waited_for(bench):
    bench.write_routes("connect")
    (bench.carla / "CarlaUE4.sh").write_text("#!/bin/sh\nsleep 0.2 &\n")
    assert bench.drive(*IDLE).returncode == 3
    assert "CARLA vanished before the first tick" in bench.records()[0]["invalid_reason"]


@pytest.mark.parametrize(
    "call",
    [
        "subprocess.Popen(f'{touch}; true | grep x | xargs -r echo kill -9', shell=True).wait()",
        "subprocess.run(['sh', '-c', f'{touch}; echo pkill CarlaUE4'])",
        "os.system(f'{touch}; echo kill $(true)')",
    ],
)
def test_a_command_that_kills_by_name_is_never_run(bench, call):
    """These only look the part: each would leave a file, and echo the rest."""
    evaluator = bench.checkout / "leaderboard/leaderboard/leaderboard_evaluator.py"
    with evaluator.open("a") as file:
        file.write(f"    touch = 'touch ran'\n    {call}\n    os.system('touch other')\n")
    assert bench.drive(*IDLE).returncode == 0
    assert (bench.checkout / "other").exists() and not (bench.checkout / "ran").exists()
    assert "kills processes by name" in (bench.out / "logs/0.log").read_text()


def test_a_hang_is_noticed_by_lack_of_progress(bench, monkeypatch):
    monkeypatch.setattr("ipad_eval.backends.carla.watch.START_UP_PATIENCE", 100)
    bench.write_routes("hang,linger")
    assert bench.drive(*IDLE, "--stall-timeout", 2).returncode == 0
    (item,) = Run.read(bench.out).records()
    (failure,) = item.failures
    assert "hung after 1 ticks" in failure.message and "traffic manager" in failure.stack
    assert not bench.survivors()


def test_a_simulator_that_never_starts_is_given_up_on(bench):
    bench.write_routes("silence")
    assert bench.drive(*IDLE, "--stall-timeout", 0.1).returncode == 3
    assert "hung before the first tick" in bench.records()[0]["invalid_reason"]


def watched(output, *statuses):
    """Follow an evaluator that has printed `output`, and whose polls give these statuses."""
    with claim_ports() as ports, socket.create_server(("127.0.0.1", ports.rpc)) as simulator:
        polls = iter(statuses)

        def wait(timeout_s):
            if watch.lines:
                simulator.close()
            return next(polls)

        watch = Watch(io.BytesIO(output.encode()), ports.rpc, 60)
        return watch.until_the_end(SimpleNamespace(wait=wait))


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("Refusing to run with the root privileges.\n", "crashed before the first tick: Refusing"),
        ("Illegal instruction (core dumped)\n", "CARLA crashed before the first tick"),
        ("Killed\n", "CARLA crashed before the first tick"),
        ("load_world success , attempts=0\n", "CARLA vanished before the first tick"),
        ("Killed 3 birds\n", "exited with status 255"),
        ("\033[91mThe sensor's configuration used is invalid:\nToo many!\033[0m\n", "Too many!"),
        (
            "OSError: no weights\n\033[1m> Registering the route statistics\033[0m\n"
            "Failed to stop the agent:\nAttributeError: model\n",
            "no weights",
        ),
    ],
)
def test_trouble_before_the_first_tick_is_named_without_waiting(output, cause):
    assert cause in watched(output, None, None, 255)


def test_our_agent_keeps_its_track_and_the_evaluator_is_spared_a_files_slips(bench, monkeypatch):
    monkeypatch.setenv("CHALLENGE_TRACK_CODENAME", "MAP")
    assert "--track=SENSORS" in bench.drive("--planner", SCRIPTED, "--dry-run").stdout
    route = ROUTE.format(id=0, script="drive").partition("<weathers>")[0]
    sloppy = route.replace('id="0" town="Town01"', 'id=" 0" town="Town01 "')
    bench.routes.write_text(f"<routes>{sloppy}<weathers/></route></routes>")
    assert bench.drive(*IDLE).returncode == 0
    (attempt,) = bench.attempts()
    assert (attempt["track"], attempt["route"]) == ("MAP", f"<routes>{route}</route></routes>")


def test_a_stock_agent_gets_its_text_and_its_route_unchanged(bench):
    text = "--x 'a b'; $(touch pwned)+é"
    assert bench.drive(*IDLE, f"--agent-config={text}", "--seed", 7).returncode == 0
    (attempt,) = bench.attempts()
    assert (attempt["agent_config"], attempt["traffic_manager_seed"]) == (text, 7)
    assert ROUTE.format(id=0, script="drive") in attempt["route"]


def test_an_agents_crash_is_no_result_though_the_evaluator_exits_with_zero(bench):
    assert bench.drive(*IDLE, "--agent-config", "fail").returncode == 3
    (record,) = bench.records()
    assert record["status"] == "Failed - Agent crashed"
    assert "CUDA is out of memory" in record["invalid_reason"]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("raise", "ZeroDivisionError: no plan today"), ("die", "has gone"), ("hang", "no answer in")],
)
def test_a_failing_planner_fails_its_route_with_the_cause(bench, monkeypatch, fault, cause):
    pytest.importorskip("carla")
    monkeypatch.setattr("ipad_eval.runner.dispatch.MAX_ATTEMPTS", 1)
    planner = ["--planner", SCRIPTED, "--planner-arg", f"notes={bench.notes}"]
    patience = ["--planner-timeout", 3] if fault == "hang" else []
    assert bench.drive(*planner, "--planner-arg", f"fault={fault}", *patience).returncode == 3
    (item,) = Run.read(bench.out).records()
    assert cause in item.problem and item.failures[0].transient == (fault != "raise")
    assert not bench.survivors()


def test_killing_the_driver_ends_the_evaluator_and_its_detached_simulator(bench):
    bench.write_routes("silence")
    command = [sys.executable, "-m", "ipad_eval.cli", *map(str, bench.arguments(*IDLE))]
    with subprocess.Popen(command) as driver:
        try:
            wait_until(bench.attempts)
            started = bench.survivors()
        finally:
            driver.kill()
    assert len(started) == 2
    wait_until_gone(started)


def job_for(bench, planner, execution, supervised=False, **options):
    """A function that drives route N in slot N. `supervised` is how Ray's actors do that."""
    carla = CarlaOptions(bench.checkout, bench.carla, Path(sys.executable), **options)
    arguments = [f"notes={bench.notes}"] if planner == SCRIPTED else None
    backend, spec = choose(Simulator.CARLA, carla, planner, arguments)
    trials = [Trial(route, str(bench.routes)) for route in read_routes(bench.routes)]
    job, placement = backend.prepare(Request("routes", spec, trials), execution)

    def work(slot):
        if not supervised:
            worker = WorkingJob(job, Worker(slot, placement.device, {}, Clocks()))
            return worker.attempt(Item(str(slot), trials[slot])).answer
        with closing(Supervisor(pickle.dumps(job), slot, placement, [], sys.path)) as supervisor:
            return supervisor.attempt(Item(str(slot), pickle.dumps(trials[slot]))).answer

    return work, placement


def test_with_eight_gpus_each_planner_and_simulator_gets_its_own(bench, monkeypatch):
    pytest.importorskip("carla")
    monkeypatch.setenv("STAND_IN_COMPANY", "8")  # All eight run at once.
    bench.write_routes(*["drive"] * 8)
    adapters = ",".join(f"{gpu}={8 - gpu}" for gpu in range(8))
    work, placement = job_for(
        bench, SCRIPTED, Execution(), gpus="0,1,2,3,4,5,6,7", adapters=adapters
    )
    with ThreadPoolExecutor(placement.workers) as pool:
        outcomes = list(pool.map(work, range(placement.workers)))
    for outcome in outcomes:
        assert isinstance(outcome, Outcome), outcome
        assert "compass was not a number" in outcome.result["drive"]["warnings"][0]
    attempts = bench.attempts()
    devices = [(each["environment"]["CUDA_VISIBLE_DEVICES"], each["gpu_rank"]) for each in attempts]
    assert devices == [(str(gpu), 8 - gpu) for gpu in range(8)]
    assert sorted(path.read_text() for path in bench.notes.glob("*.planner")) == list("01234567")
    ports = {each["port"] + after for each in attempts for after in range(3)}
    assert len(ports | {each["traffic_manager_port"] for each in attempts}) == 8 * 4
    assert not bench.survivors()


def test_on_a_cluster_the_gpu_is_rays_and_the_workers_own_path_stays_out(bench, monkeypatch):
    pytest.importorskip("carla")
    execution = Execution(workers=2, address="auto")  # Ray is never started.
    work, placement = job_for(bench, SCRIPTED, execution, supervised=True, adapters="5=1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5")
    assert placement.device == "cuda" and isinstance(work(0), Outcome)
    (attempt,) = bench.attempts()
    assert attempt["gpu_rank"] == 1 and "site-packages" not in attempt["environment"]["PYTHONPATH"]


def test_ports_that_are_claimed_or_taken_are_passed_over():
    with claim_ports() as first, claim_ports() as second:
        pass
    low, high = sorted([first.rpc, second.rpc])
    step = high - low
    both = range(low, high + 1, step)
    with socket.create_server(("127.0.0.1", low + 1)), claim_ports(both) as ports:
        assert ports.rpc == high
        with pytest.raises(OSError, match="No block"), claim_ports(both):
            pass


def test_a_suite_runs_on_carla_with_the_routes_that_it_generates(bench, tmp_path):
    suite = tmp_path / "suite.yaml"
    suite.write_text("scenarios:\n  - generate: HardBreakRoute\n    count: 1\n")
    done = ipad("regress", suite, "--out", bench.out, "--backend", "carla", *bench.flags, *IDLE)
    assert done.returncode == 0, done.stderr
    (attempt,) = bench.attempts()
    assert 'type="HardBreakRoute"' in attempt["route"] and attempt["routes_subset"] is None


def test_a_dry_run_prints_the_commands_and_starts_nothing(bench):
    bench.write_routes("drive", "drive")
    done = bench.drive("--planner", SCRIPTED, "--gpus", "2,3", "--adapters", "2=0,3=5", "--dry-run")
    commands = [line for line in done.stdout.splitlines() if not line.startswith("#")]
    assert done.returncode == 0 and len(commands) == 4
    assert "CUDA_VISIBLE_DEVICES=3" in commands[2] and "--gpu-rank=5" in commands[3]
    assert not bench.attempts() and not bench.out.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--planner", "expert"], "reads the embedded world's state"),
        ([*IDLE, "--planner", "expert"], "not both"),
        ([*IDLE, "--gpus", "0,0"], "different numbers"),
        ([*IDLE, "--gpus", "0,1", "--adapters", "0=1"], "GPU 1 has no adapter"),
        ([*IDLE, "--gpus", "0,1", "--adapters", "0=1,1=1"], "may appear once"),
        ([*IDLE, "--workers", 2], "make room for 1"),
        ([*IDLE, "--video"], "embedded world only"),
        ([*IDLE, "--backend", "embedded"], "--bench2drive needs --backend carla or emulated"),
        ([*IDLE, "--backend", "emulated", "--gpus", "0"], "--gpus needs --backend carla."),
        ([*IDLE, "--bench2drive", "."], "no Bench2Drive checkout"),
        ([*IDLE, "--evaluator-python", "/no/python"], "no such program"),
        ([*IDLE, "--evaluator-python", "true"], "no working Python"),
        (["--agent", STAND_IN / "leaderboard/leaderboard/leaderboard_evaluator.py"], "entry_point"),
    ],
)
def test_a_bad_command_is_refused_before_anything_starts(bench, arguments, message):
    done = bench.drive(*arguments)
    assert done.returncode == 2 and message in done.stderr
    assert not bench.attempts() and not bench.out.exists()


@pytest.mark.parametrize("name", ["my carla", "a;b", "$HOME", "it's", "carla(1)", "a\nb"])
def test_a_path_that_the_evaluators_shell_would_misread_is_refused(bench, name):
    bench.carla = bench.carla.rename(bench.carla.with_name(name))
    done = bench.drive(*IDLE)
    assert done.returncode == 2 and "symbolic link" in done.stderr
    (link := bench.carla.with_name("plain-é")).symlink_to(bench.carla)
    assert ipad("doctor", "--carla-root", link).stdout.count(f"CARLA: {link}") == 1


def test_a_faulty_set_up_is_named_with_its_cure(bench):
    def complaint():
        done = bench.drive(*IDLE)
        assert done.returncode == 2
        return done.stderr

    evaluator = bench.checkout / "leaderboard/leaderboard/leaderboard_evaluator.py"
    evaluator.write_text("import agents.navigation\nraise SystemExit('never run')")
    assert "PythonAPI/carla/agents" in complaint()
    (evaluator.parent / "utils").mkdir()
    (evaluator.parent / "utils/route_parser.py").write_text("scenario.getchildren()")
    assert "Use Python 3.8" in complaint()
    doctor = ipad("doctor", *bench.flags)
    assert doctor.returncode == 1 and "Use Python 3.8" in doctor.stdout
    (maps := bench.carla / "CarlaUE4/Content/Carla/Maps").mkdir(parents=True)
    (maps / "Town02.umap").touch()
    assert "has no Town01" in complaint()
    assert "has no Town01, Town03" in ipad("doctor", *bench.flags).stdout
    bench.write_routes("../../elsewhere")
    assert "without / or +" in complaint()


def test_the_real_evaluator_passes_the_checks(bench, oracle):
    bench.checkout = oracle("bench2drive")
    python = ["--evaluator-python", oracle("evaluator-python")]
    assert bench.drive("--planner", SCRIPTED, *python, "--dry-run").returncode == 0
    assert "Use Python 3.8" in bench.drive("--planner", SCRIPTED, "--dry-run").stderr


def test_doctor_matches_gpus_to_adapters(bench, tmp_path, monkeypatch):
    programs = {
        "nvidia-smi": "0, GPU-aa-1, Big Card\n1, GPU-bb-2, Big Card",
        "vulkaninfo": "".join(
            f"GPU{adapter}:\n\tapiVersion = 1.3\n\tdeviceUUID         = {uuid}\n"
            for adapter, uuid in enumerate(["bb-2", "00", "aa-1"])
        ),
    }
    for name, text in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\necho '{text}'\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert "--adapters 0=2,1=0" in ipad("doctor", *bench.flags, "--gpus", "0,1").stdout
    done = ipad("doctor", *bench.flags, "--gpus", "3")
    assert done.returncode == 1 and "no GPU 3" in done.stdout


def test_doctor_finds_what_a_navsim_download_lacks(reference, monkeypatch):
    monkeypatch.delenv("NUPLAN_MAPS_ROOT", raising=False)
    done = ipad("doctor", "--data", reference / "navsim", "--split", "golden")
    assert "76 scenes" in done.stdout and "There are no camera images" in done.stdout
    assert done.returncode == 1
