"""What a run stores and shows: its folder, checkpoints, metrics, clock and progress bar."""
