#!/bin/bash
# Archives the files that a build stores, for tests/python/test_golden_files.py:
#
#   tests/golden/make.sh HALOTILE NAME
#
# Run it for each release that changes a stored format, and never replace the archive of an earlier
# release. Version 1 recipes hold absolute paths, so it runs in a private /srv, under a fixed host
# name.
set -euo pipefail

if [[ $# == 2 ]]; then
    exec unshare --map-root-user --mount --uts "$0" "$1" "$2" inside
fi
halotile=$(realpath "$1")
root=$(realpath "$(dirname "$0")/../..")
hostname golden
mount -t tmpfs golden /srv
cc -D_GNU_SOURCE -shared -fPIC "$root/tests/shim/faults.c" -ldl -o /srv/faults.so
mkdir /srv/specimens # the path in the recipes of 0.1.0
cd /srv/specimens

"$root/.venv/bin/python" - <<'PYTHON'
import h5py
import numpy as np

values = np.random.default_rng(0).integers(0, 99, (32, 24), np.int16)
with h5py.File("in.h5", "w") as file:
    file.create_dataset("data", data=values).attrs.update(units="m", _FillValue=np.int16(7))
with h5py.File("in-packed.h5", "w") as file:
    file.create_dataset("data", data=values * 29).attrs.update(scale_factor=0.01)
with h5py.File("in-odim.h5", "w") as file:
    file.attrs["Conventions"] = np.bytes_("ODIM_H5/V2_2")
    what = file.create_group("dataset1/data1/what")
    what.attrs.update(gain=0.5, offset=-32.0, nodata=98.0, undetect=0.0)
    file["dataset1/data1/data"] = values.astype("u1")
with h5py.File("in-rgb.h5", "w") as file:
    image = file.create_dataset("data", data=np.dstack([values, values[::-1], 99 - values]), dtype="u1")
    kinds = {"CLASS": "IMAGE", "IMAGE_SUBCLASS": "IMAGE_TRUECOLOR", "INTERLACE_MODE": "INTERLACE_PIXEL"}
    image.attrs.update({name: np.bytes_(text) for name, text in kinds.items()})
PYTHON
touch -d @1000000000 in*.h5

run_halotile() {
    "$halotile" "$@" --quiet
}

# Kills the run in the middle of the pwrite call that the first argument counts.
run_and_kill() {
    FAULT_CALLS=pwrite FAULT_AT=$1 LD_PRELOAD=/srv/faults.so \
        "$halotile" "${@:2}" --threads 1 --band-rows 8 --devices cpu || [[ $? == 137 ]]
}

# Writes a finished output, two shards and a work directory. The job lacks only its output's name.
write_job_files() {
    local name=$1
    run_halotile "${@:2}" "$name.h5"
    run_halotile "${@:2}" "$name-shards.h5" --shard 0/2
    run_halotile "${@:2}" "$name-shards.h5" --shard 1/2
    run_and_kill 7 "${@:2}" "$name-killed.h5"
}

filter=(filter --gaussian 1 --taps-x "1,2,1" --edge wrap)
write_job_files plain "${filter[@]}" in.h5
write_job_files transposed "${filter[@]}" --axes 1,0 --dtype int16 in.h5
write_job_files gzip "${filter[@]}" --compress gzip --chunks 8x16 in.h5
write_job_files zstd generate random --shape 2x16x12 --seed 3 --compress zstd --chunks 8x8
write_job_files lz4 sum --weights 2,-0.5 --compress lz4 --chunks 8x16 in.h5 in.h5
write_job_files odim filter --box 3 in-odim.h5
write_job_files rgb filter --box 3 in-rgb.h5
write_job_files packed filter --box 3 --dtype int16 in-packed.h5
run_halotile "${filter[@]}" in.h5 virtual.h5 --shard 0/2
run_halotile "${filter[@]}" in.h5 virtual.h5 --shard 1/2
run_halotile join virtual.h5 --virtual
# Large enough that its elements start at 2 MiB.
run_and_kill 3 generate julia --shape 262144x256 large-killed.h5
fallocate --dig-holes large-killed.h5.halotile-work/cells.*

tar --create --xz --sparse --hole-detection=raw --sort=name --owner=0 --group=0 --numeric-owner \
    --file "$root/tests/golden/$2.tar.xz" -- *
