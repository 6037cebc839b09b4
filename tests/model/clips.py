"""The reference clip, which has annotations only, with rendered images in place of CARLA's."""

import shutil

import numpy as np

from ipad_sim.core.geometry import HEADING
from ipad_sim.datasets.bench2drive_clips import Clip
from ipad_sim.io.files import write_bytes
from ipad_sim.io.jpeg import encode_jpeg
from ipad_sim.maps import Weather, load_town
from ipad_sim.sensors.town_cameras import CameraRenderer
from ipad_sim.world.state import ActorKind, Actors, Ego, WorldState

NAME = "DynamicObjectCrossing_Town02_Route13_Weather6"


def copy_clip(reference, folder, frames, size=(160, 90)):
    """Copy these frames' annotations into a folder, and draw the frames that are samples."""
    (folder / "anno").mkdir(parents=True)
    for frame in frames:
        name = f"anno/{frame:05d}.json.gz"
        shutil.copyfile(reference / "carla/dataset" / NAME / name, folder / name)
    towns = reference / "carla/towns"
    clip, town = Clip.at(folder, towns), load_town("Town02", towns)
    arrays = clip.arrays()
    renderer = CameraRenderer(town, [camera.resized(*size) for camera in clip.cameras()], Weather())
    for row, frame in enumerate(clip.frames):
        if frame + 30 not in clip.frames:
            continue
        there = np.flatnonzero(np.isfinite(arrays.track_poses[:, row, HEADING]))
        sizes, zeros = arrays.track_sizes_m[there], np.zeros(len(there))
        actors = Actors(
            there + 1,
            np.where(sizes[:, 0] < 1, ActorKind.WALKER, ActorKind.CAR),
            arrays.track_poses[there, row],
            zeros,
            zeros,
            np.column_stack([sizes, zeros + 1.6]),
            zeros,
            np.tile([200, 40, 40], (len(there), 1)),
        )
        ego = Ego(arrays.ego_poses[row], 0.0, 0.0, 0.0, np.zeros(2), 0.0)
        state = WorldState(0.0, ego, actors, np.zeros(len(town.lights.poses), int))
        for camera, image in renderer.render(state).items():
            write_bytes(clip.image_path(frame, camera), encode_jpeg(image, 20))
    return folder
