"""A known-answer test of the numeric libraries, for the start of a long scoring run."""

from __future__ import annotations

from importlib.metadata import version

import numpy as np

from ipad_sim.core.errors import InputError
from ipad_sim.core.scene import STATE_SIZE, VX, Polygons, RoadMap, Scene, Tracks
from ipad_sim.core.vehicle import PACIFICA
from ipad_sim.replay.rules import PDMS
from ipad_sim.replay.tracker import resample, simulate

_LIBRARIES = ("numpy", "numba", "scipy", "shapely")
_SPEED_MPS = 10.0
# The last x, y, heading and speed that NAVSIM v1.1 simulates for the two plans below.
_OFFICIAL_ENDS = ((40.0, 0.0, 0.0, 10.0), (25.460319761, 1.864624963, 0.200772596, 3.086925281))
_TOLERANCE = 1e-6


def check_numerics() -> dict[str, str]:
    """Simulate a straight plan and a braking turn. Return the libraries' versions, to record.

    Raises:
        InputError: If either ends away from where the official code puts it.
    """
    times = np.arange(1, 9) * 0.5
    straight = np.stack([_SPEED_MPS * times, 0 * times, 0 * times], axis=-1)
    turning = np.stack([_SPEED_MPS * times - times**2, times**2 / 8, times / 20], axis=-1)
    ego_state = np.zeros(STATE_SIZE)
    ego_state[VX] = _SPEED_MPS
    scene = Scene(
        RoadMap(Polygons.from_outlines([]), np.empty(0, np.uint8)),
        PACIFICA,
        ego_state,
        Tracks(np.empty((0, 0, 3)), np.empty((0, 2)), np.empty(0, np.bool_), np.empty(0)),
        PDMS.step_s,
    )
    paths = resample(scene, np.stack([straight, turning]), 0.5, PDMS)
    error = np.abs(simulate(scene, paths, PDMS)[:, -1, : VX + 1] - _OFFICIAL_ENDS).max()
    versions = {library: version(library) for library in _LIBRARIES}
    if not error < _TOLERANCE:
        raise InputError(
            f"The scorer's self-test is off by {error:g} with {versions}, so scores would be "
            "wrong. Install another build of NumPy or Numba."
        )
    return versions
