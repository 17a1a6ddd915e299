"""Times whole processes on one input file."""

import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from inputs import InputSpec

TIMED_OUT = 124


class Bench:
    def __init__(self, build: Path, directory: Path, time_budget_seconds: float) -> None:
        self.time_budget_seconds = time_budget_seconds
        self.build = build
        self.directory = directory
        self.source = directory / "in.h5"
        self.target = directory / "out.h5"
        self.input_spec: InputSpec | None = None
        self.warmed_up: set[str] = set()

    def has_gpu(self) -> bool:
        info = subprocess.check_output([self.build / "halotile", "info", "--json"])
        return bool(json.loads(info)["gpus"])

    def prepare_input(self, input_spec: InputSpec) -> None:
        if input_spec != self.input_spec:
            self.source.unlink(missing_ok=True)
            self.target.unlink(missing_ok=True)
            input_spec.write(self.source)
            self.input_spec = input_spec
            os.sync()

    def run_once(
        self, command: list[object], cold: bool, timeout_seconds: float = math.inf
    ) -> float:
        """A run that is cut short takes infinitely long."""
        self.target.unlink(missing_ok=True)
        if cold:
            os.sync()
            with self.source.open() as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        # subprocess's own timeout polls, which would round the times up.
        limit = ["timeout", f"{timeout_seconds:.3f}"] if timeout_seconds < math.inf else []
        start = time.perf_counter()
        done = subprocess.run([*limit, *map(str, command)], check=False, stderr=subprocess.PIPE)
        seconds = time.perf_counter() - start
        if limit and done.returncode == TIMED_OUT:
            for unfinished in self.directory.glob(f"*{self.target.name}.*"):
                shutil.rmtree(unfinished)  # or the next run would resume
            return math.inf
        done.check_returncode()
        return seconds

    def time_command(
        self, command: list[object], cold: bool = False, timeout_seconds: float = math.inf
    ) -> float:
        """The median of five runs, or of as many as it takes to exhaust the time budget."""
        times = [self.run_once(command, cold, timeout_seconds)]
        while len(times) < 5 and sum(times) < self.time_budget_seconds:
            times.append(self.run_once(command, cold, timeout_seconds))
        return statistics.median_low(times)

    def time_interleaved(self, commands: dict[str, list[object]]) -> dict[str, float]:
        """Medians of five rounds, so that a machine's drift affects all commands equally."""
        rounds = [
            {name: self.run_once(command, cold=False) for name, command in commands.items()}
            for _ in range(5)
        ]
        return {name: statistics.median(times[name] for times in rounds) for name in commands}

    def time_variants(self, *arguments: str) -> dict[str, float]:
        return self.time_interleaved(
            {text: self.build_command(f"--no-sync {text}") for text in arguments}
        )

    def build_copy_command(self) -> list[object]:
        return [self.build / "parallel_copy", self.source, self.target]

    def build_command(self, arguments: str, program: str = "halotile") -> list[object]:
        files = [self.source, self.target]
        return [self.build / program, "filter", *files, "--quiet", *arguments.split()]

    def time_halotile(self, arguments: str) -> float:
        return self.time_command(self.build_command(f"--no-sync {arguments}"))

    def time_peer(
        self,
        library: str,
        step: str,
        codec: str = "none",
        axes: str = "",
        timeout_seconds: float = math.inf,
    ) -> float:
        """`step` is as halotile takes it, such as "--gaussian 2"."""
        script = [sys.executable, Path(__file__).with_name("peers.py"), library]
        rest = [self.target, codec, *step[2:].split()]
        if library == "cupy" or (library not in self.warmed_up and not step.startswith("--sum")):
            # A library's first import, and CuPy's compiling of kernels, happen only once.
            assert self.input_spec
            InputSpec((1100, 1100), self.input_spec.dtype).write(self.directory / "small.h5")
            self.run_once([*script, self.directory / "small.h5", *rest], cold=False)
            self.warmed_up.add(library)
        return self.time_command(
            [*script, self.source, *rest, axes], timeout_seconds=timeout_seconds
        )

    def measure_peak_mib(self, arguments: str) -> float:
        """A bare interpreter forks the command, or its peak would start from this large one's."""
        self.target.unlink(missing_ok=True)
        measure = (
            "import os,sys;print(os.wait4(os.spawnv(os.P_NOWAIT,sys.argv[1],sys.argv[1:]),0)[2][2])"
        )
        command = [
            sys.executable,
            "-S",
            "-c",
            measure,
            *self.build_command(f"--no-sync {arguments}"),
        ]
        kibibytes = int(subprocess.check_output(list(map(str, command))))
        assert self.target.exists()
        return kibibytes / 1024
