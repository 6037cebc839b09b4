"""One planner, answering the requests of any number of connections."""

import hmac
import os
import socket
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from typing import Any

from ipad_agent.bridge.ipad_client import MAX_ARRAY_BYTES, TOKEN_VARIABLE, Channel, ProtocolError
from ipad_agent.server.carla_route import CarlaRoute
from ipad_agent.server.carla_sensors import sensors_for
from ipad_agent.server.messages import Describe, PlanOnce, Start, Step, parse_request
from ipad_agent.server.route_guide import RouteGuide
from ipad_sim.core.cameras import ImageSource
from ipad_sim.core.errors import InputError, PlannerError
from ipad_sim.core.planning import Planner, checked_answer, image_notices, require_plan

_ROUTE_PATIENCE_S = 5.0
"""How long a new route waits for the last one's connection to be seen closed."""
_TOKEN_PATIENCE_S = 10.0
_SHARED_MEMORY = "/dev/shm"


class Service:
    """A planner has state, so single plans take turns and a route has it to itself."""

    def __init__(
        self,
        planner: Planner,
        *,
        seed: int = 0,
        blank_cameras: bool = False,
        images: ImageSource = ImageSource.CARLA,
        new_guide: Callable[[], RouteGuide] | None = None,
    ) -> None:
        self._planner = planner
        self._seed = seed
        self._blank_cameras = blank_cameras
        self._images, self._new_guide = images, new_guide
        self._turn = threading.Lock()

    def converse(self, connection: socket.socket, token: str | None = None) -> None:
        """Answer until the client leaves, or sends something that is no message.

        With a `token`, the first message must hold it.
        """
        channel = Channel(connection)
        with suppress(OSError), ExitStack() as held:
            try:
                first = channel.receive() if token is None else _admit(connection, channel, token)
                messages = chain([first], iter(channel.receive, None))
                can_lend = connection.family == socket.AF_UNIX
                self._answer_all(messages, channel, held, can_lend=can_lend)
            except ProtocolError as error:
                channel.send({"error": str(error)})

    def _answer_all(
        self,
        messages: Iterator[dict[str, Any]],
        channel: Channel,
        held: ExitStack,
        *,
        can_lend: bool,
    ) -> None:
        route: CarlaRoute | None = None
        for message in messages:
            memory = None
            try:
                match parse_request(message), route:
                    case Describe(), _:
                        answer = self._describe()
                    case PlanOnce() as request, None:
                        answer = self._plan(request)
                    case Start() as request, None:
                        answer = {
                            "sensors": sensors_for(self._planner),
                            "notices": image_notices(self._planner, self._images),
                        }
                        route = held.enter_context(self._route(request))
                        memory = self._image_memory(held) if can_lend else None
                    case Step() as request, CarlaRoute() as driving:
                        control = driving.step(request.timestamp, request.readings)
                        answer = {
                            "control": control,
                            "unwanted": driving.unwanted,
                            "fallbacks": driving.fallbacks,
                        }
                    case _:
                        raise InputError("A route is one `start`, and then `step`s alone.")
            except InputError as error:
                answer = {"error": str(error)}
            except PlannerError as error:
                traceback.print_exception(error.__cause__ or error)
                answer = {"error": f"The planner's {error}"}
            channel.send(answer, lend=memory)

    def _image_memory(self, held: ExitStack) -> int | None:
        """A nameless file for one tick's BGRA images. Without one they go through the socket."""
        size = sum(4 * camera.width * camera.height for camera in self._planner.cameras)
        if not 0 < size <= MAX_ARRAY_BYTES:
            return None
        try:
            file = held.enter_context(tempfile.TemporaryFile(dir=_SHARED_MEMORY))  # noqa: SIM115
            os.posix_fallocate(file.fileno(), 0, size)  # Lack of room later would be a SIGBUS.
        except OSError:
            return None
        return file.fileno()

    def _describe(self) -> dict[str, Any]:
        planner = self._planner
        return {
            "cameras": [camera.to_json() for camera in planner.cameras],
            "history_s": planner.history_s,
            "replan_period_s": planner.replan_period_s,
            "needs_target_point": planner.needs_target_point,
            "image_source": planner.image_source,
        }

    def _plan(self, request: PlanOnce) -> dict[str, Any]:
        history = tuple(moment.observation() for moment in request.history)
        observation = request.observation.observation(history)
        for moment in (observation, *history) if self._blank_cameras else ():
            for image in moment.images.values():
                image.fill(0)
        with self._turn:
            try:
                self._planner.reset(self._seed if request.seed is None else request.seed)
                answer = checked_answer(self._planner.plan(observation))
            except Exception as error:
                raise PlannerError(f"plan raised {type(error).__name__}: {error}") from error
        plan = require_plan(answer, "NAVSIM")
        return {"poses": plan.poses.tolist(), "dt_s": plan.dt_s}

    @contextmanager
    def _route(self, request: Start) -> Iterator[CarlaRoute]:
        if not self._turn.acquire(timeout=_ROUTE_PATIENCE_S):
            raise InputError("The server is driving another route. Start one for each evaluator.")
        try:
            yield CarlaRoute(
                self._planner,
                request.route,
                seed=self._seed,
                blank_cameras=self._blank_cameras,
                images=self._images,
                guide=self._new_guide() if self._new_guide else None,
            )
        finally:
            self._turn.release()


def _admit(connection: socket.socket, channel: Channel, token: str) -> dict[str, Any]:
    """The first message, if it comes soon and holds the token."""
    connection.settimeout(_TOKEN_PATIENCE_S)
    message = channel.receive()
    connection.settimeout(None)
    if not hmac.compare_digest(ascii(message.get("token")), ascii(token)):
        raise ProtocolError(
            "The server needs its token. Run the client as the server's user, with the agent's "
            f"file from this release, or set {TOKEN_VARIABLE} to one secret for both."
        )
    return message
