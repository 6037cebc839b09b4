"""CARLA as a backend: the user's own Bench2Drive evaluator, started once for each route."""
