"""NAVSIM as users have it: OpenScene logs, nuPlan maps, split files and submissions."""
