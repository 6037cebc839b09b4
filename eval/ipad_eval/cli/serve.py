"""`ipad serve`."""

import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from ipad_eval.cli import options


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
    from ipad_agent.server.service import Service
    from ipad_sim.core.cameras import ImageSource
    from ipad_sim.core.planning import check_declarations, refuse_extra_inputs

    loaded = load_planner(planner, arguments=parse_arguments(planner_arg), device=device)
    check_declarations(loaded)
    refuse_extra_inputs(loaded, "through `ipad serve`")
    images = ImageSource.RENDERED if emulated else ImageSource.CARLA
    service = Service(loaded, seed=seed, blank_cameras=blank_cameras, images=images)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        listen(socket, port) as (listener, address),
        token_for(listener) as token,
    ):
        print(f"Serving {planner} at {address}", flush=True)
        serve_forever(listener, service, token)
