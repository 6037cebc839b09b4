"""`ipad emulate`."""

import logging
import signal
from contextlib import suppress
from enum import Enum
from typing import Annotated

from typer import Option

from ipad_eval.cli import options


class Client(str, Enum):
    V0_9_15 = "0.9.15"
    V0_9_16 = "0.9.16"


def emulate(
    port: Annotated[
        int, Option(min=0, max=65534, help="On 127.0.0.1, with the next one; 0 picks two.")
    ] = 2000,
    towns: options.Towns = None,
    town: Annotated[
        str | None, Option(help="The first town.", show_default="Town10HD, or else Millbrook")
    ] = None,
    client: Annotated[
        Client, Option(help="The version of the carla package that will connect.")
    ] = Client.V0_9_15,
) -> None:
    """Stand in for a CARLA server, on the CPU: for its client, its evaluator and any agent."""
    from ipad_sim.emulator import HOST
    from ipad_sim.emulator.server import Emulator

    logging.basicConfig(format="warning: %(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        emulator = Emulator(port, town=town, towns=towns, client=client.value)
        print(
            f"Emulating CARLA {client.value} with {emulator.session.town_name} "
            f"at {HOST}:{emulator.port}",
            flush=True,
        )
        emulator.serve()
