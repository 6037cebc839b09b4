"""Fit the ego's pedal tables to drives logged in CARLA, and measure the tables in use.

Each drive holds one throttle from rest, then brakes fully. The logged controls are not the applied
ones: they read full throttle in every drive and full brake while the car still gains speed. The
throttle in each drive's name is, which the first figures printed show.
"""

import argparse
import gzip
import json
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from ipad_sim.core.dynamics import BRAKE_SPEEDS_MPS, DRIVE_SPEEDS_MPS, FITTED, PedalTables
from ipad_sim.core.vehicle import STEP_S

DRIVE_STEPS, BRAKE_STEPS = 20, 5
LEAST_RESISTANCE_MPS2 = 0.2


def load_drives(reference):
    """By named throttle: speeds in m/s from moving off, and the logged throttle and brake."""
    logs = json.loads(gzip.decompress((reference / "carla/dynamics/ego_logs.json.gz").read_bytes()))
    drives = {}
    for name, log in logs.items():
        speeds = np.array(log["ego_speeds"]) / 3.6
        start = 5 + np.argmax(speeds[5:] > 0.3)  # The car is first dropped onto the road.
        controls = np.array(log["ego_controls"])[start:, 1:]
        drives[float(name.removeprefix("throttle_"))] = speeds[start:], controls
    return drives


def windows(drives):
    """Rows of throttle, brake, first speed and last speed: while driving, and while braking."""
    driving, braking = [], []
    for throttle, (speeds, _) in drives.items():
        peak = speeds.argmax()
        stride = max(peak // 150, 4)  # Keeps the one long, slow drive from outweighing the rest.
        for i in range(0, peak - DRIVE_STEPS, stride):
            driving.append((throttle, 0.0, speeds[i], speeds[i + DRIVE_STEPS]))
        steady = peak + np.argmax(np.diff(speeds[peak:]) < -3 * STEP_S)
        for i in range(steady, len(speeds) - BRAKE_STEPS):
            braking.append((0.0, 1.0, speeds[i], speeds[i + BRAKE_STEPS]))
    return np.array(driving), np.array(braking)


def errors(tables, rows, steps):
    """Simulated less logged speed at the end of each window."""
    throttle, brake, speed, logged = rows.T
    for _ in range(steps):
        push = np.interp(speed, DRIVE_SPEEDS_MPS, tables.drive) * throttle**2
        push -= np.interp(speed, DRIVE_SPEEDS_MPS, tables.resistance)
        push -= np.interp(speed, BRAKE_SPEEDS_MPS, tables.braking) * brake
        speed = np.maximum(speed + push * STEP_S, 0.0)
    return speed - logged


def fit(driving, braking):
    knots = len(DRIVE_SPEEDS_MPS)

    def tables(values):
        return PedalTables(*(tuple(part.tolist()) for part in np.split(values, [knots, 2 * knots])))

    def residuals(values):
        return np.concatenate(
            [
                errors(tables(values), driving, DRIVE_STEPS),
                errors(tables(values), braking, BRAKE_STEPS),
            ]
        )

    guess = np.repeat([6.0, 1.0, 8.0], [knots, knots, len(BRAKE_SPEEDS_MPS)])
    return tables(least_squares(residuals, guess, bounds=(LEAST_RESISTANCE_MPS2, 30)).x.round(2))


def rms(values):
    return float(np.sqrt(np.mean(values**2)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reference", type=Path, default=Path("../shared/reference"))
    drives = load_drives(parser.parse_args().reference)

    print("name  logged throttle, first 2 s  speed after 2 s  gains speed under logged brake")
    for throttle, (speeds, controls) in drives.items():
        gaining = ((controls[:-1, 1] == 1) & (np.diff(speeds) > 0)).sum() * STEP_S
        logged = controls[:40, 0].mean()
        print(f"{throttle:4}  {logged:26.2f}  {speeds[40]:11.1f} m/s  {gaining:28.1f} s")

    driving, braking = windows(drives)
    print("\nFitted:", fit(driving, braking))
    print("In use:", FITTED)
    print(f"Speed error after 1 s of throttle: {rms(errors(FITTED, driving, DRIVE_STEPS)):.2f} m/s")
    print(f"After 0.25 s of braking: {rms(errors(FITTED, braking, BRAKE_STEPS)):.2f} m/s")
    held_out = [
        errors(fit(driving[~own], braking), driving[own], DRIVE_STEPS)
        for own in (driving[:, 0] == throttle for throttle in drives)
    ]
    print(f"After 1 s, each drive left out of its fit: {rms(np.concatenate(held_out)):.2f} m/s")


if __name__ == "__main__":
    main()
