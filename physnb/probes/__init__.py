"""Linear probes: splits, the solver, the grid of scores, its statistics, and one probe to keep."""
