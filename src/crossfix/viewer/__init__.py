"""Pages of runs and benchmarks, and their trajectories in other tools' formats."""
