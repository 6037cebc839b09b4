"""The second port, on which the world's state and each sensor's readings go to the clients."""

from __future__ import annotations

import asyncio
import logging
import struct
import time
from collections.abc import Sequence
from typing import Union

from ipad_sim.emulator.wire import Placement, write_rotation, write_vector

Buffer = Union[bytes, bytearray, memoryview]

MAX_BACKLOG_BYTES = 256 << 20
"""A client that is this far behind on one stream misses messages until it catches up."""

_EXPECTED_FOR_S = 30.0
_TOKEN = struct.Struct("<IHBB16x")  # Stream, port, protocol, kind of address.
_TCP, _THE_HOST_DIALLED = 1, 0
_STREAM_ID = struct.Struct("<I")
_HEADER = struct.Struct("<IQQd6f")  # Length of the rest, kind, frame, time, transform.
_JOIN_BELOW_BYTES = 1 << 20

log = logging.getLogger(__name__)


class Stream:
    """Messages for any number of listeners. Sending never waits for one.

    The client's `listen` returns before it has connected, so a tick can come first. A listener
    that has asked for the token is therefore `expected`, and gets what was sent meanwhile.
    """

    def __init__(self, number: int, port: int) -> None:
        self.number = number
        self.token = _TOKEN.pack(number, port, _TCP, _THE_HOST_DIALLED)
        self.listeners: set[asyncio.Transport] = set()
        self._expected = 0
        self._expected_until = 0.0
        self._missed: list[Buffer] = []
        self._missed_bytes = 0

    @property
    def is_wanted(self) -> bool:
        return bool(self.listeners or self._expected)

    def expect(self) -> None:
        self._give_up_if_overdue()
        self._expected += 1
        self._expected_until = time.monotonic() + _EXPECTED_FOR_S

    def admit(self, listener: asyncio.Transport) -> None:
        self.listeners.add(listener)
        listener.writelines(self._missed)
        self._expected = max(self._expected - 1, 0)
        if not self._expected:
            self._missed, self._missed_bytes = [], 0

    def send(
        self, kind: int, frame: int, time_s: float, source: Placement, payload: Sequence[Buffer]
    ) -> None:
        views = [memoryview(part) for part in payload]
        parts: list[Buffer] = [view.cast("B") for view in views if view.nbytes]
        length = _HEADER.size - _STREAM_ID.size + sum(map(len, parts))
        place = *write_vector(source[:3]), *write_rotation(source)
        parts.insert(0, _HEADER.pack(length, kind, frame, time_s, *place))
        if self._expected or length < _JOIN_BELOW_BYTES:
            parts = [b"".join(parts)]
        if self._expected:
            self._keep(parts[0])
        for listener in self.listeners:
            if listener.get_write_buffer_size() < MAX_BACKLOG_BYTES and not listener.is_closing():
                for part in parts:
                    listener.write(part)

    def _keep(self, message: Buffer) -> None:
        self._missed.append(message)
        self._missed_bytes += len(message)
        self._give_up_if_overdue()

    def _give_up_if_overdue(self) -> None:
        """A client may die between asking for the token and connecting."""
        if self._missed_bytes > MAX_BACKLOG_BYTES or time.monotonic() > self._expected_until:
            self._expected, self._missed, self._missed_bytes = 0, [], 0


class Streams:
    """Every open stream, by number. Numbers are never used twice."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.by_number: dict[int, Stream] = {}
        self._last_number = 0

    def open(self) -> Stream:
        self._last_number += 1
        stream = self.by_number[self._last_number] = Stream(self._last_number, self.port)
        return stream

    def close(self, stream: Stream) -> None:
        """Its connections stay, in silence: a client whose stream closes redials without pause."""
        del self.by_number[stream.number]


class StreamConnection(asyncio.Protocol):
    """A client writes a stream's number, and from then on only reads."""

    def __init__(self, streams: Streams, open_connections: set[asyncio.Transport]) -> None:
        self._streams, self._open_connections = streams, open_connections
        self._received = b""
        self._stream: Stream | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._transport = transport
        self._open_connections.add(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._open_connections.discard(self._transport)
        if self._stream:
            self._stream.listeners.discard(self._transport)

    def data_received(self, data: bytes) -> None:
        self._received += data
        if len(self._received) > _STREAM_ID.size:
            log.warning("A stream's connection was closed: it sent more than the stream's number.")
            self._transport.abort()
        elif len(self._received) == _STREAM_ID.size:
            self._stream = self._streams.by_number.get(*_STREAM_ID.unpack(self._received))
            if self._stream:
                self._stream.admit(self._transport)
