"""Planners on NAVSIM's logged scenes: `ipad score` and `ipad submit`."""
