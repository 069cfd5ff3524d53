"""The experiment: its loop, its callbacks, and the update of the weights."""
