"""Follows an evaluator through its output, to notice trouble long before it would itself."""

import re
import socket
import time
from collections import deque
from contextlib import suppress
from typing import IO, Protocol

import msgpack

from ipad_eval.backends.carla import launcher
from ipad_eval.backends.carla.ports import has_listener
from ipad_sim.emulator import HOST, SERVER_NAME

START_UP_PATIENCE = 5
"""Starting CARLA and loading a town may be silent for this many times as long as a tick may."""

_POLL_S = 0.1
_MAX_LINES = 5000
_MAX_LINE_BYTES = 2000
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_TICK = "=== [Agent]"
_STAGE = "> "
_CONNECTED = "load_world success"
_CLEANING_UP = ("> Stopping the route", "> Registering the route")
_INVALID_SENSORS = "The sensor's configuration used is invalid:"
_CRASH = re.compile(
    r"^(Signal \d+ caught|Exception thrown: |GameThread timed|Refusing to run with the root)"
    r"|Segmentation fault"
    r"|^(Aborted|Illegal instruction|Killed)( \(core dumped\))?$"  # From CARLA's shell script.
)
_SKIPPED = re.compile(r"(Skipping|Ignoring) scenario '.*")
_STOOD_IN = re.compile(r"Actor model .* not available.*")
_EXCEPTION = re.compile(r"[\w.]*(Error|Exception|Invalid): (?P<message>.+)")


class Evaluator(Protocol):
    def wait(self, timeout_s: float | None = None) -> int | None:
        """Its exit status, or None if it is still running."""


class Watch:
    """Reads what the evaluator and CARLA print.

    Attributes:
        lines: The latest output, without the line that every tick prints.
        skipped: What the evaluator said of each scenario that it dropped.
        stood_in: What it said of each model that the server lacked.
        is_emulated: Whether the server has turned out to be our emulator.
        exception: The message of the last exception, but for those that cleaning up then raised.
    """

    def __init__(self, output: IO[bytes], rpc_port: int, stall_timeout_s: float) -> None:
        self.lines: deque[str] = deque(maxlen=_MAX_LINES)
        self.skipped: list[str] = []
        self.stood_in: list[str] = []
        self.is_emulated = False
        self.exception = ""
        self._output, self._rpc_port, self._stall_timeout_s = output, rpc_port, stall_timeout_s
        self._unfinished = b""
        self._ticks = 0
        self._crash = ""
        self._connected = self._was_listening = self._cleaning_up = self._server_gone = False
        self._inquiry: socket.socket | None = None
        self._progress_at = time.monotonic()

    def until_the_end(self, evaluator: Evaluator) -> str:
        """Wait for the evaluator to exit or get into trouble, and say which, in a sentence."""
        try:
            return self._follow(evaluator)
        finally:
            if self._inquiry:
                with self._inquiry, suppress(OSError):
                    answer = self._inquiry.recv(_MAX_LINE_BYTES)
                    self.is_emulated = SERVER_NAME.encode() in answer

    def _follow(self, evaluator: Evaluator) -> str:
        while True:
            status = evaluator.wait(_POLL_S)
            self._read()
            if self._crash:
                return f"CARLA crashed {self._when}: {self._crash}"
            if status is not None:
                return f"The evaluator exited with status {status} {self._when}. {self.exception}"
            if self._connected:  # Earlier, the probe could take the port from CARLA.
                listening = has_listener(self._rpc_port)
                self._server_gone |= self._was_listening and not listening
                if listening and not self._was_listening:
                    self._ask_who_serves()
                self._was_listening = listening
            # A start script may hand over to a container, and end.
            if self._server_gone and not has_listener(self._rpc_port):
                return f"CARLA vanished {self._when}, perhaps for lack of memory."
            patience_s = self._stall_timeout_s * (1 if self._ticks else START_UP_PATIENCE)
            if time.monotonic() - self._progress_at > patience_s:
                return (
                    f"The simulation hung {self._when}: no progress in {patience_s:g} s. "
                    "If it is only slow, raise --stall-timeout."
                )

    def _ask_who_serves(self) -> None:
        """An ordinary call for any server. Our emulator's spectator bears its name."""
        with suppress(OSError):
            self._inquiry = socket.create_connection((HOST, self._rpc_port), _POLL_S * 10)
            self._inquiry.sendall(msgpack.packb([0, 0, "get_spectator", [[False]]]))
            self._inquiry.setblocking(False)

    @property
    def _when(self) -> str:
        return f"after {self._ticks} ticks" if self._ticks else "before the first tick"

    def _read(self) -> None:
        *whole, rest = (self._unfinished + self._output.read()).split(b"\n")
        self._unfinished = rest[:_MAX_LINE_BYTES]
        for raw in whole:
            line = _COLOUR.sub("", raw[:_MAX_LINE_BYTES].decode(errors="replace")).rstrip()
            # Once it drives, warnings are no sign of life. Some agents print no ticks, though.
            if _TICK in line or line.startswith((_STAGE, launcher.HEARTBEAT)) or not self._ticks:
                self._progress_at = time.monotonic()
            self._connected |= _TICK in line or line.startswith(_CONNECTED)
            if _TICK in line:
                self._ticks += 1
            elif line != launcher.HEARTBEAT:
                self._note(line)

    def _note(self, line: str) -> None:
        self._cleaning_up |= line.startswith(_CLEANING_UP)
        self._server_gone |= line == launcher.SERVER_GONE
        if _CRASH.search(line):
            self._crash = self._crash or line
        elif skipped := _SKIPPED.search(line):
            self.skipped.append(skipped[0])
        elif stood_in := _STOOD_IN.search(line):
            self.stood_in.append(stood_in[0])
        elif self.lines and self.lines[-1] == _INVALID_SENSORS:
            self.exception = line
        elif (exception := _EXCEPTION.match(line)) and not (self._cleaning_up and self.exception):
            self.exception = exception["message"]
        self.lines.append(line)
