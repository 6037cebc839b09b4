"""The dense route under CARLA's evaluator, for planners that ask to see it."""

from ipad_sim.core.arrays import Floats
from ipad_sim.core.geometry import X
from ipad_sim.core.planning import Planner
from ipad_sim.core.surroundings import SeenRoute
from ipad_sim.drivers.course import Course
from ipad_sim.drivers.lookout import route_ahead
from ipad_sim.drivers.simple import RouteFollower
from ipad_sim.maps import RoutePlan, Town

_BACK_M, _AHEAD_M = 10.0, 30.0
"""How far from its last place on the course the ego is looked for."""


def needs_route(planner: Planner) -> bool:
    return "route" in planner.sees or isinstance(planner, RouteFollower)


class RouteGuide:
    """Follows the ego along a plan, and tells the way ahead as the embedded world does."""

    def __init__(self, town: Town, plan: RoutePlan) -> None:
        self._plan, self._course = plan, Course(town, plan)
        self._here_m = 0.0

    def ahead_of(self, pose: Floats) -> SeenRoute:
        """`pose` is the rear axle's, in the world frame."""
        stretch_m = self._here_m - _BACK_M, self._here_m + _AHEAD_M
        self._here_m = float(self._course.project(pose[None], *stretch_m)[0, X])
        return route_ahead(self._course, self._plan, pose, self._here_m)
