#!/bin/bash
# Runs elpgv as a SLURM job that puts itself back in the queue before its walltime, until the run is done.
# Activate the environment, then give the arguments of elpgv:
#
#     sbatch driver.sbatch fit cohort.bed traits.csv --trait height --cluster slurm.yaml --out run
#
# scancel stops the run and its worker jobs; the same sbatch command resumes it.
#SBATCH --job-name=elpgv
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=2
#SBATCH --mem=8G
#SBATCH --time=24:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --output=elpgv-%j.log
#SBATCH --open-mode=append

most_restarts=20
restarts=${SLURM_RESTART_COUNT:-0}

out_of_time=false
trap 'out_of_time=true; kill -TERM $!' USR1
trap 'kill -TERM $!' TERM
elpgv "$@" &
driver=$!

# A signal ends `wait` early, while the driver is still cancelling its worker jobs.
while kill -0 $driver 2>/dev/null; do wait $driver; done
wait $driver
status=$?

if $out_of_time && ((status != 0 && restarts < most_restarts)); then
    echo "Out of time; back in the queue."
    scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
