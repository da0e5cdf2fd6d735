"""cluster/slurm.sh under a real Slurm of one node, which the test starts on loopback."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.faults.servers import free_port, serving
from tests.faults.study import wait_until
from twbr_rllib.records.folder import ResultsFolder

pytestmark = [pytest.mark.ray, pytest.mark.slow]

SCRIPT = Path(__file__).parents[2] / "cluster" / "slurm.sh"
CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000
PartitionName=all Nodes=ALL Default=YES
"""


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()


@pytest.fixture
def _node(monkeypatch):
    if os.geteuid() != 0 or not all(map(shutil.which, ("munged", "slurmctld", "slurmd", "sbatch"))):
        pytest.skip("this needs root, and Debian's munge, slurmctld, slurmd and slurm-client")
    with ExitStack() as running:
        folder = Path(running.enter_context(TemporaryDirectory(dir="/tmp")))  # short enough for a socket
        host, ports = socket.gethostname().partition(".")[0], (free_port(), free_port())
        (folder / "slurm.conf").write_text(CONFIG.format(host=host, ports=ports, folder=folder))
        (folder / "munge.key").write_bytes(os.urandom(128))
        monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        servers = {
            ("munged", "-F", "--force", *(f"--{flag}={folder}/munge.{end}" for flag, end in files.items())): (
                (folder / "munge.socket").exists
            ),
            ("slurmctld", "-D"): lambda: "is UP" in slurm("scontrol", "ping"),
            ("slurmd", "-D"): lambda: slurm("sinfo", "--noheader", "--format=%T") == "idle",
        }
        for command, is_ready in servers.items():
            (home := folder / command[0]).mkdir()
            running.enter_context(serving(command, home, is_ready))
        yield
        slurm("scancel", "--partition=all")
        wait_until(lambda: not slurm("squeue", "--noheader"))


@pytest.mark.usefixtures("_node")
def test_an_array_stops_at_slurms_signal_and_goes_on_when_it_is_submitted_again(laptop, tmp_path, monkeypatch):
    (scratch := tmp_path / f"job-{'0' * 60}").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    sweep = ["study.yaml", "seeds=2", "budget=1500", "env_config={fault: crawls, flag: crawling}"]
    array = ["--array=0-1", "--cpus-per-task=1", SCRIPT, *sweep, "--out", "out", "--cache-dir", tmp_path / "cache"]

    def statuses():
        return sorted(run["status"] for run in ResultsFolder("out").runs().values())

    job = slurm("sbatch", "--parsable", *array)
    wait_until(Path("crawling").exists)
    slurm("scancel", "--signal=TERM", "--batch", job)
    wait_until(lambda: not slurm("squeue", "--noheader"))
    assert "stopped" in statuses()
    assert list(Path("out/checkpoints").iterdir())

    subprocess.run(["sbatch", "--wait", *array], check=True, timeout=900)
    assert statuses() == ["finished"] * 2
    assert list(scratch.glob("ray/session_*"))
