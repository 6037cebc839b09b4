"""The process in which a NAVSIM agent runs, as its parent sees it."""

import json
import subprocess
import sys
import weakref
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from ipad_sim.core.errors import InputError

_HOST = Path(__file__).with_name("bridge") / "navsim_host.py"
_EXIT_WAIT_S = 5.0
_STANDARD_ERROR = 2


class AgentError(Exception):
    """What the agent raised, or how its process ended."""


class AgentProcess:
    """Ends when it is dropped, when a request is interrupted, or when this process dies."""

    def __init__(self, python: str) -> None:
        self._connection, theirs = Pipe()
        sys.stdout.flush()
        try:
            self._process = subprocess.Popen(
                [Path(python).expanduser(), _HOST, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=_STANDARD_ERROR,
                pass_fds=[theirs.fileno()],
            )
        except OSError as error:
            raise InputError(f"python={python} cannot be run: {error.strerror}.") from None
        finally:
            theirs.close()
        self._end = weakref.finalize(self, _end, self._process)

    @property
    def is_alive(self) -> bool:
        return self._end.alive

    def ask(self, do: str, images: Sequence[bytes] | None = None, **request: Any) -> dict[str, Any]:
        """Call a method of the host, and wait for its answer."""
        if images is not None:
            request["images"] = len(images)
        try:
            for message in (json.dumps({"do": do, **request}).encode(), *(images or ())):
                self._connection.send_bytes(message)
            answer: dict[str, Any] = json.loads(self._connection.recv_bytes())
        except (EOFError, ConnectionError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_WAIT_S)
            self._end()
            raise AgentError(f"Its process ended with status {self._process.returncode}.") from None
        except BaseException:  # The answer that is still due would be taken for the next one's.
            self._end()
            raise
        for name in answer.pop("read"):
            with suppress(OSError):  # What a planner opens is part of its identity in a run.
                if Path(name).is_file():
                    Path(name).open("rb").close()
        if "error" in answer:
            try:
                raise AgentError(answer["stack"])
            except AgentError:  # The agent's own stack is then shown with ours.
                raise AgentError(answer["error"])  # noqa: B904
        return answer


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()
