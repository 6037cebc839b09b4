"""How episodes are recorded."""

import math
from typing import Literal

from pydantic import Field, ValidationError

from ipad_sim.core.cameras import Camera
from ipad_sim.core.errors import InputError
from ipad_sim.drivers.expert.driver import Expert, SightedExpert
from ipad_sim.drivers.expert.sight import EYE_M
from ipad_sim.io.yaml_files import Document

MAX_PITCH_DEG = 10


def _roof_camera(
    name: str, size: tuple[int, int], fov_deg: float, yaw_deg: float, pitch_deg: float = 0.0
) -> Camera:
    return Camera.mounted(
        name,
        width=size[0],
        height=size[1],
        fov_rad=math.radians(fov_deg),
        position_m=EYE_M,
        yaw_rad=math.radians(yaw_deg),
        pitch_rad=math.radians(pitch_deg),
    )


RIGS = {
    "tiny": (
        _roof_camera("front", (384, 96), 115, 0),
        _roof_camera("left", (128, 48), 100, 100),
        _roof_camera("right", (128, 48), 100, -100),
        _roof_camera("back", (128, 48), 70, 180),
    ),
    "small": (
        _roof_camera("front", (320, 112), 85, 0),
        _roof_camera("left", (320, 64), 104, 92, -5),
        _roof_camera("right", (320, 64), 104, -92, -5),
        _roof_camera("back", (320, 48), 80, 180, -3),
    ),
}
"""All round, for the presets of these names."""

TEACHERS = {"expert": Expert, "sighted": SightedExpert}


class Collecting(Document):
    """What `ipad collect` takes as options, and a curriculum as keys."""

    rig: Literal["tiny", "small"] = "tiny"
    """The cameras. A student's own take their place."""
    teacher: Literal["expert", "sighted"] = "expert"
    disguise: bool = True
    """Whether actors get other colours, shapes and sizes."""
    untidy: bool = False
    """Whether there are parked cars, flat litter, and drivers who brake for no reason."""
    pitch_deg: float = Field(default=0.0, ge=0, le=MAX_PITCH_DEG)
    """The most by which an episode's cameras are pitched from their calibration."""

    @classmethod
    def of_options(cls, **options: object) -> "Collecting":
        try:
            return cls.model_validate(options)
        except ValidationError as error:
            problem = error.errors()[0]
            option = str(problem["loc"][0]).removesuffix("_deg")
            raise InputError(f"--{option} {problem['input']}: {problem['msg']}.") from None
