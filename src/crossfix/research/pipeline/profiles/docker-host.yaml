# One large machine with Docker, which selects and grades what a cluster generated.
extends: local
jobs: 2
retries: 2
default: {sandbox: docker, workers: 8}
