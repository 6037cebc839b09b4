"""The controller, and the planners that need no training."""
