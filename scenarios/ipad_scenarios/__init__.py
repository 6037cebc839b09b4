"""The project's own towns, routes, suites and baselines."""

from pathlib import Path

TOWNS = Path(__file__).parent / "towns"
ROUTES = Path(__file__).parent / "routes"
SUITES = Path(__file__).parent / "suites"
BASELINES = Path(__file__).parent / "baselines"
