# SLURM whose nodes run Docker. Each node pulls the images that its jobs need.
extends: slurm-apptainer
default: {sandbox: docker}
