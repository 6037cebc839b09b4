"""A planner driving one route of the embedded world."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ipad_sim.control.navigation import Navigator
from ipad_sim.control.pilot import Pilot
from ipad_sim.core.cameras import Camera
from ipad_sim.core.geometry import HEADING
from ipad_sim.core.planning import Command, Observation, Plan, Planner
from ipad_sim.core.vehicle import Control
from ipad_sim.drivers.course import WorldDriver
from ipad_sim.drivers.lookout import Lookout
from ipad_sim.episode.episode import Episode
from ipad_sim.sensors.disguise import Disguise
from ipad_sim.sensors.ranging import Ranger
from ipad_sim.sensors.town_cameras import CameraRenderer
from ipad_sim.world.state import Actors, WorldState


class Observer:
    """What a planner with some cameras may know of an episode.

    `blank` makes every image black. `tilt_rad`, `disguise` and `litter` are as for
    `CameraRenderer`. A `ranger` adds the readings of lidars, radars and depth cameras. `sees` is as
    for a planner.
    """

    def __init__(
        self,
        episode: Episode,
        cameras: Sequence[Camera],
        *,
        blank: bool = False,
        tilt_rad: float = 0.0,
        disguise: Disguise | None = None,
        litter: Actors | None = None,
        ranger: Ranger | None = None,
        sees: Sequence[str] = (),
    ) -> None:
        self._lookout = Lookout(episode, sees) if sees else None
        self._episode, self._ranger = episode, ranger
        self._cameras = {camera.name: camera for camera in cameras}
        sparse = episode.plan.sparse_indices
        commands = [Command(command) for command in episode.plan.commands[sparse]]
        self._navigator = Navigator(episode.plan.poses[sparse, :HEADING], commands)
        self._draws, self._tilt_rad = bool(cameras) and not blank, tilt_rad
        self._disguise, self._litter = disguise, litter
        self._renderer = self._new_renderer()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_renderer": None}  # It is large, and remembers nothing.

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._renderer = self._new_renderer()

    def _new_renderer(self) -> CameraRenderer | None:
        if not self._draws:
            return None
        episode, cameras = self._episode, list(self._cameras.values())
        return CameraRenderer(
            episode.town,
            cameras,
            episode.route.weather,
            seed=episode.seed,
            tilt_rad=self._tilt_rad,
            disguise=self._disguise,
            litter=self._litter,
        )

    def _follow_weather(self, renderer: CameraRenderer) -> None:
        """In whole percent of the route, since the scenery is lit anew for each weather."""
        episode = self._episode
        percentage = int(100 * episode.progress_m / episode.plan.length_m)
        renderer.set_weather(episode.route.weather_at(percentage))

    def observe(self) -> Observation:
        state = self._episode.state
        command, target_point_m = self._navigator.update(state.ego.pose)
        if self._renderer is None:
            images = {
                name: np.zeros((camera.height, camera.width, 3), np.uint8)
                for name, camera in self._cameras.items()
            }
        else:
            self._follow_weather(self._renderer)
            images = self._renderer.render(state)
        return Observation(
            velocity_mps=state.ego.velocity_mps,
            acceleration_mps2=state.ego.acceleration_mps2.copy(),
            command=command,
            target_point_m=target_point_m,
            images=images,
            cameras=self._cameras,
            time_s=state.time_s,
            sparse_route=self._navigator.around(state.ego.pose),
            **(self._ranger.read(state)._asdict() if self._ranger else {}),
            **(self._lookout.read() if self._lookout else {}),
        )


@dataclass(frozen=True, eq=False)
class Step:
    """One step of a drive.

    Attributes:
        state: The world before the control took effect.
        control: What the controller did.
        plan: The plan that it followed, in the ego frame of the latest step that `replanned`.
            None if the planner gave the control itself.
        observation: What that plan was made from.
        replanned: Whether the plan was made at `state`.
    """

    state: WorldState
    control: Control
    plan: Plan | None
    observation: Observation
    replanned: bool


def drive(episode: Episode, planner: Planner, *, blank_cameras: bool = False) -> Iterator[Step]:
    """Drive until the episode is done. The planner is reset with its seed.

    Raises:
        PlannerError: If the planner fails.
    """
    if episode.done:
        return
    if isinstance(planner, WorldDriver):
        planner.attach(episode)
    ranger = Ranger(
        episode.town,
        lidars=planner.lidars,
        radars=planner.radars,
        depth_cameras=planner.depth_cameras,
    )
    observer = Observer(
        episode, planner.cameras, blank=blank_cameras, ranger=ranger, sees=planner.sees
    )
    pilot = Pilot(planner, seed=episode.seed)
    while not episode.done:
        state = episode.state
        control = pilot.step(state.ego.speed_mps, state.ego.yaw_rate_radps, observer.observe)
        episode.step(control)
        yield Step(state, control, pilot.plan, pilot.observation, pilot.replanned)
