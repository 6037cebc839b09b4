"""What a job may ask of the process that it runs in: its files, and a watched planner."""

import functools
import hashlib
import os
import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from types import ModuleType
from weakref import WeakKeyDictionary

import numpy as np

from ipad_eval.runner.clocks import PLANNER_TIMEOUT_S, Activity, Clocks
from ipad_eval.runner.messages import summary
from ipad_eval.runner.planner_files import Digests, FileTracker, digest_now, first_difference
from ipad_eval.runner.planners import PlannerSpec
from ipad_sim.core.errors import InputError, PlannerError
from ipad_sim.core.planning import Observation, Plan, Planner, checked_answer
from ipad_sim.core.vehicle import Control

_LEAST_IMPORT_TIMEOUT_S = 15.0
"""Loading one of torch's libraries can take seconds, however quickly the planner answers."""

_read_when_loading: WeakKeyDictionary[ModuleType, Digests] = WeakKeyDictionary()
"""A module that is imported already does not open its files again."""


class PlannerChanged(InputError):
    """A file of the planner's is no longer what the run began with."""

    @classmethod
    def in_file(cls, name: str) -> "PlannerChanged":
        return cls(f"{name}: changed during the run. Run from a copy of the planner's files.")


class Interrupted(BaseException):
    """Ends a call that has hung. Not an `Exception`, so a planner's handlers let it through."""


class Worker:
    """One process's share of a job.

    Attributes:
        slot: From 0 to the number of workers less one. A replacement keeps the slot.
        device: `cpu` or `cuda`.
        cleanup: Closed when the worker ends in an orderly way.
    """

    def __init__(
        self,
        slot: int,
        device: str,
        copies: Mapping[Path, Path],
        clocks: Clocks,
        planner_timeout_s: float = PLANNER_TIMEOUT_S,
    ) -> None:
        self.slot = slot
        self.device = device
        self.clocks = clocks
        self.cleanup = ExitStack()
        self._copies = copies
        self._planner_timeout_s = planner_timeout_s
        self._pid = os.getpid()
        self._our_folder = self._planners_folder = Path.cwd()
        self.cleanup.callback(os.chdir, self._our_folder)
        self._tracker = FileTracker(on_import=clocks.note_progress)
        self._tracking = False
        self._hashed: dict[str, str] = {}
        self._unreported: Digests = {}
        self._plans = b""

    def local(self, path: Path) -> Path:
        """Where one of the job's `inputs`, or a file within one, is on this node."""
        return _moved(path, self._copies)

    def load_planner(self, spec: PlannerSpec) -> Planner:
        """Load a planner whose calls are timed, and whose errors are told from ours."""
        _seed_global_generators(0)
        planner = self._load_class(spec) if spec.is_class else spec.load(self.device, self.local)
        if torch := sys.modules.get("torch"):
            self.cleanup.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)  # The order of a sum, and so its value, depends on threads.
        plan, reset = planner.plan, planner.reset

        @functools.wraps(plan)
        def watched_plan(observation: Observation) -> Plan | Control:
            with self.planner_call():
                answer = checked_answer(plan(observation))
            if spec.is_class:
                numbers = (
                    np.append(answer.poses, answer.dt_s) if isinstance(answer, Plan) else answer
                )
                answered = np.array(numbers).tobytes()
                self._plans = hashlib.sha256(self._plans + answered).digest()
            return answer

        @functools.wraps(reset)
        def watched_reset(seed: int) -> None:
            _seed_global_generators(seed)
            with self.planner_call():
                reset(seed)

        # Shadowing the methods, unlike a wrapper, keeps the planner's class and other methods.
        self.cleanup.enter_context(_shadowing(planner, plan=watched_plan, reset=watched_reset))
        return planner

    def check_planner_files(self, spec: PlannerSpec) -> None:
        """For a planner that another process loads: stop the run if its known files changed."""
        self._check_unchanged({**spec.read, **spec.hashed})
        self._unreported.update({**spec.named, **spec.read})

    @contextmanager
    def planner_call(self) -> Iterator[None]:
        """Apply the planner's time limit to a block, and blame the planner for its errors."""
        try:
            with self._planners_code(Activity.IN_PLANNER, self._planner_timeout_s):
                yield
        except (KeyboardInterrupt, Interrupted):
            raise
        except BaseException as error:
            raise PlannerError(summary(error)) from error

    def take_plans(self) -> str:
        """A digest of the planner's answers since the last call."""
        plans, self._plans = self._plans, b""
        return plans.hex()[:16]

    def take_planner_files(self) -> Digests:
        """What the planner has read since the last call, besides the files in its hash."""
        self._note(self._tracker.news())
        files, self._unreported = self._unreported, {}
        return files

    def _load_class(self, spec: PlannerSpec) -> Planner:
        self._tracking, limit_s = True, self._planner_timeout_s
        with self._planners_code(Activity.MAKING_PLANNER, max(limit_s, _LEAST_IMPORT_TIMEOUT_S)):
            module = spec.import_module(self.local)
        _seed_global_generators(0)  # Now for torch too.
        with self._planners_code(Activity.MAKING_PLANNER, limit_s):
            planner = spec.load(self.device, self.local)
        read = {} if module is None else _read_when_loading.setdefault(module, {})
        read.update(self._tracker.news())
        self._hashed.update(spec.hashed)
        self._check_unchanged(spec.hashed)
        self._unreported.update(spec.named)
        self._note(read)
        return planner

    def _check_unchanged(self, known: Mapping[str, str | None]) -> None:
        now = {name: digest_now(str(self.local(Path(name)))) for name in known}
        if name := first_difference(known, now):
            raise PlannerChanged.in_file(name)

    def _note(self, found: Digests) -> None:
        origins = {copy: origin for origin, copy in self._copies.items()}
        found = {str(_moved(Path(name), origins)): digest for name, digest in found.items()}
        if name := first_difference(self._hashed, found):
            raise PlannerChanged.in_file(name)
        self._unreported.update({name: found[name] for name in found.keys() - self._hashed.keys()})

    @contextmanager
    def _planners_code(self, activity: Activity, limit_s: float) -> Iterator[None]:
        """The planner has a working folder of its own, and a child that it forks stays inside."""
        if self.clocks.activity >= Activity.MAKING_PLANNER:  # It calls one of its own methods.
            yield
            return
        watching = self._tracker.watching(loading=activity is Activity.MAKING_PLANNER)
        with self.clocks.timing(activity, limit_s), watching if self._tracking else nullcontext():
            os.chdir(self._planners_folder)
            try:
                yield
            finally:
                if os.getpid() != self._pid:
                    _end_forked_child(sys.exc_info()[1])
                self._planners_folder = self._our_folder
                with suppress(FileNotFoundError):  # It has removed the folder that it was in.
                    self._planners_folder = Path.cwd()
                os.chdir(self._our_folder)


@contextmanager
def _shadowing(planner: Planner, **methods: object) -> Iterator[None]:
    """The planner may be the caller's, so it is left as it was found."""
    own = {name: value for name, value in vars(planner).items() if name in methods}
    vars(planner).update(methods)
    try:
        yield
    finally:
        for name in methods.keys() - own.keys():
            vars(planner).pop(name, None)
        vars(planner).update(own)


def _end_forked_child(error: BaseException | None) -> None:
    """It must not go on as a second worker. Its parent may be waiting for its status."""
    if isinstance(error, InputError):  # While the planner is made, its errors come wrapped.
        error = error.__cause__
    status = error.code if isinstance(error, SystemExit) else error
    os._exit(status if isinstance(status, int) else int(status is not None))


def _moved(path: Path, places: Mapping[Path, Path]) -> Path:
    for old in (path, *path.parents):
        if old in places:
            return places[old] / path.relative_to(old)
    return path


def _seed_global_generators(seed: int) -> None:
    """Keep a planner that draws from them from depending on what its worker ran before."""
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)
