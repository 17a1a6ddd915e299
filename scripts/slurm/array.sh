#!/bin/bash
# Submits a filter as a job array with no MPI, and a join that runs once every shard is done:
#
#     ./array.sh 16 big.h5 smooth.h5 --gaussian 2
#
# The resources are in array-task.sbatch. After a failure, submit the same line again: finished
# shards are kept, and unfinished ones resume.
set -euo pipefail

if (($# < 4)) || [[ ! $1 =~ ^[1-9][0-9]*$ ]]; then
    echo "usage: $0 SHARDS IN OUT STEP... [OPTION...]" >&2
    exit 2
fi
export HALOTILE_SHARDS=$1
input=$2
output=$3
shift 3
task=$(dirname -- "$0")/array-task.sbatch

join_options=()
for option; do
    if [[ $option == --force ]]; then
        join_options=(--force)
    fi
done

# When this script runs inside an array job, sbatch would export these to the join.
unset "${!SLURM_ARRAY_@}"

# --parsable prints JOB or JOB;CLUSTER.
array=$(sbatch --parsable --export=ALL --array="0-$((HALOTILE_SHARDS - 1))" \
    "$task" filter "$@" -- "$input" "$output")
join=$(sbatch --parsable --dependency="afterok:${array%;*}" --kill-on-invalid-dep=yes \
    "$task" join "${join_options[@]}" -- "$output")
echo "Submitted the shards as job ${array%;*} and the join as job ${join%;*}"
