"""Open MPI and a private Slurm, both confined to this machine's loopback."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import BUILD
from slow_disk import wait_until

HALOTILE_MPI = BUILD / "halotile-mpi"
MPI_ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_orte_execute_quiet": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_if_base_retain_loopback": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,tcp",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "ASAN_OPTIONS": "detect_leaks=0",  # Open MPI never frees its own state
}

# Two nodes that report enough cores and memory for the unedited templates.
SLURM_CONF = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={directory}/munge.sock,cred_expire=5
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={directory}/state
SlurmdSpoolDir={directory}/%n/spool
SlurmctldPidFile={directory}/slurmctld.pid
SlurmdPidFile={directory}/%n/slurmd.pid
TmpFS={directory}/%n
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0,bf_interval=1
SlurmdParameters=config_overrides
NodeName=DEFAULT CPUs=64 RealMemory=262144
NodeName=first NodeHostname=localhost NodeAddr=127.0.0.1 Port=6819
NodeName=second NodeHostname=localhost NodeAddr=127.0.0.1 Port=6820
PartitionName=all Nodes=ALL Default=YES State=UP
"""

# Slurm's name look-ups fail unless loopback has a second address.
START_SLURM = """
set -e
ip link set lo up
ip addr add 127.0.0.2/8 dev lo
mkdir -p state first/spool second/spool
(umask 077; head -c 1024 /dev/urandom >key)
munged -f --key-file="$PWD/key" --socket="$PWD/munge.sock" --pid-file="$PWD/munge.pid" \\
    --log-file="$PWD/munge.log" --seed-file="$PWD/seed"
slurmctld -D -c &
slurmd -D -N first &
slurmd -D -N second &
touch started
wait
"""
UNSHARE = ["unshare", "--net", "--pid", "--mount-proc", "--fork", "--kill-child"]


def mpi_is_missing():
    return not (HALOTILE_MPI.exists() and shutil.which("mpirun"))


def get_slurm_skip_reason():
    for program in ("slurmctld", "slurmd", "munged", "ip", "unshare", "nsenter"):
        if not shutil.which(program):
            return f"{program} is not installed"
    if os.geteuid() != 0 or subprocess.run([*UNSHARE, "true"], capture_output=True).returncode:
        return "a private Slurm needs root and namespaces"
    return None


class Slurm:
    """Runs commands inside the cluster's network namespace."""

    def __init__(self, pid, env):
        self.enter = ["nsenter", f"--net=/proc/{pid}/ns/net"]
        self.env = env

    def __call__(self, *command, env=None):
        process = subprocess.run(
            [*self.enter, *map(str, command)],
            capture_output=True,
            text=True,
            env={**self.env, **(env or {})},
            timeout=120,
        )
        assert process.returncode == 0, process.stderr
        return process.stdout.strip()


@contextlib.contextmanager
def start_private_slurm():
    """Its daemons and jobs run in their own PID namespace, and are all killed on exit."""
    with tempfile.TemporaryDirectory(prefix="slurm") as name:  # short, for the sockets in it
        directory = Path(name)
        (directory / "slurm.conf").write_text(SLURM_CONF.format(directory=directory))
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("SLURM")}
        env = {**inherited, **MPI_ENVIRONMENT, "SLURM_CONF": f"{directory}/slurm.conf"}
        env["PATH"] = f"{BUILD}:{env['PATH']}"
        with (directory / "log").open("w") as log:
            daemons = subprocess.Popen(
                [*UNSHARE, "bash", "-c", START_SLURM],
                cwd=directory,
                env=env,
                stdout=log,
                stderr=log,
            )
        try:
            wait_until(lambda: (directory / "started").exists() or daemons.poll(), "Slurm to start")
            assert daemons.poll() is None, (directory / "log").read_text()
            slurm = Slurm(daemons.pid, env)
            wait_until(lambda: slurm("sinfo", "-h", "-o", "%T") == "idle", "idle nodes")
            yield slurm
        finally:
            daemons.kill()
            daemons.wait()
