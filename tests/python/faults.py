"""Runs the command under tests/shim/faults.c, which kills it, pauses it or fails a system call."""

import atexit
import contextlib
import functools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from harness import HALOTILE, ROOT, run_halotile


@functools.cache
def build_shim():
    directory = Path(tempfile.mkdtemp(prefix="halotile-shim-"))
    atexit.register(shutil.rmtree, directory)
    library = directory / "faults.so"
    source = ROOT / "tests/shim/faults.c"
    compiler = ["cc", "-D_GNU_SOURCE", "-shared", "-fPIC"]
    subprocess.run([*compiler, source, "-ldl", "-o", library], check=True)
    return library


def make_fault_env(action=None, at=1, calls=None, remote=False):
    """Returns an environment that injects `action` (the shim's FAULT) at call number `at`."""
    env = {"LD_PRELOAD": str(build_shim()), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    if action:
        env |= {"FAULT": str(action), "FAULT_AT": str(at)}
    if calls:
        env["FAULT_CALLS"] = calls
    if remote:
        env["FAULT_REMOTE"] = "1"
    return env


def record_calls(*arguments, calls=None, remote=False):
    """Runs the command to completion, and returns the names of the calls that changed files."""
    with tempfile.NamedTemporaryFile("r") as log:
        run_halotile(
            *arguments, env=make_fault_env(calls=calls, remote=remote) | {"FAULT_LOG": log.name}
        )
        return log.read().split()


def kill_at_call(*arguments, at, calls=None, remote=False):
    run_halotile(*arguments, status=-signal.SIGKILL, env=make_fault_env("kill", at, calls, remote))


class PausedRun:
    def __init__(self, process):
        self.process = process

    def finish(self, status=0):
        """Continues the run until it exits, and returns the lines of its stderr."""
        self.process.send_signal(signal.SIGCONT)
        stderr = self.process.communicate(timeout=300)[1]
        assert self.process.returncode == status, stderr
        return stderr.splitlines()


@contextlib.contextmanager
def pause_at_call(*arguments, at, calls=None, remote=False, env=None):
    """Yields a run that is suspended just before call number `at`."""
    command = [HALOTILE, *map(str, arguments), "--quiet"]
    env = os.environ | make_fault_env("pause", at, calls, remote) | (env or {})
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            event = os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            assert event.si_code == os.CLD_STOPPED, "the run ended before that call"
            yield PausedRun(process)
        finally:
            process.kill()


def stop_at_call(*arguments, at, calls=None, status=75, env=None):
    """Sends SIGTERM just before call number `at`, and waits for the clean stop."""
    with pause_at_call(*arguments, at=at, calls=calls, env=env) as paused:
        paused.process.terminate()
        paused.finish(status=status)


def list_directory():
    return sorted(str(path) for path in Path().iterdir())
