"""The client of `ipad serve`, and the CARLA leaderboard agent that is built on it.

Give this file to Bench2Drive's evaluator as `--agent`, and the server's address as
`--agent-config`. It stands alone, on Python 3.7 or later with NumPy; the agent also needs `carla`
and the leaderboard. It forwards raw readings, and the server does every conversion.
"""

from __future__ import annotations

import json
import mmap
import os
import re
import socket
import struct
from pathlib import Path
from typing import Any

import numpy as np

PROTOCOL_VERSION = 1
MAX_TEXT_BYTES = 1 << 20
MAX_ARRAY_BYTES = 256 << 20
TIMEOUT_S = 60.0
TIMEOUT_VARIABLE = "IPAD_SERVER_TIMEOUT_S"
TOKEN_VARIABLE = "IPAD_SERVER_TOKEN"
METRIC_FILE = "metric_info.json"
FALLBACKS_FILE = "ipad_fallbacks.json"

# A message is this header, a JSON object, and then the bytes of the arrays that the object names.
_HEADER = struct.Struct("<4sIII")
_DESCRIPTOR = struct.Struct("i")
_MAGIC = b"IPAD"
_DTYPES = ("|u1", "<f4", "<f8")
_LOOPBACK = re.compile(r"(?:localhost|127\.0\.0\.1):(\d{1,5})")
_SAVE_NAME_START = "+RouteScenario_"


class ProtocolError(Exception):
    """The other end sent something that is no message of this protocol."""


class ServerError(Exception):
    """The server is absent, dead or slow, or it could not do what was asked."""


class Channel:
    """Messages over a socket: JSON objects, which may hold arrays of bytes or floats.

    A socket copies everything twice. So one end of a Unix socket may lend the other some memory,
    which then carries that end's images. The borrower must wait for each message's answer.
    """

    def __init__(self, connection: socket.socket) -> None:
        if connection.family == socket.AF_INET:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = connection
        self._buffer = bytearray()
        self._lent = self._borrowed = memoryview(bytearray())

    def send(self, message: dict[str, Any], *, lend: int | None = None) -> None:
        """`lend` is the descriptor of a file, whose memory the other end may borrow."""
        parts: list[Any] = []
        room = self._borrowed

        def refer(value: Any) -> Any:
            nonlocal room
            if not value.ndim or value.dtype.str not in _DTYPES:
                return value.tolist()
            if value.dtype == np.uint8 and 0 < value.nbytes <= len(room):
                np.ndarray(value.shape, np.uint8, room)[...] = value
                offset, room = len(self._borrowed) - len(room), room[value.nbytes :]
                return {"$shared": [value.dtype.str, value.shape, offset]}
            offset = sum(part.nbytes for part in parts)
            parts.append(np.ascontiguousarray(value).reshape(-1).data)
            return {"$array": [value.dtype.str, value.shape, offset]}

        text = json.dumps(message, default=refer).encode()
        array_bytes = sum(part.nbytes for part in parts)
        _check_sizes(len(text), array_bytes)
        head = _HEADER.pack(_MAGIC, PROTOCOL_VERSION, len(text), array_bytes) + text
        if lend is not None:
            self._lent = memoryview(mmap.mmap(lend, 0))
            rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, _DESCRIPTOR.pack(lend)
            head = head[self._socket.sendmsg([head], [rights]) :]
        for part in filter(len, [head, *parts]):
            self._socket.sendall(part)

    def receive(self, *, borrow: bool = False) -> dict[str, Any]:
        """The next message. Its arrays are views of memory that the next message overwrites."""
        header = self._borrow() if borrow else b""
        header += self._read(_HEADER.size - len(header))
        magic, version, text_bytes, array_bytes = _HEADER.unpack(header)
        if magic != _MAGIC:
            raise ProtocolError("The other end does not speak the protocol of `ipad serve`.")
        if version != PROTOCOL_VERSION:
            raise ProtocolError(
                f"Protocol versions {version} and {PROTOCOL_VERSION} have met. Take the agent's "
                "file and the server from the same release of ipad-drive."
            )
        _check_sizes(text_bytes, array_bytes)
        body = self._read(text_bytes + array_bytes)

        def resolve(value: dict[str, Any]) -> Any:
            for key, memory in (("$array", body[text_bytes:]), ("$shared", self._lent)):
                if key in value:
                    return _array_in(memory, *value[key])
            return value

        try:
            message = json.loads(bytes(body[:text_bytes]), object_hook=resolve)
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            raise ProtocolError(f"A message is damaged: {error}.") from None
        if not isinstance(message, dict):
            raise ProtocolError("A message must be a JSON object.")
        return message

    def close(self) -> None:
        self._socket.close()
        self._lent = self._borrowed = memoryview(bytearray())

    def _borrow(self) -> bytes:
        """Read the start of a header, and take any memory that is lent with it."""
        start, attached, _, _ = self._socket.recvmsg(
            _HEADER.size, socket.CMSG_LEN(_DESCRIPTOR.size)
        )
        for _, _, rights in attached:
            for (descriptor,) in _DESCRIPTOR.iter_unpack(rights):
                with os.fdopen(descriptor, "r+b") as file:
                    self._borrowed = memoryview(mmap.mmap(file.fileno(), 0))
        return start

    def _read(self, size: int) -> memoryview:
        if len(self._buffer) < size:  # Fresh memory for every tick's images would cost a ms or two.
            self._buffer = bytearray(size)
        whole = missing = memoryview(self._buffer)[:size]
        while missing:
            count = self._socket.recv_into(missing)
            if not count:
                raise ConnectionResetError("the connection was closed")
            missing = missing[count:]
        return whole


def _array_in(memory: memoryview, dtype: str, shape: list[int], offset: int) -> Any:
    if dtype not in _DTYPES or offset < 0 or min(shape) < 0:
        raise ValueError(f"an array must be of {', '.join(_DTYPES)}, within the message")
    return np.ndarray(shape, dtype, memory, offset)


def _check_sizes(text_bytes: int, array_bytes: int) -> None:
    if text_bytes > MAX_TEXT_BYTES or array_bytes > MAX_ARRAY_BYTES:
        raise ProtocolError(
            f"A message may hold {MAX_TEXT_BYTES >> 20} MB of text and "
            f"{MAX_ARRAY_BYTES >> 20} MB of arrays."
        )


def token_file(port: int) -> Path:
    """Where the server on a port leaves its token for its owner. Machines may share a home."""
    return Path.home() / ".ipad-drive" / f"{socket.gethostname()}-{port}.token"


def _token(port: int) -> str:
    """Never a part of the address, since any user can read a command line."""
    try:
        return os.environ.get(TOKEN_VARIABLE) or token_file(port).read_text()
    except OSError:
        return ""  # The server's refusal says the cure.


class Client:
    """A connection to `ipad serve`. Every failure is a `ServerError` that says its cause.

    Args:
        address: The path of a Unix socket, or `127.0.0.1:PORT`.
        timeout_s: Longest wait for the server.
    """

    def __init__(self, address: str, *, timeout_s: float = TIMEOUT_S) -> None:
        self._name = f"The planner server at {address}"
        self._timeout_s = timeout_s
        loopback = _LOOPBACK.fullmatch(address)
        connection = socket.socket(socket.AF_INET if loopback else socket.AF_UNIX)
        connection.settimeout(timeout_s)
        self._channel = Channel(connection)
        try:
            connection.connect(("127.0.0.1", int(loopback.group(1))) if loopback else address)
        except (OSError, OverflowError) as error:
            self.close()
            raise ServerError(
                f"There is no planner server at {address!r}: {error}. Start `ipad serve`, and give "
                "the address that it prints."
            ) from None
        if loopback:
            try:
                self.ask("describe", token=_token(int(loopback.group(1))))
            except ServerError:
                self.close()
                raise

    def ask(self, request: str, **fields: Any) -> dict[str, Any]:
        """Send one request, and return its answer. Arrays in it last until the next request."""
        try:
            self._channel.send({"request": request, **fields})
            answer = self._channel.receive(borrow=True)
        except socket.timeout:
            self.close()  # A late answer must not pass for the next one.
            raise ServerError(f"{self._name} gave no answer in {self._timeout_s:g} s.") from None
        except OSError as error:
            raise ServerError(f"{self._name} has gone: {error}.") from None
        except ProtocolError as error:
            raise ServerError(f"{self._name} cannot be talked to. {error}") from None
        if "error" in answer:
            raise ServerError(answer["error"])
        return answer

    def close(self) -> None:
        self._channel.close()


def split_setup_text(text: str) -> tuple[str, str]:
    """The address and this route's save name, from `ADDRESS+SAVE_NAME+SAVE_NAME...`.

    The evaluator appends a name for every route that it starts. An address may hold a plus sign.
    """
    mark = _SAVE_NAME_START if _SAVE_NAME_START in text else "+"
    address, *names = text.split(mark)
    return address, (mark[1:] + names[-1] if names else "")


class _Forwarder:
    """The agent's methods. The attributes declared here come from the leaderboard's base class."""

    _global_plan: list[tuple[dict[str, float], Any]]
    _global_plan_world_coord: list[tuple[Any, Any]]
    get_metric_info: Any

    _client: Client | None = None
    _folder: Path | None = None

    def setup(self, path_to_conf_file: str) -> None:
        self._motion: dict[int, Any] = {}
        self._fallbacks: dict[str, int] = {}
        self._unwanted: list[str] = []
        address, save_name = split_setup_text(path_to_conf_file)
        if os.environ.get("SAVE_PATH") and save_name:
            self._folder = Path(os.environ["SAVE_PATH"]) / save_name.replace("/", "_")
            self._folder.mkdir(parents=True, exist_ok=True)
        else:
            print(f"ipad: without SAVE_PATH there is no {METRIC_FILE}, and so no smoothness.")
        route = []
        for (gps, option), (place, _) in zip(self._global_plan, self._global_plan_world_coord):
            point = {"x": place.location.x, "y": place.location.y, "yaw": place.rotation.yaw}
            route.append({**gps, **point, "option": getattr(option, "value", option)})
        timeout_s = float(os.environ.get(TIMEOUT_VARIABLE, TIMEOUT_S))
        self._client = Client(address, timeout_s=timeout_s)
        answer = self._client.ask("start", route=route)
        self._sensors: list[dict[str, Any]] = answer["sensors"]
        for notice in answer["notices"]:
            print(f"ipad: {notice}")

    def sensors(self) -> list[dict[str, Any]]:
        return self._sensors

    def run_step(self, input_data: dict[str, tuple[int, Any]], timestamp: float) -> Any:
        import carla

        assert self._client is not None, "setup comes first"
        if self._folder is not None:
            self._motion[len(self._motion)] = self.get_metric_info()
        readings = {key: value for key, (_, value) in input_data.items()}
        for key in self._unwanted:  # Images, between one plan and the next.
            readings.pop(key, None)
        answer = self._client.ask("step", timestamp=timestamp, readings=readings)
        self._unwanted, self._fallbacks = answer["unwanted"], answer["fallbacks"]
        return carla.VehicleControl(**answer["control"])

    def destroy(self) -> None:
        """The evaluator calls this after a failed `setup` too."""
        if self._client is None:
            return
        self._client.close()
        for fallback, ticks in self._fallbacks.items():
            print(f"ipad: {fallback} (ticks: {ticks})")
        if self._folder is not None:
            for name, content in ((METRIC_FILE, self._motion), (FALLBACKS_FILE, self._fallbacks)):
                scratch = self._folder / f"{name}.part"
                scratch.write_text(json.dumps(content))
                scratch.replace(self._folder / name)


def get_entry_point() -> str:
    """Define the agent's class, and name it. Only the evaluator calls this and has its base."""
    from leaderboard.autoagents.autonomous_agent import AutonomousAgent

    globals()["IpadAgent"] = type("IpadAgent", (_Forwarder, AutonomousAgent), {})
    return "IpadAgent"
