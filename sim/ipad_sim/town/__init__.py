"""OpenDRIVE towns, Bench2Drive route files, and the plans traced from the two."""

from ipad_sim.town.route import Route as Route
from ipad_sim.town.route import RoutePlan as RoutePlan
from ipad_sim.town.route import ScenarioSpec as ScenarioSpec
from ipad_sim.town.route import Weather as Weather
from ipad_sim.town.tables import LaneKind as LaneKind
from ipad_sim.town.tables import Marking as Marking
from ipad_sim.town.town import Town as Town
from ipad_sim.town.town import Waypoint as Waypoint
