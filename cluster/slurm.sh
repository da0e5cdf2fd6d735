#!/usr/bin/env bash
# A sweep as a Slurm array. Each task runs one shard on a Ray of its own, and all write to one folder.
#
#   sbatch cluster/slurm.sh study.yaml [KEY=VALUE ...] --out /shared/results --cache-dir /shared/cache
#   twbr mlflow sync /shared/results     afterwards, for MLflow
#
# Activate twbr's environment first. The same command resumes what the time limit cut short. To repeat only some tasks,
# give the first array's size:  SHARDS=16 sbatch --array=3,7 cluster/slurm.sh ...
#
#SBATCH --job-name=twbr
#SBATCH --array=0-15
#SBATCH --nodes=1
#SBATCH --cpus-per-task=16
#SBATCH --mem-per-cpu=1500M
#SBATCH --time=04:00:00
#SBATCH --signal=B:TERM@300
#SBATCH --requeue
set -euo pipefail

shard=${SLURM_ARRAY_TASK_ID:?submit this script with sbatch}/${SHARDS:-$SLURM_ARRAY_TASK_COUNT}
export LOKY_MAX_CPU_COUNT=$SLURM_CPUS_PER_TASK # for sites that do not bind a task to its CPUs

# Other users share the node's loopback, so each task's Ray asks for a token of its own.
RAY_AUTH_TOKEN=$(python3 -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN

# With exec, the SIGTERM before the time limit reaches the sweep, which writes its checkpoints. SQLite is unsafe on NFS.
exec twbr sweep "$@" --shard "$shard" --no-mlflow
