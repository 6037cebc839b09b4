"""What surrounded an infraction or a long stop: the facts that plain causes are made of."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum


class Course(str, Enum):
    """What another actor was doing, as seen from the ego."""

    PARKED = "parked"
    STANDING = "standing"
    SAME_WAY = "same way"
    ONCOMING = "oncoming"
    FROM_LEFT = "from the left"
    FROM_RIGHT = "from the right"


class Side(str, Enum):
    """Of the ego."""

    FRONT = "front"
    REAR = "rear"
    LEFT = "left"
    RIGHT = "right"


class Place(str, Enum):
    """Where the ego stood, if no actor was standing in its way."""

    LIGHT = "light"
    LIGHT_THAT_WAS_GREEN = "light that was green"
    STOP_SIGN = "stop sign"
    JUNCTION = "junction"
    CLEAR_ROAD = "clear road"


@dataclass(frozen=True)
class Party:
    """Another actor. Its id and kind are as in an `Event`."""

    id: int
    kind: str
    course: Course


@dataclass(frozen=True)
class Approach:
    """The moment before an infraction.

    Attributes:
        speed_mps: The ego's.
        party: What it then collided with, on its `side`.
    """

    speed_mps: float
    party: Party | None = None
    side: Side | None = None


@dataclass(frozen=True)
class Standstill:
    """The long stop that cost a drive its goal.

    Attributes:
        until_s: When it drove on; None if it never did.
        crept_m: How far it got meanwhile.
        set_off: Whether it had left the start.
        behind: What stood in its way.
    """

    time_s: float
    until_s: float | None
    crept_m: float
    set_off: bool
    behind: Party | None = None
    place: Place | None = None
