"""The server: two ports on loopback, and a clock for the times when no client gives the ticks.

Each connection has a thread that waits on its socket, and one lock puts their calls in order. A
tick takes about eight calls, and an event loop would cost as much as answering them.
"""

from __future__ import annotations

import selectors
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Callable, cast

from ipad_sim.core.errors import InputError
from ipad_sim.emulator import HOST, actor_calls, registry, world_calls  # noqa: F401 - they fill the table
from ipad_sim.emulator.rpc import serve_calls
from ipad_sim.emulator.session import Session
from ipad_sim.emulator.streams import Streams, hang_up, serve_stream
from ipad_sim.emulator.wire import DIALECTS, Wire
from ipad_sim.maps.library import available_towns

CARLAS_FIRST_TOWN, OUR_FIRST_TOWN = "Town10HD", "Millbrook"

_IDLE_POLL_S = 0.05


class Emulator:
    """Serves one world to CARLA's clients. It holds its ports from the moment it is made.

    Args:
        port: For calls; the streams take the next one. With 0, the system picks both.
        town: The first town. By default CARLA's own choice if it is to hand, or else ours.
        towns: A folder of OpenDRIVE files, besides the bundled and installed ones.
        client: The version of the `carla` package that will connect.
    """

    def __init__(
        self,
        port: int = 2000,
        *,
        town: str | None = None,
        towns: Path | None = None,
        client: str = "0.9.15",
    ) -> None:
        if client not in DIALECTS:
            raise InputError(f"The client must be {' or '.join(DIALECTS)}, not {client!r}.")
        if town is None:
            at_hand = CARLAS_FIRST_TOWN in available_towns(towns)
            town = CARLAS_FIRST_TOWN if at_hand else OUR_FIRST_TOWN
        with ExitStack() as undo:
            self._calls = undo.enter_context(_listen(port))
            self._streams = undo.enter_context(_listen(port and port + 1))
            self.port: int = self._calls.getsockname()[1]
            streams = Streams(self._streams.getsockname()[1])
            self.session = Session(town, towns, DIALECTS[client], streams)
            self.session.tick()  # Compiles the kernels before a client is kept waiting.
            undo.pop_all()
        self._stopping = False
        self._lock = threading.Lock()
        self._connections: dict[socket.socket, threading.Thread] = {}
        self._callers = 0

    def serve(self) -> None:
        """Until `stop` is called, or the process is interrupted."""
        with self._calls, self._streams, selectors.DefaultSelector() as ports:
            ports.register(self._calls, selectors.EVENT_READ, self._serve_caller)
            ports.register(self._streams, selectors.EVENT_READ, self._serve_listener)
            due_at = 0.0
            try:
                while not self._stopping:
                    for port, _ in ports.select(due_at - time.monotonic()):
                        self._accept(cast(socket.socket, port.fileobj), port.data)
                    if time.monotonic() >= due_at:
                        due_at = self._keep_time()
            finally:
                for connection, thread in self._connections.copy().items():
                    hang_up(connection)
                    thread.join()

    def stop(self) -> None:
        """From any thread."""
        self._stopping = True

    @contextmanager
    def in_background(self) -> Iterator[threading.Thread]:
        """Serve on a thread for the length of the block.

        The clients should be other processes: some of their calls hold Python's lock as they wait.
        """
        thread = threading.Thread(target=self.serve, name="emulator", daemon=True)
        thread.start()
        try:
            yield thread
        finally:
            self.stop()
            thread.join()

    def _keep_time(self) -> float:
        """Tick if no client is going to, and say when to come back."""
        started_at, pause_s = time.monotonic(), _IDLE_POLL_S
        if self._callers and not self.session.settings.synchronous:
            with self._lock:
                if not self.session.settings.synchronous:  # It may have changed meanwhile.
                    self.session.tick()
                    pause_s = self.session.settings.step_s
        # However slow a tick is, the clients' calls get their turn.
        return max(started_at + pause_s, time.monotonic() + pause_s / 5)

    def _accept(self, port: socket.socket, serve: Callable[[socket.socket], None]) -> None:
        try:
            connection, _ = port.accept()
        except OSError:  # The client has gone already, or we are out of descriptors for now.
            time.sleep(_IDLE_POLL_S)
            return

        def attend() -> None:
            try:
                with connection, suppress(OSError):
                    serve(connection)
            finally:
                del self._connections[connection]

        connection.setblocking(True)
        thread = self._connections[connection] = threading.Thread(target=attend, daemon=True)
        try:
            thread.start()
        except RuntimeError:  # Out of threads, which is this client's loss alone.
            del self._connections[connection]
            connection.close()

    def _serve_caller(self, connection: socket.socket) -> None:
        with self._lock:
            self._callers += 1
        try:
            serve_calls(connection, self._answer)
        finally:
            with self._lock:
                self._callers -= 1
                if not self._callers:
                    self.session.traffic_managers.clear()  # They went with their clients.

    def _serve_listener(self, connection: socket.socket) -> None:
        serve_stream(connection, self.session.streams, self._lock)

    def _answer(self, name: str, arguments: list[Wire], awaited: bool) -> tuple[Wire, Wire]:
        with self._lock:
            return registry.answer(self.session, name, arguments, awaited)


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot listen on {HOST}:{port}: {error}. The emulator takes --port and the next."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
    listener.setblocking(False)
    return listener
