"""Has the Makefile build the library and the command, and puts both in the wheel.

The Makefile's variables, such as NVCC, CUDA_ARCHS and CFLAGS, come from the environment.
HALOTILE_BUILD names the build directory, and MAKE the make command.
"""

import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class MakeHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            sys.exit("halotile has no editable install; run make and set PYTHONPATH=build/python")
        build = Path(os.environ.get("HALOTILE_BUILD", "build/wheel"))
        binaries = [build / "python/halotile" / name for name in ("libhalotile.so.0", "halotile")]
        launcher = build / "launcher"
        jobs = len(os.sched_getaffinity(0))
        make = shlex.split(os.environ.get("MAKE", "make"))
        make += [f"-j{jobs}", f"BUILD={build}", str(launcher), *map(str, binaries)]
        if subprocess.run(make, cwd=self.root, check=False).returncode:
            sys.exit("halotile did not build; the lines above say why")

        build_data["force_include"] |= {str(path): f"halotile/{path.name}" for path in binaries}
        build_data["shared_scripts"][str(launcher)] = "halotile"
        # Through ctypes, one wheel serves every Python on this platform.
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")
