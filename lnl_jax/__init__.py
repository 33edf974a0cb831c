"""Learning with noisy labels in JAX."""
