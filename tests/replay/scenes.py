"""Small made-up scenes: a straight road along x, with the ego at the origin in its right lane."""

import numba
import numpy as np

from ipad_sim.core.scene import STATE_SIZE, VX, Area, Polygons, RoadMap, Scene, StopAreas, Tracks
from ipad_sim.core.vehicle import PACIFICA
from ipad_sim.replay.areas import Ground, is_in_intersection, is_in_multiple_lanes
from ipad_sim.replay.rules import EMBEDDED, Tracker
from ipad_sim.replay.scorer import with_reference

STEPS = 51
LABELS = ("on_road", "on_route", "key_agent_corners", "key_agent_valid")


def rectangle(low_x, low_y, high_x, high_y):
    return np.array([[low_x, low_y], [high_x, low_y], [high_x, high_y], [low_x, high_y]], float)


ROAD = RoadMap(
    Polygons.from_outlines(
        [rectangle(-50, -2, 200, 6), rectangle(-50, -2, 200, 2), rectangle(-50, 2, 200, 6)]
    ),
    [Area.DRIVABLE, Area.LANE | Area.ROUTE, Area.LANE],
)


def plan(speed, *, y=0.0, acceleration=0.0, poses=8, dt_s=0.5):
    """Straight on at lateral offset `y`; braking ends at a standstill."""
    times = dt_s * np.arange(1, poses + 1)
    if acceleration < 0:
        times = np.minimum(times, -speed / acceleration)
    x = speed * times + acceleration * times**2 / 2
    return np.stack([x, np.full(poses, y), np.zeros(poses)], axis=-1)


def tracks(step_s, *objects):
    """Each object is (x, y, speed along x, is_agent), and is 4 m by 2 m."""
    x, y, speed, is_agent = np.array(objects, float).reshape(-1, 4).T
    poses = np.zeros((len(objects), STEPS, 3))
    poses[..., 0] = x[:, None] + speed[:, None] * step_s * np.arange(STEPS)
    poses[..., 1] = y[:, None]
    ids = tuple(f"object-{index}" for index in range(len(objects)))
    return Tracks(poses, np.tile([4.0, 2.0], (len(objects), 1)), is_agent, np.abs(speed), ids)


def stop_line(x, active_steps=STEPS):
    outline = rectangle(x, -2, x + 0.3, 2)
    return StopAreas(Polygons.from_outlines([outline]), [np.arange(STEPS) < active_steps])


def make_scene(rules=EMBEDDED, *objects, speed=10.0, **parts):
    """By default the expert and the reference keep the ego's speed."""
    ego_state = np.zeros(STATE_SIZE)
    ego_state[VX] = speed
    defaults = {
        "road_map": ROAD,
        "vehicle": PACIFICA,
        "ego_state": ego_state,
        "tracks": tracks(rules.step_s, *objects),
        "step_s": rules.step_s,
        "expert_poses": plan(speed),
        "centerline": np.array([[-50.0, 0.0], [200.0, 0.0]]),
        "prepared_for": rules.name,
        "token": "made-up",
    }
    scene = Scene(**{**defaults, **parts})
    if rules.tracker is Tracker.PERFECT:
        return scene
    reference = np.vstack([np.zeros(3), plan(speed, poses=STEPS - 1, dt_s=rules.step_s)])
    return with_reference(scene, reference, rules)


def asked_on_demand(scene, boxes):
    """For ego boxes (N, S, 4): is it in multiple lanes, and is its centre in an intersection?"""
    answers = np.empty((2, *boxes.shape[:2]), bool)
    half_size = scene.vehicle.length_m / 2, scene.vehicle.width_m / 2
    _ask(Ground.of(scene.road_map), boxes.reshape(-1, 4), *half_size, *answers.reshape(2, -1))
    return answers


@numba.njit
def _ask(ground, boxes, half_length, half_width, multiple_lanes, in_intersection):
    for at, box in enumerate(boxes):
        multiple_lanes[at] = is_in_multiple_lanes(ground, box, half_length, half_width)
        in_intersection[at] = is_in_intersection(ground, box[0], box[1])
