"""Training: recipes, batches, labels, losses and the Lightning loop."""
