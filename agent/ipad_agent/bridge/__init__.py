"""Agents for other evaluators. They run in those environments, and ask `ipad serve` to plan."""
