"""The simulators in which routes are driven."""
