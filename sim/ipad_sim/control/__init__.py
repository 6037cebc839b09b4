"""From a planner's plans to pedals, in any simulator."""
