"""A planner that the caller has made already, and that may change between calls."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from ipad_eval.runner.contents import Unreadable, digest_of_contents
from ipad_eval.runner.planners import PlannerSpec
from ipad_eval.runner.store import MANIFEST, Run, cannot_resume
from ipad_sim.core.planning import Planner, check_declarations

_OBJECT = " object>"

_came_from: dict[str, set[str]] = {}
"""By the digest of a planner as a run left it, those that it had before its runs.

A planner's memory of its last route changes its contents, and leaves it the same planner.
"""


@dataclass(frozen=True)
class PlannerObject(PlannerSpec):
    """Stands where a run has a named planner. Its hash is of the object's contents."""

    planner: Planner

    @property
    def is_class(self) -> bool:
        return True

    def load(self, device: str = "cpu", local: Callable[[Path], Path] = Path) -> Planner:
        return self.planner


def names_an_object(command: Sequence[str]) -> bool:
    """Whether a command's words name a planner object, which no command can run."""
    return any(flag == "--planner" and name.endswith(_OBJECT) for flag, name in pairwise(command))


@contextmanager
def lent(planner: Planner, out: Path) -> Iterator[PlannerObject]:
    """The planner, for a run in `out` within the block. Another planner's folder is refused."""
    check_declarations(planner)
    name, stored = f"<{type(planner).__name__}{_OBJECT}", _planner_of_results_in(out)
    try:
        digest = digest_of_contents(planner)
    except Unreadable as error:
        digest = secrets.token_hex(32)  # Nothing shows it to be the planner of any other run.
        difference = f"this object holds a {error}, in which a change cannot be seen"
    else:
        difference = "this object differs in its weights, attributes or code, or in their globals"
    own = {digest, *_came_from.get(digest, ())}
    if stored is not None and stored not in own:
        raise cannot_resume(out, f"results that may be another planner's: {difference}")
    try:
        yield PlannerObject(name, (), None, (), {}, stored or digest, planner)
    finally:
        with suppress(Unreadable):
            _came_from.setdefault(digest_of_contents(planner), set()).update(own)


def _planner_of_results_in(out: Path) -> str | None:
    if not (out / MANIFEST).is_file():
        return None
    run = Run.read(out)
    return run.identity.get("planner") if run.has_records else None
