"""Run a command so that neither it nor any descendant outlives the process that asked for it.

`Guarded` starts this file as a script, the guardian, and holds one end of a socket to it. The
guardian runs the command. When the command ends or the socket closes, even through `kill -9`, it
kills all its own descendants and reports the command's status.
"""

import ctypes
import os
import select
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_POLL_S = 0.05
_NOT_FOUND = 127


class Guarded:
    """A running command. The options are `subprocess.Popen`'s; `output` takes both streams."""

    def __init__(
        self,
        command: Sequence[str | Path],
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        output: IO[Any] | None = None,
        pass_fds: Sequence[int] = (),
    ) -> None:
        self._status: int | None = None
        self._lifeline, theirs = socket.socketpair()
        with theirs:
            subprocess.run(
                [sys.executable, "-E", __file__, str(theirs.fileno()), *command],
                env=env,
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=(theirs.fileno(), *pass_fds),
                start_new_session=True,
                check=True,
            )

    def wait(self, timeout_s: float | None = None) -> int | None:
        """The exit status, negative for a signal, or None if the command is still running."""
        if self._status is None and select.select([self._lifeline], [], [], timeout_s)[0]:
            with self._lifeline:
                self._status = int(self._lifeline.recv(16) or b"-9")
        return self._status

    def kill(self) -> None:
        """Kill the command and its descendants, and wait until they are gone."""
        if self._status is None:
            with suppress(OSError):  # The guardian has ended already.
                self._lifeline.shutdown(socket.SHUT_WR)
            self.wait()


def _guard(lifeline: socket.socket, command: list[str]) -> None:
    if sys.platform == "linux":  # Orphaned descendants, even in other sessions, become ours.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    lifeline.set_inheritable(False)
    try:
        process = subprocess.Popen(command, close_fds=False)
    except OSError as error:
        print(error, file=sys.stderr)
        lifeline.sendall(b"%d" % _NOT_FOUND)
        return
    while process.poll() is None and not select.select([lifeline], [], [], _POLL_S)[0]:
        pass
    while descendants := psutil.Process().children(recursive=True):
        for descendant in descendants:
            with suppress(psutil.NoSuchProcess):
                descendant.kill()
        process.wait()
        psutil.wait_procs(descendants, timeout=1)
    with suppress(OSError):  # Nobody may be left to hear it.
        lifeline.sendall(b"%d" % process.returncode)


# Forking makes the guardian an orphan. Ray kills a dying worker's children, which would leave the
# guardian no time for its work.
if __name__ == "__main__" and os.fork() == 0:
    _guard(socket.socket(fileno=int(sys.argv[1])), sys.argv[2:])
