"""Results: their types, the official formats, and comparing them."""
