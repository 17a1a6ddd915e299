#!/bin/bash
# One MPI rank on each of several nodes, all writing one file. Edit the resources, then:
#
#     sbatch many-nodes.sbatch filter big.h5 smooth.h5 --gaussian 2
#
# Shortly before the time limit halotile stops, and the job is requeued to resume.

#SBATCH --job-name=halotile
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --gres=gpu:4
#SBATCH --mem=32G
#SBATCH --time=1:00:00
#SBATCH --signal=USR1@60
#SBATCH --requeue
#SBATCH --open-mode=append

job=$SLURM_JOB_ID

# sbatch exports the SLURM_* variables of a submitting job, and srun reads them as options. Keep only
# this job's own memory request, and no inherited CPU binding.
unset "${!SLURM_CPU_BIND@}" "${!SLURM_MEM_BIND@}"
case $(scontrol show job "$job") in
*MemPerTres=*) unset SLURM_MEM_PER_{NODE,CPU} ;;
*MinMemoryCPU=*) unset SLURM_MEM_PER_{NODE,GPU} ;;
*) unset SLURM_MEM_PER_{CPU,GPU} ;;
esac

# `srun --mpi=list` lists your site's MPI plugins. Ranks exit together, so --wait only ends a job
# in which a rank has crashed.
srun --mpi="${SLURM_MPI_TYPE:-pmix}" --kill-on-bad-exit=0 --wait=60 \
    --cpus-per-task="$SLURM_CPUS_PER_TASK" halotile-mpi "$@"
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
