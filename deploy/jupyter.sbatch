#!/bin/bash
# JupyterLab on a compute node. Activate an environment that has it, then run: sbatch jupyter.sbatch
# It listens on the node's loopback and needs its token. The private file jupyter-JOB.txt says how to connect.
#SBATCH --job-name=jupyter
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=2
#SBATCH --mem=8G
#SBATCH --time=08:00:00

set -eu
umask 077
exec >"jupyter-$SLURM_JOB_ID.txt" 2>&1

port=$((20000 + SLURM_JOB_ID % 10000))
# In the environment, not on the command line, which other users of the node can read.
JUPYTER_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(24))')
export JUPYTER_TOKEN

echo "On your own machine: ssh -N -J $USER@$SLURM_SUBMIT_HOST -L 8888:127.0.0.1:$port $USER@$(hostname)"
echo "Then open: http://127.0.0.1:8888/lab?token=$JUPYTER_TOKEN"
exec jupyter lab --no-browser --ip=127.0.0.1 --port="$port" --ServerApp.port_retries=0
