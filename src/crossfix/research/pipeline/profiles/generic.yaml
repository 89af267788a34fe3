# Any scheduler with a command that takes a job script. This one is written for PBS Pro: extend
# it with your own three commands. The status command is what notices a job that was killed.
executor: cluster-generic
jobs: 50
retries: 3
snakemake:
  cluster-generic-submit-cmd: >-
    qsub -V -l select=1:ncpus={threads}:mem={resources.mem_mb}mb:ngpus={resources.gpu}
    -l walltime=$(({resources.runtime} * 60))
  cluster-generic-status-cmd: >-
    state() { case $(qstat -x -f "$1") in *"Exit_status = 0"*) echo success;;
    *"job_state = F"*) echo failed;; *) echo running;; esac; }; state
  cluster-generic-cancel-cmd: qdel
  latency-wait: 60
default: {sandbox: apptainer, cpus: 4, memory_mb: 16000, minutes: 720}
stages:
  prepare: {local: true}
  report: {local: true}
  bench: {gpus: 2}
  tts: {gpus: 2}
  sft: {gpus: 8, cpus: 32, memory_mb: 512000, minutes: 1440}
  rl: {gpus: 8, cpus: 32, memory_mb: 512000, minutes: 1440}
