"""Reading data and drawing batches, on the host."""
