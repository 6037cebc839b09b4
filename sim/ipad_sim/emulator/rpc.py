"""msgpack-rpc, as CARLA's client speaks it."""

from __future__ import annotations

import asyncio
import logging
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


class RpcConnection(asyncio.BufferedProtocol):
    """One client's calls, answered in order. Anything that is no call ends the connection."""

    def __init__(self, answer: Answer, open_connections: set[asyncio.Transport]) -> None:
        self._answer, self._open_connections = answer, open_connections
        self._unpacker = msgpack.Unpacker(
            max_buffer_size=MAX_MESSAGE_BYTES, max_array_len=MAX_LIST_LENGTH, max_map_len=0
        )
        self._packer = msgpack.Packer()
        self._unsent = bytearray()
        self._buffer = memoryview(bytearray(_BUFFER_BYTES))
        self._received = self._answered = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._transport = transport
        self._open_connections.add(transport)
        self._may_write = True

    def connection_lost(self, exc: Exception | None) -> None:
        self._open_connections.discard(self._transport)

    def pause_writing(self) -> None:
        """A client that does not read its answers is not listened to."""
        self._may_write = False
        self._transport.pause_reading()

    def resume_writing(self) -> None:
        self._may_write = True
        self._transport.resume_reading()
        asyncio.get_running_loop().call_soon(self.buffer_updated, 0)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        data = self._buffer[:nbytes]
        try:
            if data and self._received == self._answered and data[0] != _LIST_OF_FOUR:
                raise ValueError("it is no msgpack-rpc request")
            self._received += len(data)
            if self._received - self._answered > MAX_MESSAGE_BYTES:
                raise ValueError(f"it is over {MAX_MESSAGE_BYTES >> 20} MB")
            self._unpacker.feed(data)
            while (
                self._answered < self._received
                and self._may_write
                and not self._transport.is_closing()
            ):
                self._respond(self._unpacker.unpack())
        except msgpack.OutOfData:
            pass
        except (ValueError, TypeError, msgpack.UnpackException) as error:
            log.warning("A connection was closed for a bad message: %s.", str(error)[:200])
            self._flush()
            self._transport.abort()
        self._flush()

    def _respond(self, request: Wire) -> None:
        self._answered = self._unpacker.tell()
        kind, number, name, ((no_reply,), *arguments) = request
        if kind != _REQUEST or not isinstance(number, int) or not isinstance(name, str):
            raise ValueError("it is no msgpack-rpc request")
        error, result = self._answer(name, arguments, not no_reply)
        self._unsent += self._packer.pack([_RESPONSE, number, error, result])
        if not no_reply or len(self._unsent) > _BUFFER_BYTES:
            self._flush()

    def _flush(self) -> None:
        """Answers that nobody waits for go out together, since each write wakes the client."""
        if self._unsent:
            answers, self._unsent = self._unsent, bytearray()
            self._transport.write(answers)
