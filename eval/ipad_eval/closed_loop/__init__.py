"""Driving routes, in the embedded world or in CARLA."""
