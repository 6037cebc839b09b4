"""The second port, on which the world's state and each sensor's readings go to the clients."""

from __future__ import annotations

import logging
import socket
import struct
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Union

from ipad_sim.emulator.wire import Placement, write_place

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


class Listener:
    """One client's end of a stream. What it cannot take at once, a thread sends behind it."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._lock = threading.Lock()
        self._backlog: deque[bytes] = deque()
        self._backlog_bytes = 0
        self._sender: threading.Thread | None = None

    def write(self, parts: Sequence[Buffer]) -> None:
        """Send them all, or none if the client is too far behind. It never waits."""
        with self._lock:
            if self._backlog_bytes >= MAX_BACKLOG_BYTES:
                return
            was_behind = bool(self._backlog)
            for part in parts:
                try:
                    sent = 0 if self._backlog else self._connection.send(part, socket.MSG_DONTWAIT)
                except OSError:  # Full, or gone. The sender meets the latter again.
                    sent = 0
                if sent < len(part):
                    self._backlog.append(bytes(memoryview(part)[sent:]))
                    self._backlog_bytes += len(part) - sent
            if self._backlog and not was_behind:
                self._sender = threading.Thread(target=self._catch_up, daemon=True)
                self._sender.start()

    def close(self) -> None:
        hang_up(self._connection)
        if self._sender:
            self._sender.join()

    def _catch_up(self) -> None:
        with suppress(OSError):
            while True:
                self._connection.sendall(self._backlog[0])
                with self._lock:
                    self._backlog_bytes -= len(self._backlog.popleft())
                    if not self._backlog:
                        return


def hang_up(connection: socket.socket) -> None:
    """Wake whichever threads wait on a connection. Its owner still has to close it."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class Stream:
    """Messages for any number of listeners. Sending never waits for one.

    The client's `listen` returns before it has connected, so a tick can come first. A listener
    that has asked for the token is therefore `expected`, and gets what was sent meanwhile.
    """

    def __init__(self, number: int, port: int) -> None:
        self.number = number
        self.token = _TOKEN.pack(number, port, _TCP, _THE_HOST_DIALLED)
        self.listeners: set[Listener] = set()
        self._expected = 0
        self._expected_until = 0.0
        self._missed: list[Buffer] = []
        self._missed_bytes = 0

    @property
    def is_wanted(self) -> bool:
        return bool(self.listeners or self._expected)

    def expect(self) -> None:
        if self._missed:
            self._give_up_if_overdue()
        self._expected += 1
        self._expected_until = time.monotonic() + _EXPECTED_FOR_S

    def admit(self, listener: Listener) -> None:
        self.listeners.add(listener)
        listener.write(self._missed)
        self._expected = max(self._expected - 1, 0)
        if not self._expected:
            self._missed, self._missed_bytes = [], 0

    def send(
        self, kind: int, frame: int, time_s: float, source: Placement, payload: Sequence[Buffer]
    ) -> None:
        """The payload's parts are flat buffers of bytes."""
        length = _HEADER.size - _STREAM_ID.size + sum(map(len, payload))
        parts = [_HEADER.pack(length, kind, frame, time_s, *write_place(source)), *payload]
        if self._expected or length < _JOIN_BELOW_BYTES:
            parts = [b"".join(parts)]
        if self._expected:
            self._keep(parts[0])
        for listener in self.listeners:
            listener.write(parts)

    def _keep(self, message: Buffer) -> None:
        if not self._missed:  # Nobody could connect during the tick, however long that took.
            self._expected_until = time.monotonic() + _EXPECTED_FOR_S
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


def serve_stream(connection: socket.socket, streams: Streams, lock: threading.Lock) -> None:
    """A client writes a stream's number, and from then on only reads. `lock` guards the streams."""
    number = connection.recv(_STREAM_ID.size, socket.MSG_WAITALL)
    if len(number) < _STREAM_ID.size:
        return
    listener = Listener(connection)
    with lock:
        if stream := streams.by_number.get(*_STREAM_ID.unpack(number)):
            stream.admit(listener)
    try:
        if connection.recv(1):
            log.warning("A stream's connection was closed: it sent more than the stream's number.")
    finally:
        with lock:
            if stream:
                stream.listeners.discard(listener)
        listener.close()
