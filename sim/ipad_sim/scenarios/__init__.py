"""The hazards of Bench2Drive's routes."""

from ipad_sim.scenarios.catalogue import SCENARIO_TYPES as SCENARIO_TYPES
from ipad_sim.scenarios.catalogue import start_episode as start_episode
