"""A run in its work folder: identity, checkpoints, progress and results."""
