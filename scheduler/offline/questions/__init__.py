"""One module for each command that asks."""
