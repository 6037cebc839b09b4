"""The embedded world: dynamics, traffic, scenarios and criteria."""
