"""The only place that starts Ray.

A default `ray.init()` asks cloud metadata services about the machine and listens on every
interface. A local run does neither.
"""

import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest import mock

import psutil

from ipad_eval.runner.sweeper import start_sweeper
from ipad_sim.errors import InputError, RunStopped

_OBJECT_STORE_BYTES = 512 << 20
# Socket paths end at 107 bytes, of which Ray takes about 65.
_MAX_TEMP_ROOT_LENGTH = 20


@contextmanager
def loopback_only() -> Iterator[None]:
    """Keep Ray nodes that start within the block on loopback. Enter it before importing Ray."""
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Forces loopback on Linux too.
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # The API server makes the requests, and Ray starts it even without a dashboard.
    with mock.patch("ray._private.node.Node.start_api_server"):
        yield


@contextmanager
def ray_session(address: str | None, cpus: int) -> Iterator[None]:
    """Join the cluster at `address`, or run a local one, unless a session is open already."""
    with ExitStack() as session:
        ray = sys.modules.get("ray")
        if ray is None or not ray.is_initialized():
            if address is None:
                _start_local(session, cpus)
            else:
                _join(session, address)
        yield


def _start_local(session: ExitStack, cpus: int) -> None:
    root = tempfile.gettempdir()
    root = root if len(os.fsencode(root)) <= _MAX_TEMP_ROOT_LENGTH else "/tmp"
    folder = tempfile.mkdtemp(prefix="ipad", dir=root)
    others = psutil.Process().children(recursive=True)
    with loopback_only():
        import ray

        try:
            ray.init(
                address="local",
                include_dashboard=False,
                resources={"TPU": 0},
                num_cpus=cpus,
                object_store_memory=_OBJECT_STORE_BYTES,
                logging_level=logging.ERROR,
                _temp_dir=folder,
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

    session.callback(ray.shutdown)
    try:
        ray.init(address=address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(f"--address {address}: cannot join that Ray cluster: {error}") from None
