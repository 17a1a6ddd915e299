"""The examples of docs/library.md and docs/arrays.md, as they stand there."""

import importlib.util
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, ROOT, count_gpus, save_array


def extract_examples(language):
    page = "".join((ROOT / "docs" / name).read_text() for name in ("library.md", "arrays.md"))
    found = re.findall(rf"^```{language}\n(.*?)^```$", page, re.DOTALL | re.MULTILINE)
    assert found
    return found


def test_python_examples_in_page_order():
    names = {}
    for example in extract_examples("python"):
        if "cupy" not in example:
            exec(example, names)
    assert Path("edges.h5").exists()


def test_gpu_example():
    if not (count_gpus() and importlib.util.find_spec("cupy")):
        pytest.skip("no GPU, or no CuPy")
    names = {}
    exec("import halotile", names)
    exec(*(example for example in extract_examples("python") if "cupy" in example), names)
    assert names["smooth"].std() < names["image"].std() / 10


@pytest.mark.parametrize("example", extract_examples("c"), ids=["file", "array"])
def test_c_example(example):
    save_array("in.h5", np.ones((30, 40), np.float32))
    Path("example.c").write_text(example)
    Path("libhalotile.so.0").symlink_to(BUILD / "libhalotile.so")
    flags = ["-std=c99", "-Wall", "-Werror", f"-I{ROOT}/src"]
    subprocess.run(["cc", *flags, "example.c", "libhalotile.so.0", "-Wl,-rpath,."], check=True)
    subprocess.run(["./a.out"], check=True)
