"""`ipad serve`."""

import signal
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ipad_eval.cli import options

if TYPE_CHECKING:
    from ipad_agent.server.route_guide import RouteGuide


def serve(
    planner: options.PlannerName = "default",
    planner_arg: options.PlannerArgs = None,
    socket: Annotated[
        Path | None, Option(show_default="a new one", help="Path of the Unix socket to listen at.")
    ] = None,
    port: Annotated[
        int | None, Option(min=0, max=65535, help="Listen on 127.0.0.1 instead; 0 picks a port.")
    ] = None,
    device: options.Device = "cpu",
    seed: options.Seed = 0,
    blank_cameras: Annotated[
        bool, Option("--blank-cameras", help="Give the planner black images.")
    ] = False,
    emulated: Annotated[
        bool, Option("--emulated", help="The images will come from `ipad emulate`, not CARLA.")
    ] = False,
    route: Annotated[
        Path | None,
        Option(metavar="XML", help="The one route to be driven, for a planner that sees it."),
    ] = None,
    towns: options.Towns = None,
    print_agent: Annotated[
        bool, Option("--print-agent", help="Only print the file for CARLA's evaluator's --agent.")
    ] = False,
) -> None:
    """Run a planner for an evaluator in another environment: CARLA's leaderboard, or NAVSIM."""
    from ipad_agent.bridge import ipad_client

    if print_agent:
        print(ipad_client.__file__)
        return
    from ipad_agent.loading import load_planner, parse_arguments
    from ipad_agent.server.listening import listen, serve_forever, token_for
    from ipad_agent.server.route_guide import needs_route
    from ipad_agent.server.service import Service
    from ipad_sim.core.cameras import ImageSource
    from ipad_sim.core.planning import check_declarations, refuse_extra_inputs

    loaded = load_planner(planner, arguments=parse_arguments(planner_arg), device=device)
    check_declarations(loaded)
    refuse_extra_inputs(loaded, "through `ipad serve`", but=["route"])
    new_guide = _guides_for(route, towns) if needs_route(loaded) else None
    images = ImageSource.RENDERED if emulated else ImageSource.CARLA
    service = Service(
        loaded, seed=seed, blank_cameras=blank_cameras, images=images, new_guide=new_guide
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        listen(socket, port) as (listener, address),
        token_for(listener) as token,
    ):
        print(f"Serving {planner} at {address}", flush=True)
        serve_forever(listener, service, token)


def _guides_for(file: Path | None, towns: Path | None) -> "Callable[[], RouteGuide]":
    from ipad_agent.server.route_guide import RouteGuide
    from ipad_sim.core.errors import InputError
    from ipad_sim.maps import load_town, plan_route, read_routes

    routes = read_routes(file) if file else []
    if len(routes) != 1:
        raise InputError(
            "This planner follows the dense route. Give --route a file with just that."
        )
    town = load_town(routes[0].town, towns)
    return partial(RouteGuide, town, plan_route(town, routes[0]))
