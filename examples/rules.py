"""A rule-based planner: follow the route at the limit, and stop for what is in the way.

ipad drive --planner examples.rules:Rules --out runs/rules
ipad score --planner examples.rules:Rules --split navtest --out runs/rules-navtest
"""

import numpy as np

from ipad_sim import Observation, Plan, Planner, Signal

NOSE_M = 4.0  # From the rear axle.
STEP_S = 0.5


class Rules(Planner):
    sees = ("objects", "signals", "route")

    def __init__(self, top_speed_mps: float = 10.0, braking_mps2: float = 2.5) -> None:
        self.top_speed_mps, self.braking_mps2 = top_speed_mps, braking_mps2

    def reset(self, seed: int) -> None:
        self.stopped_at_s = -np.inf

    def plan(self, observation: Observation) -> Plan:
        route, speed_mps = observation.route, observation.velocity_mps[0]
        room_m = min(self.room_to_objects(observation), self.room_to_signals(observation))
        turning = np.abs(np.diff(np.unwrap(route.poses[:15, 2]))).max(initial=1e-6)
        cruise_mps = min(self.top_speed_mps, route.speed_limits_mps[0], np.sqrt(2.5 / turning))
        driven_m = [0.0]
        for _ in range(8):
            left_m = max(room_m - driven_m[-1], 0.0)
            safe_mps = min(np.sqrt(2 * self.braking_mps2 * left_m), left_m / STEP_S)
            speed_mps = min(speed_mps + 1.5 * STEP_S, cruise_mps, safe_mps)
            driven_m.append(driven_m[-1] + speed_mps * STEP_S)
        columns = *route.poses[:, :2].T, np.unwrap(route.poses[:, 2])
        poses = [np.interp(driven_m[1:], route.distances_m, column) for column in columns]
        return Plan(np.column_stack(poses), STEP_S)

    def room_to_objects(self, observation: Observation) -> float:
        """How far the car may go, if all that is on the route now or soon were to brake."""
        route, objects = observation.route, observation.objects
        room_m = np.inf
        for later_s in (0.0, 1.0, 2.0):
            places = objects.poses[:, :2] + later_s * objects.velocities_mps
            apart_m = np.linalg.norm(places[:, None] - route.poses[:, :2], axis=-1)
            along_m = route.distances_m[apart_m.argmin(1)]
            in_the_way = (apart_m.min(1) < 1.3 + objects.sizes_m[:, 1] / 2) & (along_m > NOSE_M)
            in_the_way &= objects.poses[:, 0] > 0
            onward_m = objects.velocities_mps[:, 0].clip(0) ** 2 / (2 * 6.0)
            rooms_m = along_m - objects.sizes_m[:, 0] / 2 + onward_m - NOSE_M - 2.5
            room_m = rooms_m[in_the_way].min(initial=room_m)
        return room_m

    def room_to_signals(self, observation: Observation) -> float:
        speed_mps, signals = observation.velocity_mps[0], observation.signals
        for state, distance_m in zip(signals.states, signals.distances_m, strict=True):
            room_m = distance_m - NOSE_M - 1.0
            if state == Signal.STOP_SIGN:
                if room_m < 2 and speed_mps < 0.05:
                    self.stopped_at_s = observation.time_s
                if room_m > 2 or observation.time_s > self.stopped_at_s + 20:
                    return room_m
            elif state in (Signal.RED, Signal.YELLOW) and room_m + 1 > speed_mps**2 / (2 * 7.0):
                return room_m
        return np.inf
