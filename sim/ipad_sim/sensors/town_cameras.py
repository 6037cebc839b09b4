"""The embedded world's cameras."""

from __future__ import annotations

from collections.abc import Sequence

from ipad_sim.core.arrays import Image
from ipad_sim.core.cameras import Camera
from ipad_sim.core.vehicle import STEP_S
from ipad_sim.maps.route import Weather
from ipad_sim.maps.town import Town
from ipad_sim.sensors.disguise import Disguise
from ipad_sim.sensors.look import Look
from ipad_sim.sensors.renderer import Renderer, Viewpoint
from ipad_sim.sensors.tiles import scenery_around
from ipad_sim.world.state import Actors, WorldState


class CameraRenderer:
    """Draws what cameras on the ego see. The images depend on the arguments and the state alone.

    `seed` varies the colours of the ground and the light. `tilt_rad` pitches the body further
    nose up, as a load would, without the cameras' calibration knowing. A `disguise` changes how
    actors look. `litter` is drawn with them, though it is not in the world.
    """

    def __init__(
        self,
        town: Town,
        cameras: Sequence[Camera],
        weather: Weather,
        *,
        seed: int = 0,
        tilt_rad: float = 0.0,
        disguise: Disguise | None = None,
        litter: Actors | None = None,
    ) -> None:
        self._town, self._tilt_rad, self._disguise = town, tilt_rad, disguise
        own_clothes = disguise is not None and disguise.own_clothes
        self._renderer = Renderer(cameras, Look.of_weather(weather, seed), own_clothes=own_clothes)
        self._weather, self._seed, self._litter = weather, seed, litter

    def set_weather(self, weather: Weather) -> None:
        if weather != self._weather:
            self._weather, self._renderer.look = weather, Look.of_weather(weather, self._seed)

    def render(self, state: WorldState) -> dict[str, Image]:
        """Each camera's image, by name."""
        ego = state.ego
        viewpoint = Viewpoint(ego.pose, ego.elevation_m, ego.pitch_rad + self._tilt_rad)
        scenery = scenery_around(self._town, viewpoint.position, state.lights)
        frame = round(state.time_s / STEP_S)
        actors = self._disguise(state.actors) if self._disguise else state.actors
        if self._litter is not None:
            actors = actors.joined(self._litter)
        return self._renderer.render(scenery, actors, viewpoint, frame=frame)
