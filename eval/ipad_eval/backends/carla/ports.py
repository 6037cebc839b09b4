"""The block of ports that one simulator has to itself."""

import random
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

# Below 32768, where Linux begins to pick ports for outgoing connections.
PORT_BLOCKS = range(20000, 30000, 10)

_TRAFFIC_MANAGER = 5
_TOKEN = PORT_BLOCKS.step - 1


class Ports(NamedTuple):
    """CARLA also takes the two ports after `rpc`."""

    rpc: int
    traffic_manager: int

    @classmethod
    def of_block(cls, first: int) -> "Ports":
        return cls(first, first + _TRAFFIC_MANAGER)


@contextmanager
def claim_ports(blocks: range = PORT_BLOCKS) -> Iterator[Ports]:
    """Free ports that no other worker or run on this machine gets until the block ends.

    Holding a block's last port is the claim, and the system frees it however the holder dies.
    Blocks are tried at random, so that a retry does not meet the same trouble again.
    """
    for first in random.SystemRandom().sample(blocks, len(blocks)):
        with socket.socket() as token:
            if _bind(token, first + _TOKEN) and all(map(_is_free, range(first, first + _TOKEN))):
                yield Ports.of_block(first)
                return
    raise OSError(f"No block of {blocks.step} ports from {blocks.start} to {blocks.stop} is free.")


def has_listener(port: int) -> bool:
    """Learnt without connecting, which would disturb the simulator."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        return not _bind(probe, port)


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        return _bind(probe, port)


def _bind(unbound: socket.socket, port: int) -> bool:
    try:
        unbound.bind(("127.0.0.1", port))
    except OSError:
        return False
    return True
