"""The hazards of Bench2Drive's routes."""

from ipad_sim.world.scenarios.catalogue import SCENARIO_TYPES as SCENARIO_TYPES
from ipad_sim.world.scenarios.catalogue import build as build
