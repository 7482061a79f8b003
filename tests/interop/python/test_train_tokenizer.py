"""`tokmill.train_tokenizer`, against the command."""

import itertools
import re
import typing
from pathlib import Path

import pyarrow as pa
import pytest

import tokmill
from runs import digests_in
from tokmill._training import TrainingOptions


def test_the_typed_options_are_the_flags(command):
    shown = command("train-tokenizer", "--help").stdout
    flags = re.findall(r"^ +(?:-\w, )?--([a-z-]+)", shown, re.MULTILINE)
    keywords = {*typing.get_type_hints(TrainingOptions), "output", "vocab_size", "json", "help"}
    assert {flag.replace("-", "_") for flag in flags} == keywords


def test_files_and_iterables_give_the_commands_bytes(command, records):
    flags = ["--vocab-size", 600, "--pattern", "o200k", "--special-token", "<a>=0"]
    command("train-tokenizer", "in.jsonl", "-o", "a", *flags, "--where", "score>1")
    kept = [record["text"] for record in records if record["score"] > 1]
    options = {"pattern": "o200k", "special_token": ["<a>=0"]}
    for number, (inputs, where) in enumerate(
        [
            (Path("in.jsonl"), "score>1"),
            (records, "score>1"),
            (pa.Table.from_pylist(records), "score>1"),
            (iter(kept), None),
        ]
    ):
        trained = tokmill.train_tokenizer(inputs, f"b{number}", 600, where=where, **options)
        assert digests_in(Path(f"b{number}")) == digests_in(Path("a"))
        assert trained.documents == len(kept) and sum(trained.dropped.values()) == (
            len(records) - len(kept) if where else 0
        )
    assert trained.special_tokens == {"<a>": 0, "<|endoftext|>": 599}
    assert "where GPT-2 has" in str(trained)
    assert tokmill.build("in.jsonl", "data", tokenizer="b0").slow_engine_reason is None


def test_an_endless_iterable_is_read_up_to_a_limit(texts):
    trained = tokmill.train_tokenizer(itertools.cycle(texts), "a", 500, max_documents=1000)
    assert trained.documents == 1000


def test_an_empty_list_overrides_the_presets_tokens(records):
    trained = tokmill.train_tokenizer("in.jsonl", "a", 500, preset="nanochat", special_token=[])
    assert trained.special_tokens == {"<|bos|>": 499}


def test_errors_are_typed_and_leave_nothing(texts):
    def failing():
        yield from texts
        raise KeyError("from the caller")

    for kind, words, inputs, size in [
        (KeyError, "from the caller", failing(), 500),
        (tokmill.EmptyError, "too little text", iter(["abc"]), 500),
        (tokmill.UsageError, "vocab-size", "in.jsonl", None),
        (tokmill.InputError, "no such file", ["a text"], 500),
    ]:
        with pytest.raises(kind, match=words):
            tokmill.train_tokenizer(inputs, "out", size)
        assert not Path("out").exists()
