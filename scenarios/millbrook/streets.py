"""What a town is laid out from. Lengths are in metres."""

from dataclasses import dataclass
from enum import Enum, auto

Verge = tuple[tuple[str, float], ...]
"""Type and width of the lanes outside the driving lanes, from the inside outwards."""


class Control(Enum):
    NONE = auto()
    LIGHTS = auto()
    ALL_STOP = auto()
    SIDE_STOP = auto()
    """The stem of a T stops, or at a crossroads the street with fewer lanes."""
    RAMP = auto()
    """A long, narrow junction where a ramp leaves or joins the highway."""


@dataclass(frozen=True)
class Junction:
    x: float
    y: float
    z: float
    control: Control = Control.NONE


@dataclass(frozen=True)
class Profile:
    """A street's cross-section, the same in each direction."""

    lanes: int
    lane_m: float
    verge: Verge
    speed_kmh: int
    centre_line: str = "broken"
    one_way: bool = False


@dataclass(frozen=True)
class Street:
    """Runs through the corners `via`, rounded to a radius.

    At evenly spaced places it lies `rises_m` above an even climb from end to end, and is level.
    A ramp starts or ends at the corner next to its highway junction.
    """

    start: Junction
    end: Junction
    profile: Profile
    via: tuple[tuple[float, float], ...] = ()
    radius_m: float = 0.0
    rises_m: tuple[float, ...] = ()
