"""The jobs of ipad-drive. Their interface is the `ipad` command."""
