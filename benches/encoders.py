"""Runs one peer that only encodes, in memory, and saves how long loading and encoding took.

Usage: encoders.py time|ids PEER TOKENIZER THREADS OUTPUT_FOLDER FILE...

With `ids` it saves a digest of each document's ids instead, to be compared with the reference's.
"""

import importlib
import itertools
import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np

BATCH_DOCUMENTS = 1000


@dataclass
class Encoder:
    # Loads the tokenizer, and yields what the peer makes of each batch.
    encode: Callable[[], Iterator[Any]]
    # The ids of each document in such a batch.
    documents: Callable[[Any], Iterable[Any]]


def read_texts(files: list[str]) -> list[list[str]]:
    """In batches, for the peers that read no files. It is not timed."""
    lines = (line for file in files for line in Path(file).read_bytes().splitlines())
    texts = [json.loads(line)["text"] for line in lines if line.strip()]
    starts = range(0, len(texts), BATCH_DOCUMENTS)
    return [texts[start : start + BATCH_DOCUMENTS] for start in starts]


def gigatoken(tokenizer: str, files: list[str]) -> Encoder:
    # gigatoken would else import this within the timed call, which takes a quarter of a second.
    importlib.import_module("awkward")
    from gigatoken import JsonlFileSource, ParquetFileSource, Tokenizer

    def load() -> Any:
        kind, _, path = tokenizer.partition("=")
        if kind == "json":
            return Tokenizer(path)
        if kind == "sentencepiece":
            return Tokenizer.from_sentencepiece(path)
        return Tokenizer.from_tiktoken(path, pretokenizer=kind)

    def encode() -> Iterator[Any]:
        source = ParquetFileSource if files[0].endswith(".parquet") else JsonlFileSource
        yield load().encode_files(source(files))

    return Encoder(encode, iter)


def tokenizers(tokenizer: str, files: list[str]) -> Encoder:
    from tokenizers import Tokenizer

    def encode() -> Iterator[Any]:
        # The type checker knows only version 0.23.
        compiled = Tokenizer.from_file(tokenizer).compile()  # type: ignore[attr-defined]
        options = {"add_special_tokens": False, "encode_special_tokens": True}
        for batch in batches:
            yield compiled.encode_batch(batch, truncation=None, padding=None, **options)

    batches = read_texts(files)
    return Encoder(encode, lambda encodings: (encoding.ids for encoding in encodings))


def fastokens(tokenizer: str, files: list[str]) -> Encoder:
    from fastokens import Tokenizer

    def encode() -> Iterator[Any]:
        loaded = Tokenizer.from_file(tokenizer)
        loaded.no_truncation()
        for batch in batches:
            yield loaded.encode_batch_flat(batch, split_special_tokens=True)

    def documents(flat: tuple[bytes, bytes]) -> Iterator[Any]:
        ids, offsets = np.frombuffer(flat[0], "<u4"), np.frombuffer(flat[1], "<u8")
        return (ids[start:end] for start, end in itertools.pairwise(offsets))

    batches = read_texts(files)
    return Encoder(encode, documents)


def sentencepiece(tokenizer: str, files: list[str]) -> Encoder:
    from sentencepiece import SentencePieceProcessor

    def encode() -> Iterator[Any]:
        threads = int(os.environ["RAYON_NUM_THREADS"])
        yield from map(SentencePieceProcessor(tokenizer, num_threads=threads).encode, batches)

    batches = read_texts(files)
    return Encoder(encode, iter)


ENCODERS = {peer.__name__: peer for peer in (gigatoken, tokenizers, fastokens, sentencepiece)}
# These run in the environment of encoders.txt.
APART = ("tokenizers", "fastokens")


def main() -> None:
    task, peer, tokenizer, threads, output, *files = sys.argv[1:]
    os.environ["RAYON_NUM_THREADS"] = threads
    encoder = ENCODERS[peer](tokenizer, files)
    if task == "ids":
        documents = (ids for batch in encoder.encode() for ids in encoder.documents(batch))
        arrays = (np.asarray(ids, dtype="<u4") for ids in documents if len(ids))
        digests = (blake2b(ids.tobytes(), digest_size=16).hexdigest() for ids in arrays)
        Path(output, "digests").write_text("\n".join(digests))
        return
    start = time.perf_counter()
    # The last batch is held, so that freeing it is not timed.
    for _batch in encoder.encode():
        pass
    Path(output, "seconds").write_text(str(time.perf_counter() - start))


if __name__ == "__main__":
    main()
