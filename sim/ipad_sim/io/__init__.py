"""Files: atomic writes, and one bounded reader for each format."""
