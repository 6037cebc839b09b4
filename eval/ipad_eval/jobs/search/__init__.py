"""`ipad search`: find where a planner starts to fail, over the ranges of a suite."""
