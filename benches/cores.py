"""Estimates, on a small machine, how much faster a job would run on many cores.

The job gets a thread for each of those cores. At short intervals we count its threads that are
ready to run, and suppose that the processor time of that interval was shared among them. This knows
nothing of memory bandwidth or of disks, so it is an upper bound. A thread that spins would count as
one that works, so the processor time is also compared with that of a run on the real cores.
"""

import argparse
import contextlib
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import reference
from contenders import plain_job

INTERVAL_SECONDS = 0.005
HEADING = """| Threads | Processor seconds | Estimated speed-up | Reads of the tokens | Peak MB |
|---:|---:|---:|---:|---:|"""


@dataclass
class Usage:
    processor_seconds: float
    speed_up: float
    read_bytes: int
    peak_bytes: int


def ready_threads(process: Path) -> int:
    states = []
    for thread in (process / "task").iterdir():
        # A thread may end before its turn.
        with contextlib.suppress(OSError):
            states.append((thread / "stat").read_bytes().rsplit(b")", 1)[1].split()[0])
    return states.count(b"R")


def watch(command: list[str], cores: int) -> Usage:
    # The job has the lowest priority, so that it cannot delay the samples.
    pid = subprocess.Popen(["nice", "-19", *command], stdout=subprocess.DEVNULL).pid
    # Linux numbers the clock of a process's processor time like this.
    process, clock = Path(f"/proc/{pid}"), ~pid * 8 + 2
    samples = [(0.0, 1)]
    while os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None:
        ready = ready_threads(process)
        samples.append((time.clock_gettime(clock), min(max(ready, 1), cores)))
        time.sleep(INTERVAL_SECONDS)
    read_bytes = int((process / "io").read_text().split("rchar:")[1].split()[0])
    _, status, usage = os.wait4(pid, 0)
    if status != 0:
        sys.exit("tokmill failed")
    intervals = itertools.pairwise(samples)
    on_many_cores = sum((end - start) / ready for (start, _), (end, ready) in intervals)
    return Usage(samples[-1][0], samples[-1][0] / on_many_cores, read_bytes, usage.ru_maxrss * 1024)


def estimate_cores(args: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory(dir=reference.ROOT / "target") as work:
        output, job = Path(work, "output"), plain_job(args, Path(work))
        job += ["--quiet"]
        input_bytes = sum(file.stat().st_size for file in Path(work, "input").iterdir())
        runs: dict[int, list[Usage]] = {args.threads: [], args.cores: []}
        manifests = set()
        for threads in list(runs) * args.runs:
            shutil.rmtree(output, ignore_errors=True)
            os.sync()
            runs[threads].append(watch([*job, "-j", str(threads)], args.cores))
            manifests.add((output / "manifest.json").read_text())
        if len(manifests) != 1:
            sys.exit("the count of threads changes the files")
    splits = json.loads(manifests.pop())["splits"].values()
    token_bytes = sum(file["bytes"] for split in splits for file in split["files"])
    print(HEADING)
    for threads, all_runs in runs.items():
        seconds = statistics.median(run.processor_seconds for run in all_runs)
        speed_up = statistics.median(run.speed_up for run in all_runs)
        reads = (max(run.read_bytes for run in all_runs) - input_bytes) / token_bytes
        peak = max(run.peak_bytes for run in all_runs) / 1e6
        print(f"| {threads} | {seconds:.1f} | {speed_up:.1f} | {reads:.2f} | {peak:.0f} |")
