#!/bin/bash
# One process that uses every GPU and core it is given. Edit the resources, then:
#
#     sbatch one-node.sbatch filter big.h5 smooth.h5 --gaussian 2
#
# Shortly before the time limit halotile stops, and the job returns to the queue to carry on.

#SBATCH --job-name=halotile
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=16
#SBATCH --gres=gpu:4
#SBATCH --mem=32G
#SBATCH --time=1:00:00
#SBATCH --signal=USR1@60
#SBATCH --requeue
#SBATCH --open-mode=append

srun --cpus-per-task="$SLURM_CPUS_PER_TASK" halotile "$@"
status=$?

# 75 means stopped and resumable. A job that was cancelled is no longer RUNNING, and stays so.
if ((status == 75)) && [[ $(squeue -h -o %T -j "$SLURM_JOB_ID") == RUNNING ]]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
