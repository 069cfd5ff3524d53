"""Exact copies of the grid-world benchmarks: Level-Based Foraging and the warehouse."""
