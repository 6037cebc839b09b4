"""Readers that turn data sets into scenes and observations."""
