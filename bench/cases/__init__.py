"""One module for each benchmark case."""
