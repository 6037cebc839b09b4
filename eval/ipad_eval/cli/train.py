"""`ipad train`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ipad_eval.cli.options import Out, Towns

_PREPARER_BYTES = 2 << 30
"""A process that prepares scenes holds a log and a map."""
_AMPLE_LOADERS = 4


def train(
    recipe: Annotated[str, Argument(help="A YAML file, or tiny, navsim or bench2drive.")],
    out: Out,
    data: Annotated[
        list[Path],
        Option(help="NAVSIM logs, Bench2Drive clips or recorded episodes. May be repeated."),
    ],
    split: Annotated[
        str | None,
        Option(
            help="NAVSIM: a split or filter file (navtrain). Bench2Drive: the split's JSON file."
        ),
    ] = None,
    towns: Towns = None,
    init: Annotated[Path | None, Option(help="A checkpoint to start from.")] = None,
    device: Annotated[
        str | None, Option(show_default="cuda if there is one", help="cpu or cuda.")
    ] = None,
    devices: Annotated[int, Option(min=1, help="GPUs, or CPU processes, on each node.")] = 1,
    nodes: Annotated[int, Option(min=1, help="Machines, as Lightning launches them.")] = 1,
    workers: Annotated[
        int | None,
        Option(
            min=0,
            show_default="the cores, as memory allows; none for loading on a CPU",
            help="Processes that prepare scenes and load batches; 0 works in this one.",
        ),
    ] = None,
    render_cameras: Annotated[
        bool, Option("--render-cameras", help="For NAVSIM logs without images: draw stand-ins.")
    ] = False,
    probe: Annotated[
        bool, Option("--probe", help="Log a short `ipad probe` after each validation.")
    ] = False,
) -> None:
    """Train a model, labelling its own proposals by log replay at every step."""
    import torch

    from ipad_agent.model.inference import find_device
    from ipad_agent.training import run, sources
    from ipad_agent.training.processes import affordable_loaders
    from ipad_agent.training.recipe import departures, read_recipe
    from ipad_eval.jobs.probe.callback import ProbeCallback
    from ipad_eval.runner.machine import usable_cores, usable_memory_bytes

    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    find_device(device)
    settings = read_recipe(recipe)
    if changed := departures(settings):
        print(
            f"warning: This differs from the released recipe in: {', '.join(changed)}.",
            file=sys.stderr,
        )
    opened = [
        sources.open_source(root, settings, split=split, towns=towns, render_cameras=render_cameras)
        for root in data
    ]
    sources.ensure_validation(opened)
    if workers is None:
        cores, memory_bytes = usable_cores(), usable_memory_bytes()
        sources.prepare(opened, settings, max(min(cores, memory_bytes // _PREPARER_BYTES), 1))
        threads = 1 if device == "cpu" else max(cores // devices, 1)
        affordable = affordable_loaders(settings, memory_bytes, devices=devices, nodes=nodes)
        loaders = 0 if device == "cpu" else min(threads, affordable)
        if device != "cpu" and loaders < min(threads, _AMPLE_LOADERS):
            print(
                f"warning: Memory and /dev/shm have room for only {loaders} loader processes a "
                "device, so training may be slow. In Docker, raise --shm-size.",
                file=sys.stderr,
            )
    else:
        sources.prepare(opened, settings, workers)
        loaders = threads = -(-workers // devices)
    last = run.train(
        settings,
        opened,
        out,
        init=init,
        callbacks=[ProbeCallback()] if probe else [],
        device=device,
        devices=devices,
        nodes=nodes,
        workers=loaders,
        threads=threads,
    )
    print(f"Wrote {last}")
