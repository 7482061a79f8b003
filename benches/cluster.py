"""Times the tasks of a cluster: on Ray beside one process, and then one at a time."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import exactness
import ray_cluster
import reference
from contenders import HERE, TOKMILL, Contender, plain_job, report

# As `peers.on_ray` has it.
SHARDS = ["--shard-tokens", "100M"]
# The fewest that have relays.
RELAYED_TASKS = 17


def compare_cluster(args: argparse.Namespace, expected: Counter[bytes], text_bytes: int) -> None:
    with tempfile.TemporaryDirectory(dir=reference.ROOT / "target") as work:
        output, form = Path(work, "output"), args.forms[0]
        job = plain_job(args, Path(work), form)
        files, tokenizer = job[2 : job.index("-o")], job.index("-t") + 1
        script = [sys.executable, str(HERE / "peers.py"), "on_ray", job[tokenizer], "1"]
        os.environ["RAY_ADDRESS"] = ray_cluster.ADDRESS
        with ray_cluster.started(args.threads, {}):
            results = [
                Contender(f"-j {args.threads}", job + SHARDS),
                Contender(f"{args.threads} Ray workers", [*script, str(output), *files]),
            ]
            checksums = set()
            for contender in results * args.runs:
                contender.run(output)
                checksums.add(str(json.loads((output / "manifest.json").read_text())["splits"]))
        if len(checksums) > 1 or exactness.written_documents(output) != expected:
            sys.exit("Ray's files are not those of one process, or the ids not the reference's")
        report(form, results, text_bytes)
        shutil.rmtree(output)
        report_steps(job[2:], output)


def report_steps(arguments: list[str], output: Path) -> None:
    flags = ["--tasks", str(RELAYED_TASKS), "--shard-tokens", "10M", "--json"]
    plan = json.loads(subprocess.check_output([TOKMILL, "plan", *arguments, *flags]))
    seconds, left_bytes, before = defaultdict[str, float](float), {}, 0
    for step in plan["steps"]:
        for task in step["missing"]:
            command = [str(TOKMILL), "task", "-q", plan["plan"], step["name"], str(task)]
            measure = [sys.executable, "-S", str(HERE / "measure.py"), *command]
            measured = subprocess.run(measure, check=True, capture_output=True)
            seconds[step["name"]] += float(measured.stdout.split()[0])
        after = sum(file.stat().st_size for file in output.rglob("*") if file.is_file())
        left_bytes[step["name"]], before = max(after - before, 0), after
    tokens = json.loads((output / "manifest.json").read_text())["tokens"]["written"]
    print(f"\n{RELAYED_TASKS} tasks a step, one at a time on one core, for {tokens:,} tokens\n")
    print("| Step | Seconds | Million tokens a second | Bytes left for each token |")
    print("|---|---:|---:|---:|")
    for name, time in seconds.items():
        print(
            f"| {name} | {time:.2f} | {tokens / time / 1e6:.0f} | {left_bytes[name] / tokens:.2f} |"
        )
