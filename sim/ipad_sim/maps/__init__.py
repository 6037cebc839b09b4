"""OpenDRIVE towns, Bench2Drive route files, and the plans traced from the two."""

from ipad_sim.maps.library import find_town as find_town
from ipad_sim.maps.library import load_town as load_town
from ipad_sim.maps.library import town_files as town_files
from ipad_sim.maps.planner import plan_route as plan_route
from ipad_sim.maps.route import Conditions as Conditions
from ipad_sim.maps.route import Route as Route
from ipad_sim.maps.route import RoutePlan as RoutePlan
from ipad_sim.maps.route import ScenarioSpec as ScenarioSpec
from ipad_sim.maps.route import Weather as Weather
from ipad_sim.maps.route_files import find_routes as find_routes
from ipad_sim.maps.route_files import read_routes as read_routes
from ipad_sim.maps.route_files import write_routes as write_routes
from ipad_sim.maps.tables import LaneKind as LaneKind
from ipad_sim.maps.tables import Marking as Marking
from ipad_sim.maps.town import Town as Town
from ipad_sim.maps.town import Waypoint as Waypoint
