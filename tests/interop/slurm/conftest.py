"""Runs Debian's Slurm, with two nodes of two cores, on the loopback address."""

import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from clusters import corpus  # noqa: F401
from seaweed import store  # noqa: F401

CONFIGURATION = """
ClusterName=tests
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort=16817
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=1000
SchedulerParameters=sched_interval=1,batch_sched_delay=0
MpiDefault=none
MailProg=/bin/true
MaxArraySize=4
NodeName=n1 NodeHostname={host} NodeAddr=127.0.0.1 Port=16818 CPUs=2 RealMemory=4000
NodeName=n2 NodeHostname={host} NodeAddr=127.0.0.1 Port=16819 CPUs=2 RealMemory=4000
PartitionName=usual Nodes=n1,n2 Default=YES State=UP
PartitionName=closed Nodes=n1,n2 State=DOWN
"""


class Slurm:
    def __init__(self, folder):
        self.environment = {"SLURM_CONF": f"{folder}/slurm.conf"}

    def __call__(self, *command, check=True):
        environment = {**os.environ, **self.environment}
        options = {"env": environment, "capture_output": True, "text": True}
        return subprocess.run(command, check=check, **options).stdout

    def queue(self, columns="%i %T %j"):
        lines = self("squeue", "--noheader", "--array", f"--format={columns}").splitlines()
        return [line.split() for line in lines]

    def drain(self):
        deadline = time.monotonic() + 400
        while self.queue():
            assert time.monotonic() < deadline, self.queue("%i %T %r %j")
            time.sleep(0.3)


@pytest.fixture(scope="session")
def slurm():
    with tempfile.TemporaryDirectory(prefix="slurm") as name:
        folder, host, started = Path(name), socket.gethostname().split(".")[0], []
        folder.chmod(0o755)
        (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder, host=host))
        (folder / "key").write_bytes(os.urandom(128))
        (folder / "key").chmod(0o600)
        slurm, log = Slurm(folder), (folder / "log").open("w")
        files = {
            "socket": "munge.socket",
            "key-file": "key",
            "pid-file": "pid",
            "seed-file": "seed",
        }
        munge = [
            "munged",
            "--foreground",
            *(f"--{flag}={folder}/{file}" for flag, file in files.items()),
        ]
        try:
            for command in [
                munge,
                ["slurmctld", "-D"],
                *(["slurmd", "-DN", n] for n in ["n1", "n2"]),
            ]:
                environment = {**os.environ, **slurm.environment}
                started.append(subprocess.Popen(command, env=environment, stdout=log, stderr=log))
                time.sleep(1)
            deadline = time.monotonic() + 60
            while slurm("sinfo", "-hNp", "usual", "-o", "%t", check=False).split() != ["idle"] * 2:
                assert time.monotonic() < deadline, (folder / "log").read_text()
                time.sleep(0.5)
            yield slurm
        finally:
            for process in reversed(started):
                process.terminate()
                process.wait()
            log.close()
