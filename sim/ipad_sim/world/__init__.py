"""The Simulation: bodies and traffic lights in a town. It knows no route, ego or score."""
