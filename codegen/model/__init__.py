"""The float graph: what a model means, before any number format is chosen."""
