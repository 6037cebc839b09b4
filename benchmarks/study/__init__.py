"""Small training runs that show what the parts of the network and of the data contribute."""
