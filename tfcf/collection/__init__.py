"""Where batches come from: environments that are played, or files."""
