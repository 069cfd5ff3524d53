"""The training loop, with its collection, checkpoints, logging and distribution."""
