"""A sweep from benchmark to trained model: we plan its steps, and Snakemake runs their jobs."""
