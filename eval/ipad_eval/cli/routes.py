"""`ipad routes`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ipad_eval.cli.options import PluginNames, Seed, Towns


def routes(
    file: Annotated[Path, Argument(help="The route file to write.")],
    town: Annotated[
        list[str] | None,
        Option(metavar="NAME[=WEIGHT]", show_default="bundled", help="A town; may be repeated."),
    ] = None,
    types: Annotated[
        list[str] | None,
        Option("--type", show_default="all 44", help="A scenario type; may be repeated."),
    ] = None,
    count: Annotated[
        int | None, Option(min=1, show_default="one per type", help="Routes in all.")
    ] = None,
    avoid: Annotated[
        list[str] | None,
        Option(metavar="ROUTES", help="Keep 30 m from this file's routes; may be repeated."),
    ] = None,
    towns: Towns = None,
    plugin: PluginNames = None,
    seed: Seed = 0,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace the file if it exists.")
    ] = False,
) -> None:
    """Generate routes like Bench2Drive's, each with a scenario that is known to set up."""
    from collections import Counter

    from ipad_eval.report.layout import wrapped
    from ipad_eval.runner.outputs import refuse_same
    from ipad_eval.runner.plugins import Plugins
    from ipad_sim.core.errors import InputError
    from ipad_sim.maps import find_town, load_town, read_routes, write_routes
    from ipad_sim.scenarios import SCENARIO_TYPES
    from ipad_sim.scenarios.catalogue import town_for
    from ipad_sim.scenarios.generator import generate_across

    if file.is_dir() or (file.exists() and not overwrite):
        raise InputError(f"{file} exists. Name a new file, or replace a file with --overwrite.")
    Plugins.load(plugin or ())
    chosen = list(dict.fromkeys(types or SCENARIO_TYPES))
    town = town or sorted(set(map(town_for, chosen)))
    names = [name for name, _ in map(_weighted, town)]
    refuse_same(file, [*(avoid or ()), *(find_town(name, towns) for name in names)])
    weights = {load_town(name, towns): weight for name, weight in map(_weighted, town)}
    taken = [route for source in avoid or () for route in read_routes(source)]
    generated = generate_across(weights, chosen, count or len(chosen), seed, avoid=taken)
    write_routes(file, generated)
    by_town = Counter(route.town for route in generated)
    spread = ", ".join(f"{number} in {name}" for name, number in by_town.most_common())
    print(wrapped(f"Wrote routes to {file}: {spread}."))


def _weighted(text: str) -> tuple[str, float]:
    from ipad_sim.core.errors import InputError

    name, given, weight = text.partition("=")
    try:
        return name, float(weight) if given else 1.0
    except ValueError:
        raise InputError(f"--town {text}: give a number as the weight, as in {name}=2.") from None
