"""`train`: from examples to a model for `--score`."""
