# SLURM, with task images in Apptainer. Extend it with your partitions, account and modules.
executor: slurm
jobs: 100
retries: 3
snakemake:
  # Unlike sacct, squeue works without an accounting database.
  slurm-status-command: squeue
  slurm-init-seconds-before-status-checks: 10
  slurm-requeue: true
  latency-wait: 60
default: {sandbox: apptainer, cpus: 4, memory_mb: 16000, minutes: 720}
stages:
  # Compute nodes often have no network.
  prepare: {local: true}
  report: {local: true}
  bench: {gpus: 2}
  tts: {gpus: 2}
  sft: {gpus: 8, cpus: 32, memory_mb: 512000, minutes: 1440}
  rl: {gpus: 8, cpus: 32, memory_mb: 512000, minutes: 1440}
