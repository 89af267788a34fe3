"""Measuring and improving the agent: benchmarks, statistics, the pipeline and training."""
