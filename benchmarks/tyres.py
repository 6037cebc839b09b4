"""Fit the tyres of `ipad_sim.world.lag` to drives logged in CARLA, and measure those in use.

Each drive keeps to a straight lane, from rest up to 33 m/s, and its steering weaves. A car of ours
is given the logged speed and steering at every step. A recorded clip, with larger steering at
10 Hz, is left out of the fit.
"""

import argparse
import gzip
import json
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from ipad_sim.core.geometry import rotate
from ipad_sim.core.vehicle import LINCOLN_MKZ, STEP_S, Control
from ipad_sim.maps import load_town
from ipad_sim.world.actors import Body
from ipad_sim.world.lag import FITTED_TYRES, Lag, Tyres
from ipad_sim.world.simulation import Simulation
from ipad_sim.world.state import ActorKind

CAR = Body(ActorKind.CAR, (LINCOLN_MKZ.length_m, 1.84, 1.49))
OFF_THE_MAP = (-1e5, -1e5, 0.0)
DROPPING_STEPS = 14
WEIGHTS = np.array([[1.0], [1 / 3]])
"""A yaw rate of 1 rad/s counts as much as 3 m/s sideways, which is what it does to the far axle."""
CLIP_STEP_S, CLIP_SUBSTEPS = 0.1, 10


def motion(poses, step_s=STEP_S):
    """(2, N - 1): the yaw rate and the sideways speed between poses (N, 3)."""
    steps, headings = np.diff(poses, axis=0), (poses[1:, 2] + poses[:-1, 2]) / 2
    return np.array([steps[:, 2], rotate(steps[:, :2], -headings)[:, 1]]) / step_s


def replay(lag, speeds_mps, steers, step_s=STEP_S):
    """The `motion` of a car of ours that is given these, one for each step."""
    simulation = Simulation(load_town("Millbrook"), step_s=step_s, lag=lag)
    car = simulation.spawn(CAR, OFF_THE_MAP, 0.0)
    poses = [car.pose]
    for speed_mps, steer in zip(speeds_mps, steers, strict=True):
        car.speed_mps = max(speed_mps, 0.0)
        car.drive(Control(steer, 0.4, 0.0))
        simulation.step()
        poses.append(car.pose)
    poses = np.array(poses)
    poses[:, 2] = np.unwrap(poses[:, 2])
    return motion(poses, step_s)


def load_drives(reference):
    """Each drive's speeds, steering and `motion`. A mirror changes nothing, so all stay CARLA's."""
    logs = json.loads(gzip.decompress((reference / "carla/dynamics/ego_logs.json.gz").read_bytes()))
    for log in logs.values():
        headings = np.unwrap(np.radians(np.ravel(log["ego_rotations"])))
        poses = np.column_stack([np.array(log["ego_locations"])[:, :2], headings])
        speeds_mps = np.array(log["ego_speeds"]) / 3.6
        steers = np.array(log["ego_controls"])[:-1, 0]
        yield (speeds_mps[1:] + speeds_mps[:-1]) / 2, steers, motion(poses)


def errors(tyres, drives):
    """(2, N): our `motion` less CARLA's. Without tyres, that of the kinematic bicycle."""
    return np.hstack(
        [
            (replay(tyres and Lag(tyres), speeds_mps, steers) - logged)[:, DROPPING_STEPS:]
            for speeds_mps, steers, logged in drives
        ]
    )


def clip_errors(tyres, reference):
    """Our yaw rate less CARLA's, in the clip's frames that steer. Each notes the step before it."""
    files = sorted(reference.glob("carla/dataset/*/anno/*.json.gz"))
    frames = [json.loads(gzip.decompress(file.read_bytes())) for file in files]
    speeds_mps, steers = (np.array([each[key] for each in frames]) for key in ("speed", "steer"))
    logged = np.array([each["angular_velocity"][2] for each in frames])
    held = speeds_mps.repeat(CLIP_SUBSTEPS), steers.repeat(CLIP_SUBSTEPS)
    rates, _ = replay(tyres and Lag(tyres), *held, CLIP_STEP_S / CLIP_SUBSTEPS)
    return (rates[CLIP_SUBSTEPS - 1 :: CLIP_SUBSTEPS] - logged)[np.abs(steers) > 0.05]


def rms(values):
    return np.sqrt(np.mean(values**2, axis=-1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reference", type=Path, default=Path("../shared/reference"))
    reference = parser.parse_args().reference
    drives = list(load_drives(reference))
    fit = least_squares(
        lambda values: (WEIGHTS * errors(Tyres(*values), drives)).ravel(),
        [1.0, 100.0, 100.0],
        x_scale=[1.0, 100.0, 100.0],
        diff_step=1e-3,
        ftol=1e-4,
    )
    print("Fitted:", Tyres(*fit.x.round(2).tolist()))
    print("In use:", FITTED_TYRES)
    print("Errors     yaw rate, rad/s  sideways, m/s  the clip's yaw rate, rad/s")
    for name, tyres in (("Bicycle", None), ("With lag", FITTED_TYRES)):
        yaw, sideways = rms(errors(tyres, drives))
        print(f"{name:10} {yaw:15.4f} {sideways:14.4f} {rms(clip_errors(tyres, reference)):27.3f}")


if __name__ == "__main__":
    main()
