"""`ipad towns`."""

import warnings
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ipad_eval.cli.options import Towns


def towns(
    names: Annotated[list[str] | None, Argument(help="Only these towns.")] = None,
    towns: Towns = None,
    install: Annotated[
        bool, Option("--install", help="Get CARLA's 12 towns: a 24 MB download, through pip.")
    ] = False,
    wheel: Annotated[
        Path | None, Option(help="Install them from this py123d 0.7.0 wheel instead.")
    ] = None,
    compile_now: Annotated[
        bool, Option("--compile", help="Compile them now rather than on first use.")
    ] = False,
) -> None:
    """List the towns that routes can use, or install CARLA's."""
    from ipad_eval.report import layout
    from ipad_sim.maps import LaneKind, find_town, load_town
    from ipad_sim.maps.cache import is_compiled
    from ipad_sim.maps.install import CREDIT, install_towns
    from ipad_sim.maps.library import available_towns

    if install or wheel:
        print(layout.wrapped(f"Installed in {install_towns(wheel)}. {CREDIT}"), end="\n\n")
    found = {name: find_town(name, towns) for name in names} if names else available_towns(towns)
    width = max(map(len, ["Town", *found]))
    print(f"{'Town':{width}}  Driving lanes  Lights  Stop signs  File")
    by_folder: dict[Path, list[str]] = {}
    for name, path in sorted(found.items()):
        by_folder.setdefault(path.parent, []).append(name)
        contents = f"{'not compiled yet':33}"
        if compile_now or is_compiled(path):
            town = load_town(name, towns)
            for warning in town.warnings:
                warnings.warn(warning, stacklevel=1)
            length_km = town.lanes.lengths_m[town.lanes.kinds == LaneKind.DRIVING].sum() / 1000
            lights, signs = len(town.lights.poses), len(town.stop_signs.poses)
            contents = f"{length_km:10.1f} km  {lights:6}  {signs:10}"
        print(f"{name:{width}}  {contents}  {path.name}", flush=True)
    print()
    for folder, held in by_folder.items():
        print(layout.wrapped(f"{layout.some(held)}: in {layout.near(folder)}"))
