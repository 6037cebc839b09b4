"""The only place that starts Ray.

A default `ray.init()` asks cloud metadata services about the machine and listens on every
interface. A local run does neither.
"""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest import mock

from ipad_sim.errors import InputError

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
        with ExitStack() as start:
            if address is None:
                start.enter_context(loopback_only())
            import ray

            if not ray.is_initialized():
                if address is None:
                    folder = session.enter_context(_short_temp_folder())
                    session.callback(ray.shutdown)
                    ray.init(
                        address="local",
                        include_dashboard=False,
                        resources={"TPU": 0},
                        num_cpus=cpus,
                        object_store_memory=_OBJECT_STORE_BYTES,
                        logging_level=logging.ERROR,
                        _temp_dir=folder,
                    )
                else:
                    session.callback(ray.shutdown)
                    try:
                        ray.init(address=address, logging_level=logging.ERROR)
                    except (ConnectionError, ValueError, RuntimeError) as error:
                        raise InputError(f"--address {address}: cannot join: {error}") from None
        yield


def _short_temp_folder() -> tempfile.TemporaryDirectory[str]:
    root = tempfile.gettempdir()
    root = root if len(os.fsencode(root)) <= _MAX_TEMP_ROOT_LENGTH else "/tmp"
    return tempfile.TemporaryDirectory(prefix="ipad", dir=root, ignore_cleanup_errors=True)
