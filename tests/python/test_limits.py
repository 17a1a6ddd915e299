"""Exceeds each stated limit, on an input so large that any work would exceed the rlimits."""

import resource
import subprocess
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import HALOTILE, filter_values

MAX_ADDRESS_BYTES, MAX_CPU_SECONDS = 1 << 30, 5
FILTER = "filter huge.h5 out.h5"

EXPECTED_LIMITS = {
    f"{FILTER} --gaussian 1024.2": "4096",
    f"{FILTER} --gaussian 1e300": "4096",
    f"{FILTER} --gaussian 2 --truncate 1e9": "4096",
    f"{FILTER} --gradient 2 --radius 4097": "4096",
    f"{FILTER} --box 8194": "8193",
    f"{FILTER} --max 3,1e18": "8193",
    f"{FILTER} --taps @taps.txt": "8193",
    f"{FILTER} --taps @huge.h5:/data": "limit",
    f"{FILTER} --median 513": "262144",
    f"{FILTER} --mask mask.txt": "63",
    f"{FILTER} --max-mask huge.h5:/data": "limit",
    f"{FILTER} --mask large.txt": "4 MiB",
    f"{FILTER} --mask /dev/zero": "/dev/zero",
    f"{FILTER} {'--box 3 ' * 33}": "32",
    f"{FILTER} --box 3 --chunks 20000x20000": "1.0 GiB",
    f"{FILTER} --box 3 --threads 1025": "1024",
    f"{FILTER} --box 3 --devices {'cpu,' * 64}cpu": "64",
    f"{FILTER} --box 3 --shard 0/100001": "100000",
    "filter chunk.h5 out.h5 --box 3": "needs --memory",
    f"sum {'huge.h5 ' * 65} out.h5": "64",
    "preview huge.h5 out.png --size 200001": "200000",
    "preview huge.h5 out.png --size 1e7": "200000",
    f"{FILTER} --box 3 --nodata {','.join(map(str, range(17)))}": "16",
    f"{FILTER} --sharpen 1,1e39": "float32",
    f"sum huge.h5 huge.h5 out.h5 --weights {'1,' * 64}1": "64",
    "generate random out.h5 --shape 1e17": "2^53",
    "generate random out.h5 --shape 1e6x1e6x1e6": "2^56",
}


def set_resource_limits():
    resource.setrlimit(resource.RLIMIT_AS, (MAX_ADDRESS_BYTES, MAX_ADDRESS_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (MAX_CPU_SECONDS, MAX_CPU_SECONDS))


def write_inputs():
    with h5py.File("huge.h5", "w") as file:
        file.create_dataset("data", (10**6, 10**6), "f4", chunks=(512, 512))
    with h5py.File("chunk.h5", "w") as file:
        shape = (30000, 30000)
        data = file.create_dataset("data", shape, "f4", chunks=shape, compression="gzip")
        data.id.write_direct_chunk((0, 0), zlib.compress(b"never decoded"))
    Path("taps.txt").write_text("1\n" * 8194)
    Path("mask.txt").write_text("1 1\n" * 64)
    with Path("large.txt").open("w") as file:
        file.write("1 1\n" * 1000)
        file.truncate(1 << 34)


@pytest.mark.parametrize("command", EXPECTED_LIMITS, ids=lambda command: command[:60])
def test_refusal_is_cheap_and_names_limit(command):
    write_inputs()
    process = subprocess.run(
        [HALOTILE, *command.split()], capture_output=True, text=True, preexec_fn=set_resource_limits
    )
    (line,) = process.stderr.splitlines()
    assert process.returncode in (1, 2)
    assert EXPECTED_LIMITS[command] in line
    assert not list(Path().glob("out.*"))


@pytest.mark.parametrize(
    "steps", ["--gaussian 1024", "--box 8193", "--max 8193", "--median 15", "--box 3 " * 32]
)
def test_value_at_limit_is_accepted(steps):
    np.testing.assert_allclose(
        filter_values(np.full((9, 40), 3, "f4"), *steps.split()), 3, rtol=1e-5
    )
