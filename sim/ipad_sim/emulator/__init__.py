"""CARLA's wire protocol over a Simulation. CARLA's frame and units stop here."""

HOST = "127.0.0.1"
SERVER_NAME = "ipad-drive emulator"
"""The spectator's `server` attribute, so that our results are never taken for CARLA's."""
