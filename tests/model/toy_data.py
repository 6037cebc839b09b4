"""A small data set in which only the images say where the road goes and whether it is blocked."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from ipad_agent.model.config import preset
from ipad_agent.training.recipe import Recipe
from ipad_sim import Camera, Command, Observation
from ipad_sim.core.cameras import ImageSource
from ipad_sim.core.geometry import box_corners, to_world
from ipad_sim.core.scene import Area, Polygons, RoadMap, Scene, StopAreas, Tracks
from ipad_sim.core.vehicle import LINCOLN_MKZ
from ipad_sim.datasets.samples import Sample, SampleSource

SMALL_MODEL = {
    "views": [
        {"name": "front", "width": 64, "height": 32},
        {"name": "left", "width": 32, "height": 32},
    ],
    "widths": (8, 16),
    "depths": (0, 1),
    "neck_levels": 1,
    "proposals": 6,
    "channels": 32,
    "heads": 2,
    "mlp_width": 32,
}
_YAWS = {"front": 0.0, "left": 1.1, "right": -1.1, "back": 3.1}
_TIMES_S = np.arange(1, 7) * 0.5
_STEPS = 17


def small_recipe(model=None, **changes):
    settings = {
        "model": preset("tiny", **SMALL_MODEL | (model or {})),
        "rules": "embedded",
        "batch_size": 4,
        "steps": 4,
        "validate_every": 2,
        "optimiser": {
            "muon": True,
            "learning_rate": 2e-3,
            "warmup_steps": 2,
            "final_fraction": 0.1,
        },
        "loss": {"all_proposals": 0.1, "sub_scores": 0.5, "corners": 0.05},
        "augmentation": {"colour": 0.3, "hide_speed": 0.1, "hide_target": 0.1},
    }
    return Recipe(**settings | changes)


def arc(distances_m, curvature):
    turn = distances_m * curvature
    return np.stack([np.sin(turn) / curvature, (1 - np.cos(turn)) / curvature, turn], -1)


class ToySource(SampleSource):
    image_source = ImageSource.RENDERED
    jpeg_quality = 90
    history_s = ()

    def __init__(self, model, training=12, validation=5):
        self.cameras = tuple(
            Camera.mounted(
                view.name,
                width=view.width,
                height=view.height,
                fov_rad=1.5,
                position_m=(2.0, 0.0, 1.6),
                yaw_rad=_YAWS[view.name],
            )
            for view in model.views
        )
        self.training = np.arange(training)
        self.validation = np.arange(validation) + 1_000_000

    def sample(self, index, cameras):
        sample = _sample(index, self.cameras)
        now = sample.observation
        back_m = [-age_s * now.velocity_mps[0] for age_s in self.history_s]
        history = tuple(replace(now, pose=np.array([x, 0, 0])) for x in back_m)
        return replace(sample, observation=replace(now, history=history))

    def use_history(self, history_s):
        self.history_s = history_s


@cache
def _sample(index, cameras):
    rng = np.random.default_rng(index)
    curvature, speed = rng.uniform(-0.04, 0.04), rng.uniform(4, 8)
    gap_m = rng.uniform(11, 22) if rng.random() < 0.5 else 500.0
    expert = arc(np.minimum(speed * _TIMES_S, gap_m - 8), curvature)
    centre = arc(np.arange(-4.0, 45, 2), curvature)
    left, right = (to_world(np.array([0, side]), centre) for side in (2.5, -2.5))
    car = arc(np.array(gap_m), curvature) if gap_m < 100 else np.array([-gap_m, 0, 0])
    size = np.array([4.0, 2.0])

    flat = np.stack([left[:-1], right[:-1], right[1:], left[1:]], 1)
    road = np.pad(flat, ((0, 0), (0, 0), (0, 1)))
    rear = box_corners(car, size)[[1, 2, 2, 1]]
    wall = np.column_stack([rear, [0, 0, 1.6, 1.6]])
    images = {}
    for camera in cameras:
        image = np.full((camera.height, camera.width, 3), (70, 140, 60), np.uint8)
        for quads, colour in ((road, (60, 60, 60)), (wall[None], (230, 40, 40))):
            seen = quads @ camera.image_from_ego[:3, :3].T + camera.image_from_ego[:3, 3]
            for quad in seen[(seen[..., 2] > 0.2).all(1)]:
                pixels = np.int32(16 * (quad[:, :2] / quad[:, 2:] - 0.5))
                cv2.fillConvexPoly(image, pixels, colour, cv2.LINE_AA, shift=4)
        images[camera.name] = image

    nothing = StopAreas(Polygons.from_outlines([]), np.zeros((0, _STEPS)))
    scene = Scene(
        RoadMap(
            Polygons.from_outlines([np.concatenate([right, left[::-1]])]),
            [Area.DRIVABLE | Area.LANE | Area.ROUTE],
        ),
        LINCOLN_MKZ,
        np.eye(11)[3] * speed,
        Tracks(np.tile(car, (1, _STEPS, 1)), size[None], [True], [0.0]),
        step_s=0.25,
        red_lights=nothing,
        stop_signs=nothing,
        expert_poses=expert,
        prepared_for="embedded",
    )
    observation = Observation(
        np.array([speed, 0.0]),
        np.zeros(2),
        Command.FOLLOW_LANE,
        np.array([30.0, 0.0]),
        images,
        {camera.name: camera for camera in cameras},
    )
    return Sample(f"toy/{index}", observation, expert, scene)
