"""Recording episodes, and the loop that drives and retrains."""
