#!/bin/bash
# A shard or the join of a job array, as array.sh submits them. Edit the resources for one shard.

#SBATCH --job-name=halotile
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=8G
#SBATCH --time=1:00:00
#SBATCH --signal=USR1@60
#SBATCH --requeue
#SBATCH --open-mode=append

job=$SLURM_JOB_ID
shard=()
if [[ $1 != join && -n $SLURM_ARRAY_TASK_ID ]]; then
    # One task's SLURM_JOB_ID also identifies the whole array.
    job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
    shard=(--shard "$SLURM_ARRAY_TASK_ID/$HALOTILE_SHARDS")
fi

# sbatch exports the SLURM_* variables of a submitting job, and srun reads them as options. Keep only
# this job's own memory request, and no inherited CPU binding.
unset "${!SLURM_CPU_BIND@}" "${!SLURM_MEM_BIND@}"
case $(scontrol show job "$job") in
*MemPerTres=*) unset SLURM_MEM_PER_{NODE,CPU} ;;
*MinMemoryCPU=*) unset SLURM_MEM_PER_{NODE,GPU} ;;
*) unset SLURM_MEM_PER_{CPU,GPU} ;;
esac

srun --cpus-per-task="$SLURM_CPUS_PER_TASK" halotile "${shard[@]}" "$@"
status=$?

# Status 75 means that this run saved new work. A cancelled job is no longer RUNNING.
if ((status == 75)) && [[ $(squeue -h -o %T -j "$job") == RUNNING ]]; then
    if ((${SLURM_RESTART_COUNT:-0} < ${HALOTILE_MAX_RESTARTS:-100})); then
        scontrol requeue "$job"
    else
        echo "job $job reached HALOTILE_MAX_RESTARTS; submit it again to resume" >&2
    fi
fi
exit "$status"
