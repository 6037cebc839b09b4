"""Frames, boxes, scenes, and the planner interface with its types."""
