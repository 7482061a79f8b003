"""Runs one whole pipeline once, and saves how long its work took, without imports.

Usage: peers.py PEER TOKENIZER THREADS OUTPUT_FOLDER FILE...
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class Job:
    tokenizer: str
    threads: int
    output: Path
    files: list[str]


def nanogpt(job: Job) -> Callable[[], object]:
    """nanoGPT's method: split and shuffle with `datasets`, map tiktoken over it, write .bin."""
    import datasets
    import numpy as np
    import tiktoken

    def encode(record: dict[str, Any]) -> dict[str, Any]:
        encoding = tiktoken.get_encoding(job.tokenizer)
        ids = [*encoding.encode_ordinary(record["text"]), encoding.eot_token]
        return {"ids": ids, "length": len(ids)}

    def work() -> None:
        cache = str(job.output / "cache")
        whole = datasets.load_dataset("json", data_files=job.files, split="train", cache_dir=cache)
        splits = whole.train_test_split(test_size=0.005, seed=0)
        encoded = splits.map(encode, remove_columns=whole.column_names, num_proc=job.threads)
        dtype = np.min_scalar_type(tiktoken.get_encoding(job.tokenizer).max_token_value)
        for name, split in encoded.items():
            with (job.output / f"{name}.bin").open("wb") as out:
                for batch in split.with_format("numpy").iter(batch_size=1024):
                    np.concatenate(batch["ids"]).astype(dtype).tofile(out)

    return work


def datatrove(job: Job) -> Callable[[], object]:
    """Its reader and tokenizer stages, a task for each thread, each shuffling its own output."""
    from datatrove.pipeline.tokens import DocumentTokenizer

    return pipeline(job, DocumentTokenizer)


def step(job: Job) -> Callable[[], object]:
    """The same pipeline with tokmill's step."""
    from tokmill.datatrove import DocumentTokenizer

    return pipeline(job, DocumentTokenizer)


def pipeline(job: Job, tokenizer_step: Any) -> Callable[[], object]:
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.readers import JsonlReader

    stages = [
        JsonlReader(str(Path(job.files[0]).parent)),
        tokenizer_step(str(job.output / "tokens"), tokenizer_name_or_path=job.tokenizer, seed=0),
    ]
    executor = LocalPipelineExecutor(
        stages, tasks=job.threads, logging_dir=str(job.output / "logs"), start_method="fork"
    )
    return lambda: executor.run()


def package(job: Job, inputs: Iterable[str] | None = None) -> Callable[[], object]:
    """`tokmill.build` on the files."""
    from tokmill import build

    return lambda: build(
        inputs or job.files, job.output, tokenizer=job.tokenizer, val=0.005, threads=job.threads
    )


def on_ray(job: Job) -> Callable[[], object]:
    """The same on the cluster at RAY_ADDRESS, with a core for each task."""
    import ray
    from tokmill import build

    ray.init()
    options: Any = {"tokenizer": job.tokenizer, "val": 0.005, "shard_tokens": "100M"}
    return lambda: build(job.files, job.output, engine="ray", **options)


def generator(job: Job) -> Callable[[], object]:
    """`tokmill.build` on a generator that reads the files with Python's `json`."""

    def texts() -> Iterator[str]:
        for file in job.files:
            with Path(file).open("rb") as lines:
                yield from (json.loads(line)["text"] for line in lines if line.strip())

    return package(job, texts())


def chat_template(job: Job) -> Callable[[], object]:
    """transformers renders and encodes conversations that are in memory, with no mask."""
    os.environ["RAYON_NUM_THREADS"] = str(job.threads)
    from transformers import PreTrainedTokenizerFast

    lines = (line for file in job.files for line in Path(file).read_bytes().splitlines())
    conversations = [json.loads(line)["messages"] for line in lines]
    load = PreTrainedTokenizerFast.from_pretrained
    return lambda: load(job.tokenizer).apply_chat_template(conversations)


def xz(job: Job) -> Callable[[], object]:
    """Only decompresses: the outer archive to disk, then the inner ones on all cores to nowhere."""
    script = (
        'xz -dc -T"$2" "$1" | tar -x && '
        'find . -name "*.xz" -print0 | xargs -0 -n8 -P"$2" xz -dc >/dev/null'
    )
    command = ["bash", "-o", "pipefail", "-c", script, "xz", job.files[0], str(job.threads)]
    return lambda: subprocess.run(command, cwd=job.output, check=True)


PEERS = {peer.__name__: peer for peer in (nanogpt, datatrove, xz)}
OTHERS = {way.__name__: way for way in (package, on_ray, generator, step, chat_template)}
PEERS_BY_FORM = {
    "plain": ["gigatoken", "tokenizers", "fastokens", "sentencepiece", "nanogpt", "datatrove"],
    "zstd": ["gigatoken", "nanogpt", "datatrove"],
    "parquet": ["gigatoken"],
    "openwebtext": ["xz"],
}


def main() -> None:
    peer, tokenizer, threads, output, *files = sys.argv[1:]
    work = (PEERS | OTHERS)[peer](Job(tokenizer, int(threads), Path(output), files))
    start = time.perf_counter()
    _result = work()  # Held, so that freeing it is not timed.
    Path(output, "seconds").write_text(str(time.perf_counter() - start))


if __name__ == "__main__":
    main()
