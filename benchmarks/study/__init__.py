"""Fine-tunes that try to cure a planner of reading distance from height in the image."""
