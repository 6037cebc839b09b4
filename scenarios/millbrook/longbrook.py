"""Longbrook, the test track: a motorway and a street, straight, level and without junctions."""

from .streets import Profile

LENGTH_M = 3000.0
GEO_ORIGIN_DEG = (47.4, 8.9)
MOTORWAY = Profile(3, 3.5, (("shoulder", 3.0),), 130, centre_line="solid", one_way=True)
STREET = Profile(1, 3.5, (("parking", 2.6), ("shoulder", 0.5), ("sidewalk", 4.0)), 50)
ROADS = ((0j, MOTORWAY), (200j, STREET))
"""Where each starts. They run east."""
