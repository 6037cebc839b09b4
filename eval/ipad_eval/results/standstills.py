"""Finding the stop that kept a drive from its goal."""

import numpy as np

from ipad_sim.core.arrays import Floats
from ipad_sim.episode.circumstances import Standstill

STANDING_MPS = 0.5
STILL_M = 1.0
"""A car that gets no further than this has not moved."""

_CREEPING_M = 10.0
_LONG_S = 20.0
_MOST_OF_THE_WAIT = 0.6


def find_standstill(times_s: Floats, points: Floats, speeds_mps: Floats) -> Standstill | None:
    """The long stop that a drive ended in, or else one that took most of its time.

    Args:
        times_s: (T,).
        points: (T, 2), where the ego was.
        speeds_mps: (T,).
    """
    standing = np.abs(speeds_mps) < STANDING_MPS
    to_end_m = np.linalg.norm(points - points[-1], axis=1)
    furthest_m = np.maximum.accumulate(to_end_m[::-1])[::-1]

    def standstill(first: int, last: int) -> Standstill:
        return Standstill(
            time_s=float(times_s[first]),
            until_s=float(times_s[last]) if last < len(times_s) - 1 else None,
            crept_m=round(float(np.linalg.norm(points[last] - points[first])), 1),
            set_off=bool(np.linalg.norm(points[first] - points[0]) >= STILL_M),
        )

    still, creeping = (standing & (furthest_m < reach_m) for reach_m in (STILL_M, _CREEPING_M))
    still_s, creeping_s = (
        np.ptp(times_s[each.argmax() :]) * each.any() for each in (still, creeping)
    )
    if creeping_s >= _LONG_S:
        chosen = still if still_s >= _MOST_OF_THE_WAIT * creeping_s else creeping
        return standstill(int(chosen.argmax()), len(times_s) - 1)

    starts, ends = np.flatnonzero(np.diff(standing, prepend=False, append=False)).reshape(-1, 2).T
    waits_s = times_s[ends - 1] - times_s[starts]
    if waits_s.max(initial=0) < max(_LONG_S, times_s[-1] / 3):
        return None
    return standstill(int(starts[waits_s.argmax()]), int(ends[waits_s.argmax()]) - 1)
