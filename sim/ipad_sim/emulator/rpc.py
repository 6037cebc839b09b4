"""msgpack-rpc, as CARLA's client speaks it."""

from __future__ import annotations

import logging
import socket
from typing import Callable

import msgpack

from ipad_sim.emulator.wire import Wire

MAX_MESSAGE_BYTES = 32 << 20
MAX_LIST_LENGTH = 1 << 16

Answer = Callable[[str, "list[Wire]", bool], "tuple[Wire, Wire]"]
"""From a call's name, its arguments and whether the client waits, to an error and a result."""

_REQUEST, _RESPONSE = 0, 1
_LIST_OF_FOUR = 0x94
_BUFFER_BYTES = 1 << 16

log = logging.getLogger(__name__)


def serve_calls(connection: socket.socket, answer: Answer) -> None:
    """Answer one client's calls in order, until it leaves or sends something that is no call."""
    try:
        _converse(connection, answer)
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        log.warning("A connection was closed for a bad message: %s.", str(error)[:200])


def _converse(connection: socket.socket, answer: Answer) -> None:
    """An answer that nobody waits for goes out with the next, since each write wakes the client."""
    requests = msgpack.Unpacker(
        max_buffer_size=MAX_MESSAGE_BYTES, max_array_len=MAX_LIST_LENGTH, max_map_len=0
    )
    pack, unsent = msgpack.Packer().pack, bytearray()
    received = answered = 0
    while data := connection.recv(_BUFFER_BYTES):
        if received == answered and data[0] != _LIST_OF_FOUR:
            raise ValueError("it is no msgpack-rpc request")
        received += len(data)
        if received - answered > MAX_MESSAGE_BYTES:
            raise ValueError(f"it is over {MAX_MESSAGE_BYTES >> 20} MB")
        requests.feed(data)
        for kind, number, name, ((no_reply,), *arguments) in requests:
            if kind != _REQUEST or not isinstance(number, int) or not isinstance(name, str):
                raise ValueError("it is no msgpack-rpc request")
            answered = requests.tell()
            unsent += pack((_RESPONSE, number, *answer(name, arguments, not no_reply)))
            if not no_reply or len(unsent) > _BUFFER_BYTES:
                connection.sendall(unsent)
                unsent.clear()
            if answered == received:
                break
