"""Pictures of a batch's proposals, for TensorBoard."""

import numpy as np

from ipad_agent.model.network import Outputs
from ipad_agent.preprocessing import Preprocessor
from ipad_agent.training.batches import Batch
from ipad_sim.core.arrays import Floats, Image
from ipad_sim.core.geometry import HEADING, to_world
from ipad_sim.core.planning import Plan
from ipad_sim.core.scene import Area, Scene
from ipad_sim.sensors.canvas import EGO, WHITE, Canvas
from ipad_sim.sensors.frames import picture_strip

_SAMPLES = 8
_WIDTH, _HEIGHT = 384, 400
_AHEAD_M = 18.0
_ROAD, _ROUTE, _TRACK = (86, 88, 94), (104, 114, 128), (200, 200, 200)


def draw_proposals(batch: Batch, outputs: Outputs, frames: Preprocessor) -> Image:
    """For the first few samples, the images over the proposals. The expert's poses are white."""
    pictures = []
    for index, scene in enumerate(batch.scenes[:_SAMPLES]):
        proposals = frames.poses_to_ego(outputs.proposals[index].cpu().double().numpy())
        ratings = outputs.ratings[index].cpu().numpy()
        plan = Plan(proposals[ratings.argmax()], proposals=proposals, scores=ratings)
        above = _from_above(scene, plan, frames.poses_to_ego(batch.expert[index].cpu().numpy()))
        sheets = batch.inputs.sheets[index].cpu().numpy()
        if frames.config.colour_order == "bgr":
            sheets = sheets[..., ::-1].copy()
        cameras = picture_strip(list(sheets), columns=2, width=_WIDTH // min(len(sheets), 2))
        pictures.append(np.vstack([cameras, above]))
    return picture_strip(pictures, width=_WIDTH)


def _from_above(scene: Scene, plan: Plan, expert: Floats) -> Image:
    pose = scene.ego_state[: HEADING + 1]
    canvas = Canvas(to_world(np.array([_AHEAD_M, 0, 0]), pose), width=_WIDTH, height=_HEIGHT)
    for area, colour in ((Area.DRIVABLE, _ROAD), (Area.ROUTE, _ROUTE)):
        for polygon in np.flatnonzero(scene.road_map.areas & area):
            outline, *holes = scene.road_map.polygons.rings(int(polygon))
            canvas.fill(outline, colour, holes=holes)
    for poses, size_m in zip(scene.tracks.poses, scene.tracks.sizes_m, strict=True):
        if np.isfinite(poses[0]).all():
            canvas.box(poses[0], size_m, _TRACK)
    vehicle = scene.vehicle
    centre = to_world(np.array([vehicle.rear_axle_to_centre_m, 0, 0]), pose)
    canvas.box(centre, np.array([vehicle.length_m, vehicle.width_m]), EGO)
    canvas.plan(plan, pose)
    for point in to_world(expert, pose):
        canvas.dot(point, WHITE, radius_px=2)
    return canvas.image
