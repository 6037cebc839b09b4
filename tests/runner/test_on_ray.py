"""Faults on a local Ray, which these tests share because it takes seconds to start."""

import threading
from ipaddress import ip_address

import psutil
import pytest

from ipad_eval.results.reading import read_results
from ipad_eval.runner.dispatch import MAX_ATTEMPTS
from ipad_eval.runner.job import Fault
from ipad_eval.runner.ray_pool import gpu_share
from ipad_eval.runner.ray_session import ray_session
from ipad_sim.core.errors import InputError
from tests.runner.commands import ipad
from tests.runner.planner_job import ask, speeds, write_planner
from tests.runner.processes import stalled_processes, wait_until_gone
from tests.runner.toy_job import RESULTS, Squares, run


@pytest.fixture(scope="module", autouse=True)
def local_ray():
    with ray_session(None, 2):
        yield


def test_ray_stays_on_loopback_without_its_api_server():
    processes = psutil.Process().children(recursive=True)
    commands = [" ".join(process.cmdline()) for process in processes]
    assert any("raylet" in command for command in commands)
    assert not any("dashboard/dashboard.py" in command for command in commands)
    sockets = [socket for process in processes for socket in process.net_connections("tcp")]
    addresses = {end.ip for socket in sockets for end in (socket.laddr, socket.raddr) if end}
    assert addresses
    assert all(ip_address(address.removeprefix("::ffff:")).is_loopback for address in addresses)


def test_workers_that_die_or_hang_are_replaced(tmp_path, capfd):
    tricks = {"n0": "planner_hangs_in_c", "n1": "die_once", "n2": "planner_exits"}
    out = tmp_path / ("long" * 30)
    records = run(Squares(tmp_path, tricks), out, workers=2, planner_timeout_s=0.3)
    assert [record.result for record in records] == [None, RESULTS[1], None, *RESULTS[3:]]
    assert [[failure.fault for failure in record.failures] for record in records[:3]] == [
        [Fault.PLANNER] * MAX_ATTEMPTS,
        [Fault.INFRASTRUCTURE],
        [Fault.PLANNER] * MAX_ATTEMPTS,
    ]
    assert "planner_hangs_in_c" in records[0].failures[0].stack
    assert "exited with status 7" in records[2].problem
    assert "n0: The planner hung" in capfd.readouterr().err
    assert [record.result for record in run(Squares(tmp_path), out, workers=0)] == RESULTS


def test_a_killed_actor_is_replaced_and_leaves_no_process(tmp_path):
    stalled = []

    def kill_actor():
        stalled.extend(stalled_processes(tmp_path))
        ours = psutil.Process().children(recursive=True)
        next(p for p in ours if "Supervisor.attempt" in "".join(p.cmdline())).kill()

    killer = threading.Thread(target=kill_actor)
    killer.start()
    records = run(Squares(tmp_path, {"n3": "stall_once"}), tmp_path / "out", workers=1)
    killer.join()
    assert [record.result for record in records] == RESULTS
    assert [failure.fault for failure in records[3].failures] == [Fault.INFRASTRUCTURE]
    wait_until_gone(stalled)


def test_a_job_that_cannot_be_set_up_stops_the_run(tmp_path):
    with pytest.raises(InputError, match="no such town"):
        run(Squares(tmp_path, {"set-up": True}), tmp_path / "out", workers=1)


def test_a_job_that_workers_cannot_import_stops_the_run(tmp_path):
    class Missing:
        def __reduce__(self):
            return __import__, ("no_such_library",)

    with pytest.raises(InputError, match="no_such_library"):
        run(Squares(tmp_path, {"unused": Missing()}), tmp_path / "out", workers=1)


def test_a_node_with_another_version_stops_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr("ipad_eval.runner.ray_pool.version", lambda _: "99")
    with pytest.raises(InputError, match="same version on every node"):
        run(Squares(tmp_path), tmp_path / "out", workers=1)


def test_a_planner_that_forks_gives_each_item_its_own_result(project):
    write_planner(plan="os.fork() or sys.exit(0)", speed="self.seed + 1")
    assert speeds(ask(workers=1)) == [1, 2, 3]


@pytest.mark.parametrize(
    ("init", "message"), [("os._exit(0)", "exited with status 0"), ("time.sleep(600)", "hung")]
)
def test_a_planner_that_cannot_be_made_stops_the_run(project, init, message):
    write_planner(init=init)
    with pytest.raises(InputError, match=message):
        ask(workers=1, planner_timeout_s=1)


@pytest.mark.parametrize(
    ("workers", "gpus", "share"),
    [(1, 2, 1), (4, 2, 0.5), (3, 2, 0.5), (6, 1, 0.1666), (8, 0, 0.25)],
)
def test_every_worker_fits_on_one_gpu(workers, gpus, share):
    assert gpu_share(workers, gpus) == share


def test_any_number_of_workers_drives_alike(tmp_path):
    routes = ("all", "--routes-subset", "ControlLoss.1,HardBreakRoute.1,DynamicObjectCrossing.1")
    options = ("--planner", "hasty_planners:Seeing", "--no-replays")
    for workers in ("0", "2"):
        done = ipad("drive", *routes, *options, "--workers", workers, "--out", tmp_path / workers)
        assert done.returncode == 0
    assert read_results(tmp_path / "0") == read_results(tmp_path / "2")
    assert len({result.fingerprint for result in read_results(tmp_path / "2").results}) == 3
