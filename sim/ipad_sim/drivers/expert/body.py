"""The ego's measures, as plain numbers that compiled code can read."""

from ipad_sim.core.vehicle import LINCOLN_MKZ

HALF_LENGTH_M = LINCOLN_MKZ.length_m / 2
HALF_WIDTH_M = LINCOLN_MKZ.width_m / 2

# From the rear axle: forwards to the centre and the nose, and back to the tail.
CENTRE_M = LINCOLN_MKZ.rear_axle_to_centre_m
NOSE_M = CENTRE_M + HALF_LENGTH_M
TAIL_M = LINCOLN_MKZ.length_m - NOSE_M
