"""`ipad serve`: a planner in its own process, for evaluators that cannot import it."""
