#!/usr/bin/env bash
# A study as a job array, with no Dask scheduler. With simstudy's environment active:
#
#   sbatch --array=1-20 cluster/shards.sbatch SPEC [--out DIR]
#
# To fill the gaps that dead shards left, submit it again with any --array=1-N.
#
#SBATCH --job-name=simstudy
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=500M
#SBATCH --time=02:00:00
#SBATCH --output=simstudy-%A-%a.log

# With exec, Slurm's signal at the time limit reaches simstudy itself.
exec simstudy run "$@" --shard "${SLURM_ARRAY_TASK_ID:?submit with --array=1-N}/$SLURM_ARRAY_TASK_MAX"
