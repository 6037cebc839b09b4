"""A drive kept whole, so that it can be measured and drawn again without its planner."""
