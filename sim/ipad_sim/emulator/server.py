"""The server: two ports on loopback, and a clock for the times when no client gives the ticks."""

from __future__ import annotations

import asyncio
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from ipad_sim.core.errors import InputError
from ipad_sim.emulator import HOST, actor_calls, registry, world_calls  # noqa: F401 - they fill the table
from ipad_sim.emulator.rpc import RpcConnection
from ipad_sim.emulator.session import Session
from ipad_sim.emulator.streams import StreamConnection, Streams
from ipad_sim.emulator.wire import DIALECTS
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

    def serve(self) -> None:
        """Until `stop` is called, or the process is interrupted."""
        asyncio.run(self._serve())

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

    async def _serve(self) -> None:
        loop, session = asyncio.get_running_loop(), self.session
        callers: set[asyncio.Transport] = set()
        listeners: set[asyncio.Transport] = set()
        answer = partial(registry.answer, session)
        servers = [
            await loop.create_server(partial(RpcConnection, answer, callers), sock=self._calls),
            await loop.create_server(
                partial(StreamConnection, session.streams, listeners), sock=self._streams
            ),
        ]
        try:
            while not self._stopping:
                started_at, pause_s = loop.time(), _IDLE_POLL_S
                if not callers:
                    session.traffic_managers.clear()  # They went with their clients.
                elif not session.settings.synchronous:
                    session.tick()
                    pause_s = session.settings.step_s
                # However slow a tick is, the clients' calls get their turn.
                await asyncio.sleep(max(started_at + pause_s - loop.time(), pause_s / 5))
        finally:
            for server in servers:
                server.close()
            for connection in [*callers, *listeners]:
                connection.abort()


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot listen on {HOST}:{port}: {error}. The emulator takes --port and the next."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
    return listener
