"""The only place that starts Ray.

A default `ray.init()` asks cloud metadata services about the machine and listens on every
interface. A local run does neither.
"""

import builtins
import logging
import os
import secrets
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any
from unittest import mock

import psutil

from ipad_eval.runner.machine import usable_cores
from ipad_eval.runner.sweeper import start_sweeper
from ipad_sim.core.errors import InputError, RunStopped

_OBJECT_STORE_BYTES = 512 << 20
# Socket paths end at 107 bytes, of which Ray takes about 65.
_MAX_TEMP_ROOT_LENGTH = 20
_AGENT_PORTS = (
    "metrics_agent_port",
    "metrics_export_port",
    "dashboard_agent_listen_port",
    "runtime_env_agent_port",
)
_NOT_IN_USE = -1
_TOKEN_VARIABLE = "RAY_AUTH_TOKEN"
_HEAD_START_TIMEOUT_S = 120


@contextmanager
def loopback_only() -> Iterator[None]:
    """Keep Ray nodes that start within the block on loopback."""
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Forces loopback on Linux too.
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    with (
        # The API server makes the requests, and Ray starts it even without a dashboard.
        mock.patch("ray._private.node.Node.start_api_server"),
        # Ray reads its variables on import, and a user's planner may have imported it already.
        mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
    ):
        yield


@contextmanager
def without_agents() -> Iterator[None]:
    """Let nodes that start within the block do so on a busy machine.

    A node dies unless its two Python agents write down their ports within a fixed 15 s. They serve
    metrics and runtime environments, which we do not use, so the ports are marked as not in use.
    """
    from ray._private.node import Node
    from ray._raylet import persist_port  # type: ignore[attr-defined]

    start_raylet = Node.start_raylet

    def start_unhindered(node: Any, *arguments: Any, **options: Any) -> None:
        for name in _AGENT_PORTS:
            persist_port(node.get_session_dir_path(), node.node_id, name, _NOT_IN_USE)
        start_raylet(node, *arguments, **options)

    os.environ.setdefault("RAY_gcs_server_port_wait_time_s", str(_HEAD_START_TIMEOUT_S))
    os.environ.pop("RAY_JOB_CONFIG_JSON_ENV_VAR", None)  # An enclosing job's runtime environment.
    with (
        mock.patch.object(Node, "start_raylet", start_unhindered),
        # Under `uv run`, Ray would make one from a copy of the working folder.
        mock.patch("ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
    ):
        yield


@contextmanager
def ray_session(
    address: str | None, cpus: int | None, *, most: int | None = None
) -> Iterator[None]:
    """Join the cluster at `address`, or run a local one, unless a session is open already.

    A local one has `cpus` CPUs, by default all that this process may use, and at most `most`.
    """
    if find_spec("ray") is None:
        raise InputError("Ray is not installed. Install it, or run without it with --workers 0.")
    with ExitStack() as session:
        ray = sys.modules.get("ray")
        if ray is None or not ray.is_initialized():
            session.enter_context(_restoring("PYTHONBREAKPOINT"))  # Ray puts its debugger there.
            session.enter_context(_restoring_what_ray_replaces())
            if address is None:
                session.enter_context(_own_token())
                with loopback_only(), without_agents():
                    cpus = cpus or usable_cores()
                    _start_local(session, min(cpus, most or cpus))
            else:
                _join(session, address)
        yield


@contextmanager
def _own_token() -> Iterator[None]:
    """Guard a local Ray with a token of this run's. Ray would write one to ~/.ray, and say so."""
    with _restoring(_TOKEN_VARIABLE):
        os.environ[_TOKEN_VARIABLE] = secrets.token_hex(32)
        _forget_token()
        try:
            yield
        finally:
            _forget_token()


@contextmanager
def _restoring(variable: str) -> Iterator[None]:
    earlier = os.environ.get(variable)
    try:
        yield
    finally:
        os.environ.pop(variable, None)
        os.environ.update({} if earlier is None else {variable: earlier})


@contextmanager
def _restoring_what_ray_replaces() -> Iterator[None]:
    """The process may be the user's program, which goes on after the run."""
    own_print, on_termination = builtins.print, signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        builtins.print = own_print
        if on_termination is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_termination)


def _forget_token() -> None:
    if core := sys.modules.get("ray._raylet"):
        core.AuthenticationTokenLoader.instance().reset_cache()


def _start_local(session: ExitStack, cpus: int) -> None:
    import ray

    root = tempfile.gettempdir()
    root = root if len(os.fsencode(root)) <= _MAX_TEMP_ROOT_LENGTH else "/tmp"
    folder = tempfile.mkdtemp(prefix="ipad", dir=root)
    others = psutil.Process().children(recursive=True)
    try:
        ray.init(
            address="local",
            include_dashboard=False,
            resources={"TPU": 0},
            num_cpus=cpus,
            object_store_memory=_OBJECT_STORE_BYTES,
            logging_level=logging.ERROR,
            _temp_dir=folder,
            _skip_env_hook=True,
        )
    except Exception as error:  # Ray raises the base class when its start times out.
        raise RunStopped(
            f"Ray did not start: {error} Try again, or run without Ray with --workers 0."
        ) from error
    finally:
        started = set(psutil.Process().children(recursive=True)) - set(others)
        session.enter_context(start_sweeper(folder, started))
        session.callback(ray.shutdown)


def _join(session: ExitStack, address: str) -> None:
    import ray

    # For these, `ray.init` would start a cluster of its own, with its own network defaults.
    if (os.environ.get("RAY_ADDRESS") if address == "auto" else address) == "local":
        raise InputError("--address local: names no cluster. Leave --address out to run locally.")
    session.callback(ray.shutdown)
    try:
        ray.init(address=address, logging_level=logging.ERROR)
    except Exception as error:  # Their kinds vary with the form of the address.
        raise InputError(
            f"--address {address}: cannot join that Ray cluster: {error} "
            "Give its head's HOST:PORT, as `ray start --head` printed it."
        ) from None
