"""Run by the evaluator's Python, 3.7 or later: runs the user's evaluator as its `__main__`.

    launcher.py EVALUATOR OPTION...           one run, which starts its own CARLA
    launcher.py --serve DESCRIPTOR EVALUATOR  runs on request, each against an emulator
    launcher.py --check AGENT EVALUATOR       only import both, and print what that showed as JSON

Nothing that drives or scores is changed. Commands that kill by name are never run, and two things
are reported that the evaluator is silent about: that ticks go on, and that its server has gone.

A server of runs imports the evaluator once, and keeps a town's route planners. Each run is a fork
of it, so that nothing of one route reaches the next, and its Traffic Manager opens no port.
"""

from __future__ import annotations

import ast
import atexit
import ctypes
import errno
import gzip
import importlib
import json
import os
import platform
import random
import re
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

HEARTBEAT = "ipad: the world ticks"
SERVER_GONE = "ipad: the server's processes have all ended"
KILL_REFUSED = "ipad: not run, since it kills processes by name:"
SERVER_SCRIPT = "CarlaUE4.sh"
CHECK, SERVE = "--check", "--serve"

_KILLS_BY_NAME = re.compile(
    r"\b(pkill|killall|clean_carla)\b|\b(xargs|grep|pgrep|pidof)\b.*\bkill\b|\bkill\b.*(\$\(|`)",
    re.DOTALL,
)
_PLANNER_SPACINGS_M = (1.0, 2.0)
"""The evaluator builds a route planner for each. In Town12 one takes a quarter of a minute."""
_LONGEST_PAUSE_S = 0.1

_STARTS_A_TRAFFIC_MANAGER = (
    ("Client", "get_trafficmanager"),
    ("Client", "apply_batch_sync"),
    ("Vehicle", "set_autopilot"),
)
_SYSTEM_CALLS = {
    "x86_64": (0xC000003E, 49, 50, 43, 288),
    "aarch64": (0xC00000B7, 200, 201, 202, 242),
}
"""By processor: Linux's number for it, then those of bind, listen, accept and accept4."""
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_CALL_AT, _PROCESSOR_AT = 0, 4
_ALLOW, _SKIP_WITH_ERRNO = 0x7FFF0000, 0x00050000
_SET_NO_NEW_PRIVS, _SET_SECCOMP, _FILTER_MODE = 38, 22, 2


def _text_of(command: Any) -> str:
    words = [command] if isinstance(command, (str, bytes, os.PathLike)) else command
    return " ".join(map(os.fsdecode, words))


def _guard_commands(*, emulated: bool) -> None:
    start, system = subprocess.Popen.__init__, os.system

    def is_refused(command: Any) -> bool:
        refused = bool(_KILLS_BY_NAME.search(_text_of(command)))
        if refused:
            print(KILL_REFUSED, _text_of(command))
        return refused

    def guarded_start(self: Any, args: Any, *positional: Any, **options: Any) -> None:
        if is_refused(args):
            start(self, "true", *positional, **options)
        elif SERVER_SCRIPT not in _text_of(args):
            start(self, args, *positional, **options)
        elif emulated:  # It only needs a process that it can kill at its end.
            start(self, ["sleep", "86400"], *positional, **{**options, "shell": False})
        else:  # The server's descendants inherit the pipe, which closes with the last of them.
            ours, theirs = os.pipe()
            options["pass_fds"] = (*options.get("pass_fds", ()), theirs)
            start(self, args, *positional, **options)
            os.close(theirs)
            threading.Thread(target=_report_closing, args=(ours,), daemon=True).start()

    subprocess.Popen.__init__ = guarded_start  # type: ignore[method-assign]
    os.system = lambda command: 0 if is_refused(command) else system(command)


def _report_closing(pipe: int) -> None:
    os.read(pipe, 1)
    os.write(sys.stdout.fileno(), f"\n{SERVER_GONE}\n".encode())


def _report_ticks() -> None:
    world = getattr(sys.modules.get("carla"), "World", None)
    if world is None:
        return
    tick, said_at = world.tick, 0.0

    def reported_tick(*arguments: Any, **options: Any) -> Any:
        nonlocal said_at
        frame = tick(*arguments, **options)
        if time.monotonic() - said_at > 1:
            said_at = time.monotonic()
            print(HEARTBEAT)
        return frame

    world.tick = reported_tick


def _stop_listening() -> None:
    """From now on this thread, and those that it starts, only pretend to open a port.

    It is a seccomp filter, which needs no privilege and leaves the process's other threads alone.
    """
    if sys.platform != "linux" or platform.machine() not in _SYSTEM_CALLS:
        raise OSError(f"this is {platform.system()} on {platform.machine()}")
    processor, bind, listen, accept, accept4 = _SYSTEM_CALLS[platform.machine()]
    steps = [(_LOAD, 0, 0, _PROCESSOR_AT), (_JUMP_IF_EQUAL, 1, 0, processor)]
    steps += [(_RETURN, 0, 0, _ALLOW), (_LOAD, 0, 0, _CALL_AT)]
    for call, error in ((bind, 0), (listen, 0), (accept, errno.EAGAIN), (accept4, errno.EAGAIN)):
        steps += [(_JUMP_IF_EQUAL, 0, 1, call), (_RETURN, 0, 0, _SKIP_WITH_ERRNO | error)]
    steps.append((_RETURN, 0, 0, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = ctypes.create_string_buffer(struct.pack("HP", len(steps), ctypes.addressof(code)))
    prctl = ctypes.CDLL(None, use_errno=True).prctl
    prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]
    if prctl(_SET_NO_NEW_PRIVS, 1, 0, 0, 0) or prctl(
        _SET_SECCOMP, _FILTER_MODE, ctypes.addressof(program), 0, 0
    ):
        raise OSError(f"the system refuses a seccomp filter: {os.strerror(ctypes.get_errno())}")


def _without_listening(call: Any) -> Any:
    """The result of `call()`, from a thread that cannot open a port."""
    with ThreadPoolExecutor(1) as thread:
        thread.submit(_stop_listening).result()
        return thread.submit(call).result()


def keep_traffic_managers_private() -> None:
    """Each would let the whole network steer its vehicles. Its own process needs no port for it.

    Raises:
        OSError: If that cannot be done, unless there is no network but loopback.
    """
    try:
        _without_listening(lambda: None)
    except OSError:
        if len(socket.if_nameindex()) > 1:
            raise
        return

    def confined(method: Any) -> Any:
        return lambda *given, **named: _without_listening(partial(method, *given, **named))

    for owner_name, name in _STARTS_A_TRAFFIC_MANAGER:
        if hasattr(sys.modules.get("carla"), owner_name):
            owner = getattr(sys.modules["carla"], owner_name)
            setattr(owner, name, confined(getattr(owner, name)))


def _shorten_pauses(evaluator: Path) -> None:
    """Its own pauses wait for a server, and the emulator is there already."""
    sleep = time.sleep

    def shortened(seconds: Any) -> None:
        is_its_own = sys._getframe(1).f_code.co_filename == str(evaluator)
        sleep(min(seconds, _LONGEST_PAUSE_S) if is_its_own else seconds)

    time.sleep = shortened


def _import_for(evaluator: Path) -> ast.Module:
    """Run the evaluator's import statements alone, and return all its source."""
    sys.path[0] = str(evaluator.parent)
    source = ast.parse(evaluator.read_bytes())
    imports = ast.parse("")
    imports.body = [node for node in source.body if isinstance(node, (ast.Import, ast.ImportFrom))]
    exec(compile(imports, str(evaluator), "exec", dont_inherit=True), {})
    return source


def _run(evaluator: Path, source: ast.Module, options: list[str]) -> None:
    """Its search for free ports is left out: they are ours, and the emulator holds one already."""
    source.body = [node for node in source.body if getattr(node, "name", "") != "find_free_port"]
    module = sys.modules["__main__"] = type(sys)("__main__")
    vars(module).update(__file__=str(evaluator), find_free_port=lambda port: port)
    sys.argv = [str(evaluator), *options]
    exec(compile(source, str(evaluator), "exec", dont_inherit=True), vars(module))


class _RoutePlanners:
    """Makes CARLA's `GlobalRoutePlanner` take a graph that was built before the fork."""

    def __init__(self) -> None:
        self._town = ""
        self._built: dict[float, Any] = {}
        module = sys.modules.get("agents.navigation.global_route_planner")
        self._class = getattr(module, "GlobalRoutePlanner", None)
        if self._class is None:
            return
        build = self._class.__init__

        def reuse(planner: Any, wmap: Any, sampling_resolution: float) -> None:
            if wmap.name.rpartition("/")[2] == self._town and sampling_resolution in self._built:
                vars(planner).update(vars(self._built[sampling_resolution]))
            else:
                build(planner, wmap, sampling_resolution)

        self._class.__init__ = reuse

    def prepare(self, town: str, file: str) -> None:
        if self._class is None or town == self._town:
            return
        self._town, self._built = town, {}
        with (gzip.open if file.lower().endswith(".gz") else open)(file, "rb") as opened:
            roads = sys.modules["carla"].Map(
                f"Carla/Maps/{town}", opened.read().decode("utf-8-sig", errors="replace")
            )
        self._built = {
            spacing_m: self._class(roads, spacing_m) for spacing_m in _PLANNER_SPACINGS_M
        }


def _serve(channel: socket.socket, evaluator: Path) -> None:
    """For each line of JSON, make one run and answer with its exit status."""
    source = _import_for(evaluator)
    _report_ticks()
    keep_traffic_managers_private()
    planners = _RoutePlanners()
    for line in channel.makefile():
        request = json.loads(line)
        with Path(request["log"]).open("ab") as log:
            os.dup2(log.fileno(), sys.stdout.fileno())
            os.dup2(log.fileno(), sys.stderr.fileno())
        planners.prepare(request["town"], request["town_file"])
        child = os.fork()
        if not child:
            channel.close()
            os._exit(_run_requested(evaluator, source, request))
        status = os.waitpid(child, 0)[1]
        with suppress(ProcessLookupError):
            os.killpg(child, signal.SIGKILL)  # What the agent has left behind.
        code = os.WEXITSTATUS(status) if os.WIFEXITED(status) else -os.WTERMSIG(status)
        channel.sendall(b"%d" % code)


def _run_requested(evaluator: Path, source: ast.Module, request: dict[str, Any]) -> int:
    os.setsid()
    os.environ.update(request["variables"])
    random.seed(request["seed"])  # The evaluator seeds only its own generator.
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(request["seed"] % 2**32)
    _shorten_pauses(evaluator)
    try:
        _run(evaluator, source, request["options"])
    except SystemExit as ending:
        return int(bool(ending.code))
    except BaseException:
        traceback.print_exc()
        return 1
    finally:
        atexit._run_exitfuncs()
    return 0


def _check(agent: Path, evaluator: Path) -> dict[str, Any]:
    found: dict[str, Any] = {"python": sys.version_info[:2], "problem": None, "client": None}
    try:
        _import_for(evaluator)
        sys.path.insert(0, str(agent.parent))
        if not hasattr(importlib.import_module(agent.stem), "get_entry_point"):
            raise ImportError(f"{agent} has no get_entry_point, so it is no leaderboard agent")
        # This method came with 0.9.16. Asking a client for its version would need a server.
        vehicle = getattr(sys.modules.get("carla"), "Vehicle", None)
        found["client"] = "0.9.16" if hasattr(vehicle, "get_telemetry_data") else "0.9.15"
    except Exception as error:
        found["problem"] = f"{type(error).__name__}: {error}"
        found["missing"] = error.name if isinstance(error, ModuleNotFoundError) else None
    try:
        keep_traffic_managers_private()
    except OSError as error:
        found["exposed"] = str(error)
    return found


def _main(arguments: list[str]) -> None:
    _guard_commands(emulated=arguments[0] == SERVE)
    if arguments[0] == CHECK:
        print(f"\n{json.dumps(_check(Path(arguments[1]), Path(arguments[2])))}")
    elif arguments[0] == SERVE:
        _serve(socket.socket(fileno=int(arguments[1])), Path(arguments[2]))
    else:
        source = _import_for(Path(arguments[0]))
        _report_ticks()
        _run(Path(arguments[0]), source, arguments[1:])


if __name__ == "__main__":
    _launcher = sys.modules[__name__]  # Kept alive, once the evaluator has taken its name.
    _main(sys.argv[1:])
