"""What a client may ask of the server. Nothing reaches a planner until it has passed these."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from ipad_sim.core.cameras import Camera, ImageSource
from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import Command, Observation

MAX_ROUTE_POINTS = 5000

_Listed = BeforeValidator(lambda value: value.tolist() if isinstance(value, np.ndarray) else value)
_Two = Annotated[list[FiniteFloat], Field(min_length=2, max_length=2), _Listed]
_Three = Annotated[list[FiniteFloat], Field(min_length=3, max_length=3), _Listed]
_Four = Annotated[list[FiniteFloat], Field(min_length=4, max_length=4), _Listed]
_Metres = Annotated[float, Field(gt=-1e6, lt=1e6)]


class Describe(BaseModel):
    """Asks what the planner needs: its cameras, its history, and so on."""

    request: Literal["describe"]


class _Calibration(BaseModel):
    width: int = Field(gt=0)
    height: int = Field(gt=0)
    intrinsic: Annotated[tuple[_Three, _Three, _Three], _Listed]
    ego_from_camera: Annotated[tuple[_Four, _Four, _Four, _Four], _Listed]


class _Moment(BaseModel):
    """The fields of an `Observation`, but for its history."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    velocity_mps: _Two
    acceleration_mps2: _Two
    command: Command
    target_point_m: _Two | None = None
    images: dict[str, np.ndarray[Any, Any]] = {}
    cameras: dict[str, _Calibration] = {}
    image_source: ImageSource = ImageSource.REAL
    time_s: FiniteFloat = 0.0
    pose: _Three = [0.0, 0.0, 0.0]

    @model_validator(mode="after")
    def _images_fit_their_cameras(self) -> "_Moment":
        for name, image in self.images.items():
            camera = self.cameras.get(name)
            if not camera or image.shape != (camera.height, camera.width, 3) or image.dtype != "u1":
                raise ValueError(f"the {name} image must be RGB of uint8, in its camera's size")
        return self

    def observation(self, history: tuple[Observation, ...] = ()) -> Observation:
        return Observation(
            np.array(self.velocity_mps),
            np.array(self.acceleration_mps2),
            self.command,
            None if self.target_point_m is None else np.array(self.target_point_m),
            {name: image.copy() for name, image in self.images.items()},
            {
                name: Camera.from_json({"name": name, **calibration.model_dump()})
                for name, calibration in self.cameras.items()
            },
            self.image_source,
            self.time_s,
            np.array(self.pose),
            history,
        )


class PlanOnce(BaseModel):
    """Asks for one plan, from an observation in our own frames. The planner is reset first."""

    request: Literal["plan"]
    observation: _Moment
    history: list[_Moment] = []
    seed: Annotated[int, Field(ge=0)] | None = None


class RoutePoint(BaseModel):
    """A point of the leaderboard's sparse plan, in CARLA's frame and in degrees."""

    lat: float = Field(gt=-85, lt=85)
    lon: float = Field(gt=-360, lt=360)
    x: _Metres
    y: _Metres
    yaw: FiniteFloat
    option: int = Field(ge=-1, le=6)


class Start(BaseModel):
    """Begins a route in CARLA, which lasts as long as the connection."""

    request: Literal["start"]
    route: list[RoutePoint] = Field(min_length=1, max_length=MAX_ROUTE_POINTS)


class _Speedometer(BaseModel):
    speed: float


class Readings(BaseModel):
    """The leaderboard's values by sensor id. Cameras are extra fields. Numbers may be NaN."""

    model_config = ConfigDict(extra="allow")

    gnss: Annotated[list[float], Field(min_length=3, max_length=3), _Listed]
    imu: Annotated[list[float], Field(min_length=7, max_length=7), _Listed]
    speedometer: _Speedometer


class Step(BaseModel):
    """Asks for one tick's control."""

    request: Literal["step"]
    timestamp: FiniteFloat
    readings: Readings


Request = Describe | PlanOnce | Start | Step

_REQUEST: TypeAdapter[Request] = TypeAdapter(Annotated[Request, Field(discriminator="request")])


def parse_request(message: dict[str, Any]) -> Request:
    try:
        return _REQUEST.validate_python(message)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "request"
        raise InputError(f"The server refuses a request: {place}: {first['msg']}.") from None
