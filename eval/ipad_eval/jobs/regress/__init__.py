"""Suites, baselines, and the gate that compares a planner with its past."""
