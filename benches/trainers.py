"""Trains one peer's vocabulary with GPT-2's pattern, and saves how long the training took.

Usage: trainers.py PEER VOCAB_SIZE THREADS OUTPUT_FOLDER FILE...

Each file is JSON Lines, and has its texts beside it as a .txt file. A peer that takes an iterator
gets the texts from memory, and loading those is not timed.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

END = "<|endoftext|>"
GPT2 = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s"


def texts_of(files: list[str]) -> list[str]:
    lines = (line for file in files for line in Path(file).read_bytes().splitlines())
    return [json.loads(line)["text"] for line in lines if line.strip()]


def tokenizers(size: int, files: list[str], output: Path) -> Callable[[], object]:
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers

    tokenizer, texts = Tokenizer(models.BPE()), texts_of(files)
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=[END], initial_alphabet=alphabet, show_progress=False
    )

    def work() -> None:
        tokenizer.train_from_iterator(texts, trainer)
        tokenizer.save(str(output / "tokenizer.json"))

    return work


def rustbpe(size: int, files: list[str], _: Path) -> Callable[[], object]:
    from rustbpe import Tokenizer

    tokenizer, texts = Tokenizer(), texts_of(files)
    return lambda: tokenizer.train_from_iterator(iter(texts), size - 1, pattern=GPT2)


def gigabpe(size: int, files: list[str], _: Path) -> Callable[[], object]:
    """It reads only plain text."""
    from gigabpe import train_bpe

    plain = [f"{file}.txt" for file in files]
    return lambda: train_bpe(plain, size, special_tokens=[END], pretokenizer="bytelevel")


def gigatoken(size: int, files: list[str], _: Path) -> Callable[[], object]:
    from gigatoken import JsonlFileSource, train_bpe

    return lambda: train_bpe(JsonlFileSource(files), size, [END])


TRAINERS = {peer.__name__: peer for peer in (gigabpe, gigatoken, rustbpe, tokenizers)}


def main() -> None:
    peer, size, threads, output, *files = sys.argv[1:]
    os.environ["RAYON_NUM_THREADS"] = threads
    work = TRAINERS[peer](int(size), files, Path(output))
    start = time.perf_counter()
    _result = work()  # Held, so that freeing it is not timed.
    Path(output, "seconds").write_text(str(time.perf_counter() - start))


if __name__ == "__main__":
    main()
