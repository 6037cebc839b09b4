"""The privileged expert: a path round what stands in the way, and a pace along it."""
