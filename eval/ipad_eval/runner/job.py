"""What a job is made of, and how its items can end."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ipad_eval.runner.worker import Worker

PLANNER_TIMEOUT_S = 60.0
SET_UP_TIMEOUT_S = 900.0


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
        planner_timeout_s: Longest time for one call to a planner.
    """

    workers: int | None = None
    address: str | None = None
    device: str = "cpu"
    planner_timeout_s: float = PLANNER_TIMEOUT_S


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
