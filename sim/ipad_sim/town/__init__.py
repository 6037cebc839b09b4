"""OpenDRIVE towns, Bench2Drive route files, and the plans traced from the two."""

from ipad_sim.town.library import find_town as find_town
from ipad_sim.town.library import load_town as load_town
from ipad_sim.town.library import town_files as town_files
from ipad_sim.town.planner import plan_route as plan_route
from ipad_sim.town.route import Route as Route
from ipad_sim.town.route import RoutePlan as RoutePlan
from ipad_sim.town.route import ScenarioSpec as ScenarioSpec
from ipad_sim.town.route import Weather as Weather
from ipad_sim.town.route_files import find_routes as find_routes
from ipad_sim.town.route_files import read_routes as read_routes
from ipad_sim.town.route_files import write_routes as write_routes
from ipad_sim.town.tables import LaneKind as LaneKind
from ipad_sim.town.tables import Marking as Marking
from ipad_sim.town.town import Town as Town
from ipad_sim.town.town import Waypoint as Waypoint
