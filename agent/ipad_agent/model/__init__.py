"""The iPad network, its configurations and its checkpoints."""
