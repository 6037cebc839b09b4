"""Follows an evaluator through its output, to notice trouble long before it would itself."""

import re
import time
from collections import deque
from typing import IO

from ipad_eval.backends.carla.ports import has_listener
from ipad_eval.runner.guardian import Guarded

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
_EXCEPTION = re.compile(r"[\w.]*(Error|Exception|Invalid): (?P<message>.+)")


class Watch:
    """Reads what the evaluator and CARLA print.

    Attributes:
        lines: The latest output, without the line that every tick prints.
        skipped: What the evaluator said of each scenario that it dropped.
        exception: The message of the last exception, but for those that cleaning up then raised.
    """

    def __init__(self, output: IO[bytes], rpc_port: int, stall_timeout_s: float) -> None:
        self.lines: deque[str] = deque(maxlen=_MAX_LINES)
        self.skipped: list[str] = []
        self.exception = ""
        self._output, self._rpc_port, self._stall_timeout_s = output, rpc_port, stall_timeout_s
        self._unfinished = b""
        self._ticks = 0
        self._crash = ""
        self._connected = self._was_listening = self._cleaning_up = False
        self._progress_at = time.monotonic()

    def until_the_end(self, evaluator: Guarded) -> str:
        """Wait for the evaluator to exit or get into trouble, and say which, in a sentence."""
        while True:
            status = evaluator.wait(_POLL_S)
            self._read()
            if self._crash:
                return f"CARLA crashed {self._when}: {self._crash}"
            if status is not None:
                return f"The evaluator exited with status {status} {self._when}. {self.exception}"
            if self._connected:  # Earlier, the probe could take the port from CARLA.
                listening = has_listener(self._rpc_port)
                if self._was_listening and not listening:
                    return f"CARLA vanished {self._when}, perhaps for lack of memory."
                self._was_listening = listening
            patience_s = self._stall_timeout_s * (1 if self._ticks else START_UP_PATIENCE)
            if time.monotonic() - self._progress_at > patience_s:
                return (
                    f"The simulation hung {self._when}: no progress in {patience_s:g} s. "
                    "If it is only slow, raise --stall-timeout."
                )

    @property
    def _when(self) -> str:
        return f"after {self._ticks} ticks" if self._ticks else "before the first tick"

    def _read(self) -> None:
        *whole, rest = (self._unfinished + self._output.read()).split(b"\n")
        self._unfinished = rest[:_MAX_LINE_BYTES]
        for raw in whole:
            line = _COLOUR.sub("", raw[:_MAX_LINE_BYTES].decode(errors="replace")).rstrip()
            # Once it drives, warnings are no sign of life. Some agents print no ticks, though.
            if _TICK in line or line.startswith(_STAGE) or not self._ticks:
                self._progress_at = time.monotonic()
            self._connected |= _TICK in line or line.startswith(_CONNECTED)
            if _TICK in line:
                self._ticks += 1
            else:
                self._note(line)

    def _note(self, line: str) -> None:
        self._cleaning_up |= line.startswith(_CLEANING_UP)
        if _CRASH.search(line):
            self._crash = self._crash or line
        elif skipped := _SKIPPED.search(line):
            self.skipped.append(skipped[0])
        elif self.lines and self.lines[-1] == _INVALID_SENSORS:
            self.exception = line
        elif (exception := _EXCEPTION.match(line)) and not (self._cleaning_up and self.exception):
            self.exception = exception["message"]
        self.lines.append(line)
