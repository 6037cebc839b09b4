"""What is asked of Ray, with `ray.init` replaced so that nothing starts."""

import builtins
import os
import signal
import sys
from unittest import mock

import pytest

from ipad_eval.runner.ray_session import loopback_only, ray_session
from tests.runner.commands import ipad


@pytest.fixture
def init():
    with loopback_only():
        import ray
    with mock.patch.object(ray, "init") as init:
        yield init


def drive(out, *options):
    return ipad("drive", "--planner", "expert", "--out", out, *options)


@pytest.mark.parametrize("address", ["local", "auto", ""])
def test_no_address_starts_a_cluster_with_rays_defaults(init, tmp_path, monkeypatch, address):
    monkeypatch.setenv("RAY_ADDRESS", "local")
    done = drive(tmp_path, "--address", address)
    assert (done.returncode, init.called) == (2, False)
    assert "out to run locally" in done.stderr


def test_a_cluster_that_cannot_be_joined_is_named(init, tmp_path):
    init.side_effect = AssertionError("Module: http does not have ClientBuilder.")
    done = drive(tmp_path, "--address", "http://127.0.0.1:8265")
    assert done.returncode == 2
    assert "8265: cannot join" in done.stderr


def test_the_program_gets_back_what_ray_replaces(init):
    def replace(**_):
        builtins.print = mock.Mock()
        signal.signal(signal.SIGTERM, mock.Mock())

    own, init.side_effect = (print, signal.getsignal(signal.SIGTERM)), replace
    with ray_session(None, 1):
        assert print is not own[0]
    assert (print, signal.getsignal(signal.SIGTERM)) == own


def test_settings_hold_though_a_planner_imported_ray_first(init, monkeypatch):
    from ray._private import ray_constants

    names, seen = ("ENABLE_RAY_CLUSTER", "RAY_ENABLE_UV_RUN_RUNTIME_ENV"), []
    for name in names:
        monkeypatch.setattr(ray_constants, name, True)
    init.side_effect = lambda **_: seen.extend(getattr(ray_constants, name) for name in names)
    with ray_session(None, 1):
        assert seen == [False, False]


def test_a_local_ray_has_a_token_of_its_own_for_as_long_as_it_runs(init, monkeypatch):
    monkeypatch.delenv("RAY_AUTH_TOKEN", raising=False)
    tokens = set()
    init.side_effect = lambda **_: tokens.add(os.environ["RAY_AUTH_TOKEN"])
    for _ in range(2):
        with ray_session(None, 1):
            pass
    assert len(tokens) == 2
    assert "RAY_AUTH_TOKEN" not in os.environ


def test_the_default_is_a_worker_for_each_core_of_the_containers_quota(init, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr("ray._private.utils._get_docker_cpus", lambda: 3)
    with ray_session(None, None, most=100):
        assert init.call_args.kwargs["num_cpus"] == 3


def test_without_ray_the_cure_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    done = drive(tmp_path)
    assert done.returncode == 2
    assert "--workers 0" in done.stderr
