"""Reads the JSON Lines corpora that the benchmark and the interop tests are given."""

import gzip
import io
import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, cast

import zstandard


def open_plain(path: Path) -> IO[bytes]:
    if path.suffix == ".zst":
        return io.BufferedReader(zstandard.open(path, "rb"))
    return cast(IO[bytes], gzip.open(path)) if path.suffix == ".gz" else path.open("rb")


def texts(paths: Iterable[Path]) -> Iterator[str]:
    """The texts that are not empty, in order."""
    for path in paths:
        with open_plain(path) as lines:
            yield from filter(None, (json.loads(line)["text"] for line in lines if line.strip()))


def batches(items: Iterator[str], size: int) -> Iterator[list[str]]:
    while batch := list(itertools.islice(items, size)):
        yield batch
