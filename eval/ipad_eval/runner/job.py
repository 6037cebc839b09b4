"""What a job is made of, and how its items can end."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ipad_eval.runner.clocks import PLANNER_TIMEOUT_S
from ipad_eval.runner.messages import without_controls

if TYPE_CHECKING:  # The command line's help reads this module, and should not wait for NumPy.
    from ipad_eval.runner.worker import Worker


@dataclass(frozen=True)
class Item:
    """One unit of work, such as a route with a seed.

    Attributes:
        id: Unique within the run. Messages name the item by it.
        payload: Anything picklable that the job needs.
        cost: Expected time in any unit. Costly items start first; equal ones keep their order.
        deadline_s: Wall time after which an attempt counts as hung.
        files: If the run's folder lacks one of these, the item is done again.
    """

    id: str
    payload: Any = None
    cost: float = 1.0
    deadline_s: float = 3600.0
    files: tuple[str, ...] = ()


@dataclass(frozen=True)
class Outcome:
    """What a worker returns for an item.

    Attributes:
        result: JSON values; NumPy's are converted.
        files: Content by path relative to the run's folder. They are stored before the result.
    """

    result: Mapping[str, Any]
    files: Mapping[str, bytes] = field(default_factory=dict)


class Job(ABC):
    """A picklable description of work. Its class must be importable on the workers."""

    def inputs(self) -> Sequence[Path]:
        """Files and folders to send to a cluster's nodes, where `Worker.local` finds them."""
        return ()

    def is_current(self, item: Item, result: Mapping[str, Any]) -> bool:
        """Whether a stored result came from the item's present data. If not, it is done again."""
        return True

    @abstractmethod
    def start(self, worker: Worker) -> Callable[[Item], Outcome | Failure]:
        """Set one worker up, and return the function that does an item.

        An exception here stops the run. One from the function fails only that item: `InputError`
        and a planner's exceptions for good, and any other until a retry succeeds. The function
        may also return a `Failure` of its own making.
        """


@dataclass(frozen=True)
class Execution:
    """Where a job runs. None of this changes its results, so a resumed run may differ in it.

    Attributes:
        workers: 0 runs in this process. None is one per core, or a few per GPU.
        address: Of an existing Ray cluster.
        device: `cpu`, or `cuda` to give each worker a share of a GPU.
        planner_timeout_s: Longest time for one call to a planner, or for making it.
        lent_planner: The planner is the caller's object, which no other process can make.
    """

    workers: int | None = None
    address: str | None = None
    device: str = "cpu"
    planner_timeout_s: float = PLANNER_TIMEOUT_S
    lent_planner: bool = False


class Fault(str, Enum):
    """Whose fault a failed attempt was."""

    PLANNER = "planner"
    INPUT = "input"
    INFRASTRUCTURE = "infrastructure"


@dataclass(frozen=True)
class Failure:
    """An attempt that gave no result.

    Attributes:
        message: One sentence.
        stack: Where the worker was, if known.
        transient: Whether another attempt may succeed.
    """

    fault: Fault
    message: str
    stack: str = ""
    transient: bool = False

    def __post_init__(self) -> None:
        for name in ("message", "stack"):  # They quote planners, and reach terminals.
            object.__setattr__(self, name, without_controls(getattr(self, name)))


@dataclass(frozen=True)
class Attempt:
    """A worker's reply: the job's answer, and what the runner saw of the planner meanwhile.

    Attributes:
        plans: A digest of the answers of a `module:Class` planner; empty if none was asked.
        planner_files: What it has read that this worker has not reported yet. See `planner_files`.
    """

    item_id: str
    answer: Outcome | Failure
    plans: str = ""
    planner_files: Mapping[str, str | None] = field(default_factory=dict)
