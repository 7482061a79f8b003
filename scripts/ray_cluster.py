"""Starts a Ray cluster of several nodes on this machine, within `scripts/offline`."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

ADDRESS = "127.0.0.1:6390"


def check_offline() -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("Ray may run only where there is nothing but loopback; use scripts/offline")


class Cluster:
    def __init__(self, folder: Path, environment: Mapping[str, str]) -> None:
        self.folder, self.nodes = folder, list[subprocess.Popen[bytes]]()
        self.environment = {**os.environ, **environment, "RAY_ADDRESS": ADDRESS}

    def add_node(self, *flags: str) -> None:
        """The first is the head, which runs no tasks. Each other has one core."""
        own = ["--num-cpus=1", f"--address={ADDRESS}"]
        if not self.nodes:
            own = ["--num-cpus=0", "--head", f"--port={ADDRESS.split(':')[1]}"]
            own += ["--include-dashboard=false", f"--temp-dir={self.folder}"]
        ports = 20_000 + 500 * len(self.nodes)
        own += [f"--min-worker-port={ports}", f"--max-worker-port={ports + 499}"]
        start = "start --block --disable-usage-stats --object-store-memory=100000000"
        command = [sys.executable, "-m", "ray.scripts.scripts", *start.split(), *own, *flags]
        log = self.folder / f"node{len(self.nodes)}.log"
        with log.open("wb") as out:
            environment = {**self.environment, "PYTHONUNBUFFERED": "1"}
            node = subprocess.Popen(
                command, stdout=out, stderr=out, env=environment, start_new_session=True
            )
        self.nodes.append(node)
        while b"Ray runtime started" not in log.read_bytes():
            if node.poll() is not None:
                raise RuntimeError(log.read_text())
            time.sleep(0.2)

    def kill_node(self, number: int) -> None:
        """Its workers end with it."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.nodes[number].pid, signal.SIGKILL)
        self.nodes[number].wait()


@contextlib.contextmanager
def started(workers: int, environment: Mapping[str, str]) -> Iterator[Cluster]:
    check_offline()
    # Its sockets lie there, and their paths must be short.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        cluster = Cluster(Path(folder), environment)
        try:
            for _ in range(1 + workers):
                cluster.add_node()
            yield cluster
        finally:
            for number in reversed(range(len(cluster.nodes))):
                cluster.kill_node(number)
