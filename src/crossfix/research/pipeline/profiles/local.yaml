# This machine. Jobs that serve or train a model take turns.
executor: local
jobs: 4
retries: 1
snakemake:
  resources: own_model=1
