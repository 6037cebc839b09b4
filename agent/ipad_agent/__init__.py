"""The iPad agent: the network, its training, and the planner and server that run it."""

from ipad_agent.loading import load_planner

__all__ = ["load_planner"]
