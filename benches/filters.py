"""Times a whole build with each quality filter, beside datatrove's filter on the same cores."""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from pathlib import Path

import corpus
import quality
import reference
from contenders import Contender, plain_job

# datatrove gets an even sample of about this size, since all of a corpus would take it minutes.
SAMPLE_BYTES = 4_000_000
HEADING = """| Filter | Seconds | MB/s | datatrove's MB/s | Ratio |
|---|---:|---:|---:|---:|"""


def datatrove_rate(name: str, texts: list[str]) -> float:
    """In bytes a second. Loading spaCy does not count."""
    step = quality.FILTERS[name]()
    quality.judge(step, "This sentence is long enough to be divided into words.")
    start = time.perf_counter()
    for text in texts:
        quality.judge(step, text)
    return sum(len(text.encode()) for text in texts) / (time.perf_counter() - start)


def compare_filters(args: argparse.Namespace) -> None:
    """`tests/interop/run filters --corpus` checks the verdicts."""
    texts = list(corpus.texts(args.corpus))
    text_bytes = sum(len(text.encode()) for text in texts)
    sample = texts[:: max(1, text_bytes // SAMPLE_BYTES)]
    shares = [sample[number :: args.threads] for number in range(args.threads)]
    print(HEADING)
    with (
        tempfile.TemporaryDirectory(dir=reference.ROOT / "target") as work,
        multiprocessing.Pool(args.threads) as processes,
    ):
        job = plain_job(args, Path(work))
        for name in quality.FILTERS:
            ours, rates = Contender(name, [*job, "--filter", name]), []
            for _ in range(args.runs):
                ours.run(Path(work, "output"))
                rates.append(sum(processes.starmap(datatrove_rate, [(name, s) for s in shares])))
            seconds, theirs = statistics.median(ours.seconds), statistics.median(rates)
            rate = text_bytes * args.copies / seconds
            cells = f"{seconds:.2f} | {rate / 1e6:.0f} | {theirs / 1e6:.2f} | {rate / theirs:.0f}"
            print(f"| {name} | {cells} |", flush=True)
