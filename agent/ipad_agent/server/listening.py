"""The server's socket: a Unix socket that only its owner may use, or a port on loopback."""

import os
import secrets
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NoReturn

from ipad_agent.bridge.ipad_client import TOKEN_VARIABLE, token_file
from ipad_agent.server.service import Service
from ipad_sim.core.errors import InputError
from ipad_sim.io.files import atomic_path

MAX_CONNECTIONS = 256
"""Further clients wait until one leaves."""

_MAX_SOCKET_PATH_BYTES = 103


@contextmanager
def short_folder() -> Iterator[Path]:
    """A private scratch folder whose path leaves room for a socket's name."""
    roomy = len(os.fsencode(tempfile.gettempdir())) < _MAX_SOCKET_PATH_BYTES // 2
    with tempfile.TemporaryDirectory(prefix="ipad-", dir=None if roomy else "/tmp") as folder:
        yield Path(folder)


@contextmanager
def listen(path: Path | None, port: int | None) -> Iterator[tuple[socket.socket, str]]:
    """A listening socket, and its address as a `Client` takes it. By default, a new Unix socket."""
    if path is not None and port is not None:
        raise InputError("Give --socket or --port, not both.")
    with ExitStack() as stack:
        try:
            if port is not None:
                listener = stack.enter_context(socket.create_server(("127.0.0.1", port)))
                address = f"127.0.0.1:{listener.getsockname()[1]}"
            else:
                path = (path or stack.enter_context(short_folder()) / "planner").absolute()
                listener, address = stack.enter_context(socket.socket(socket.AF_UNIX)), str(path)
                _make_way(path)
                listener.bind(address)
                stack.callback(path.unlink, missing_ok=True)
                path.chmod(0o600)  # Nobody can connect before `listen`.
                listener.listen()
        except OSError as error:
            raise InputError(f"Cannot listen at {path or port}: {error}. Choose another.") from None
        yield listener, address


def _make_way(path: Path) -> None:
    """Remove a dead server's socket, and nothing else."""
    if len(os.fsencode(path)) > _MAX_SOCKET_PATH_BYTES:
        raise InputError(f"{path}: a socket's path may have {_MAX_SOCKET_PATH_BYTES} bytes.")
    if path.is_socket():
        with socket.socket(socket.AF_UNIX) as probe:
            try:
                probe.connect(str(path))
            except ConnectionRefusedError:
                path.unlink()


@contextmanager
def token_for(listener: socket.socket) -> Iterator[str | None]:
    """The secret that clients must show on a port, which every local user can reach."""
    if listener.family == socket.AF_UNIX:
        yield None
    elif given := os.environ.get(TOKEN_VARIABLE):
        yield given
    else:
        token, path = secrets.token_hex(16), token_file(listener.getsockname()[1])
        try:
            with atomic_path(path) as scratch:
                scratch.touch(0o600)
                scratch.write_text(token)
        except OSError as error:
            raise InputError(
                f"Cannot write the token to {path}: {error.strerror}. Set {TOKEN_VARIABLE} to a "
                "secret of your own, for the server and its clients."
            ) from None
        try:
            yield token
        finally:
            path.unlink(missing_ok=True)


def serve_forever(listener: socket.socket, service: Service, token: str | None) -> NoReturn:
    room = threading.Semaphore(MAX_CONNECTIONS)

    def attend(connection: socket.socket) -> None:
        try:
            with connection:
                service.converse(connection, token)
        finally:
            room.release()

    while True:
        room.acquire()
        threading.Thread(target=attend, args=[listener.accept()[0]], daemon=True).start()
