"""NAVSIM v2.2's reactive traffic: vehicles that keep to one lane and brake for the ego."""
