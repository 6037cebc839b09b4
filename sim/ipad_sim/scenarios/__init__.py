"""Hazards on routes, and what it takes to write one."""

from ipad_sim.episode.hazard import SetupError
from ipad_sim.episode.measures import DriveLog, expectation, measure
from ipad_sim.episode.stage import Script, Stage, forever, race, wait
from ipad_sim.scenarios.catalogue import SCENARIO_TYPES as SCENARIO_TYPES
from ipad_sim.scenarios.catalogue import start_episode as start_episode
from ipad_sim.scenarios.declaring import AtJunction, Choice, Number, OnRoad
from ipad_sim.scenarios.registry import scenario
from ipad_sim.scenarios.vehicles import ADULT, CAR, CHILD, CYCLIST, TRUCK, VAN, box

__all__ = [
    "ADULT",
    "CAR",
    "CHILD",
    "CYCLIST",
    "TRUCK",
    "VAN",
    "AtJunction",
    "Choice",
    "DriveLog",
    "Number",
    "OnRoad",
    "Script",
    "SetupError",
    "Stage",
    "box",
    "expectation",
    "forever",
    "measure",
    "race",
    "scenario",
    "wait",
]
