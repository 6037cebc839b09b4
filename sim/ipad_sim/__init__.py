"""The world of ipad-drive: log replay, the embedded simulator and the planner interface."""

from ipad_sim.cameras import Camera
from ipad_sim.errors import InputError
from ipad_sim.planning import Command, Observation, Plan, Planner

__all__ = ["Camera", "Command", "InputError", "Observation", "Plan", "Planner"]
