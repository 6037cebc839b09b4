"""Seeded routes like Bench2Drive's, for any town and scenario type."""

from ipad_sim.scenarios.generator.routes import generate_across as generate_across
from ipad_sim.scenarios.generator.routes import generate_routes as generate_routes
