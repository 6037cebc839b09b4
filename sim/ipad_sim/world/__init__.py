"""Bodies in a town, and how they move."""
