"""The script that lays out the bundled town. It is not part of the installed package."""
