"""Times what a training run asks of a finished dataset: a second phase, a search, and batches."""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np

import reference
from contenders import Contender, plain_job, report

# The texts are in the dataset seldom and nearly everywhere.
SEARCHES = ["water mill", "e "]
# The windows of one rank in a step, and their length.
BATCH_SHAPES = [(8, 1025), (32, 1025), (64, 4097)]
HEADING = """| Batch | `batches`, million tokens a second | NumPy | Ratio |
|---|---:|---:|---:|"""


def tokens_per_second(batches: Iterable[np.typing.NDArray[np.int64]]) -> float:
    start = time.perf_counter()
    return sum(batch.size for batch in batches) / (time.perf_counter() - start)


def compare_batches(folder: Path, runs: int) -> None:
    """Each takes one epoch in a random order, as int64. NumPy's order is made beforehand."""
    import tokmill

    dataset = tokmill.open(folder)
    tokens = np.memmap(folder / "train.bin", dataset.manifest["dtype"], "r")
    print(f"\n{HEADING}")
    for size, length in BATCH_SHAPES:
        batches = dataset.windows(length).batches(size)
        rows = tokens[: len(tokens) // length * length].reshape(-1, length)
        order = [batches.indices(step) for step in range(len(batches))]
        if not np.array_equal(batches[-1], rows[order[-1]]):
            raise SystemExit("the batches are not the rows of the file")
        ours, theirs = [], []
        for _ in range(runs):
            ours.append(tokens_per_second(dataset.windows(length).batches(size)))
            theirs.append(tokens_per_second(rows[indices].astype(np.int64) for indices in order))
        ratio = statistics.median(own / other for own, other in zip(ours, theirs, strict=True))
        rates = " | ".join(f"{statistics.median(rates) / 1e6:.0f}" for rates in (ours, theirs))
        print(f"| {size} by {length} | {rates} | {ratio:.2f} |")


def compare_serving(args: argparse.Namespace, text_bytes: int) -> None:
    """The earlier phase has trained on the first of the files, or on all but the last."""
    with tempfile.TemporaryDirectory(dir=reference.ROOT / "target") as work:
        output, whole, few, most = (Path(work, name) for name in ("output", "whole", "few", "most"))
        job = plain_job(args, Path(work))
        files, flags = job[2 : job.index("-o")], job[job.index("-o") :]
        for folder, own in [(whole, files), (few, files[:1]), (most, files[:-1])]:
            subprocess.run([*job[:2], *own, *flags, "-o", folder], check=True, capture_output=True)
        results = [Contender("plain", job)]
        results += [
            Contender(f"after {one.name}", [*job, "--after", str(one)]) for one in (few, most)
        ]
        search = ["sh", "-c", 'exec "$@" >/dev/null', "sh", job[0], "search", str(whole)]
        results += [Contender(f"search {text!r}", [*search, text]) for text in SEARCHES]
        for contender in results * args.runs:
            contender.run(output)
        report("plain", results, text_bytes)
        compare_batches(whole, args.runs)
