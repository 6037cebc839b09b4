"""One route in one simulation, with its scenarios, traffic and criteria."""
