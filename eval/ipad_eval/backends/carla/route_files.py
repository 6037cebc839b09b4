"""A file for each route, cut from the user's own so that CARLA gets every digit and attribute."""

import re
import tempfile
from pathlib import Path

from lxml import etree

from ipad_eval.backends.request import Request
from ipad_sim.core.errors import InputError
from ipad_sim.io.xml_files import read_records
from ipad_sim.maps import Route, find_routes

# The evaluator joins these into a name, which agents split at plus signs and use as a folder.
_PLAIN_NAME = re.compile(r"[^/+]{1,100}")


def single_route_files(request: Request) -> dict[str, bytes]:
    """By route id. Routes that the evaluator would stumble over are refused."""
    sources = {trial.route.id: trial.source for trial in request.trials}
    for trial in request.trials:
        _check(trial.route)
    files = {}
    with tempfile.TemporaryDirectory() as scratch:
        for source in set(sources.values()):
            if source in request.own_sources:  # Not yet in the run's folder.
                path = Path(scratch) / Path(source).name
                path.write_bytes(request.files[path.name])
            else:
                path = find_routes(source)
            for route_id, element in _elements(path).items():
                if sources.get(route_id) == source:
                    files[route_id] = b"<routes>" + element + b"</routes>"
    return files


def _elements(path: Path) -> dict[str, bytes]:
    found = {}

    def keep(route: etree._Element) -> None:
        # We read past these two slips, and the evaluator does not.
        for element in route.iter("route", "scenario"):
            element.attrib.update({name: text.strip() for name, text in element.attrib.items()})
        for weathers in route.findall("weathers"):
            if weathers.find("weather") is None:
                route.remove(weathers)
        found[route.get("id", "")] = etree.tostring(route, with_tail=False)

    read_records(path, {"route": keep})
    return found


def _check(route: Route) -> None:
    if not route.scenarios:
        raise InputError(
            f"Route {route.id} has no scenario, and the evaluator needs one. A T_Junction or "
            "SequentialLaneChange scenario adds no actors."
        )
    for name in (route.town, route.scenarios[0].name):
        if not _PLAIN_NAME.fullmatch(name):
            raise InputError(
                f"Route {route.id}: the evaluator makes a folder's name of {name[:110]!r}. "
                "Use up to 100 characters, without / or +."
            )
