"""A `tiktoken.Encoding` or a `tokenizers.Tokenizer` as the tokenizer, and `special_token`."""

import gc
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tiktoken
import transformers

import reference
import tokenizers
import tokmill

RANKS = {bytes([byte]): byte for byte in range(256)} | {b"th": 256, b"the": 257, b" the": 258}
PATTERN = r" ?\p{L}+|\s+|[^\s\p{L}]+"
SPECIAL = {"<|bos|>": 259, "<|endoftext|>": 300}


@pytest.fixture
def encoding():
    return tiktoken.Encoding("own", pat_str=PATTERN, mergeable_ranks=RANKS, special_tokens=SPECIAL)


def documents(path, **options):
    return [document.tolist() for document in tokmill.open(path, **options)]


def test_an_encoding_gives_its_ids_and_the_same_dataset_each_time(encoding, texts):
    summary = tokmill.build("in.jsonl", "out", tokenizer=encoding, shuffle="none", bos="<|bos|>")
    assert documents("out") == [[259, *encoding.encode_ordinary(text), 300] for text in texts]
    assert summary.manifest["tokenizer"]["name"].startswith("<tiktoken.Encoding own ")
    again = pickle.loads(pickle.dumps(encoding))
    assert tokmill.build(
        "in.jsonl", "out", tokenizer=again, shuffle="none", bos="<|bos|>"
    ).already_built
    # Another process has only the dataset's copy.
    subprocess.run([sys.executable, "-m", "tokmill", "verify", "out", "--source"], check=True)


def test_an_encoding_with_known_ranks_has_only_its_own_special_tokens(texts):
    known = reference.load_tiktoken("cl100k_base")
    own = tiktoken.Encoding(
        "own",
        pat_str=known._pat_str,
        mergeable_ranks=known._mergeable_ranks,
        special_tokens={"</s>": 100256},
    )
    summary = tokmill.build("in.jsonl", "own", tokenizer=own, shuffle="none")
    assert summary.manifest["tokenizer"]["vocab_size"] == own.n_vocab
    assert summary.slow_engine_reason is None
    assert documents("own") == [[*own.encode_ordinary(text), 100256] for text in texts]


@pytest.mark.parametrize("name", reference.BUILT_IN)
def test_a_built_in_name_and_its_encoding_are_one_tokenizer(name, texts):
    encoding = reference.load_tiktoken(name)
    infos = [
        tokmill.build("in.jsonl", folder, tokenizer=tokenizer).manifest["tokenizer"] | {"name": ""}
        for folder, tokenizer in [("named", name), ("held", encoding)]
    ]
    assert infos[0] == infos[1] and documents("named") == documents("held")
    quoted = "a".join(sorted(encoding.special_tokens_set))
    for given in (name, encoding):
        ours = tokmill.Tokenizer(given, special_text="token")
        assert ours.encode(quoted) == encoding.encode(quoted, allowed_special="all")


def test_a_tokenizer_of_the_library_is_taken_as_it_is_now(texts):
    theirs = tokenizers.Tokenizer.from_pretrained("openai-community/gpt2")
    theirs.add_tokens(["é中"])
    tokmill.build("in.jsonl", "out", tokenizer=theirs, shuffle="none")
    assert documents("out") == [[*theirs.encode(text).ids, 50256] for text in texts]
    assert 50257 in documents("out")[0]
    ours = pickle.loads(pickle.dumps(tokmill.Tokenizer(theirs)))
    assert ours.encode(texts[3]) == theirs.encode(texts[3]).ids


def test_an_object_serves_for_bare_files_arrays_retokenizing_and_a_plan(encoding, texts):
    expected = [[*encoding.encode_ordinary(text), 300] for text in texts]
    np.concatenate(expected).astype(np.uint16).tofile("train.bin")
    saved = pickle.dumps(tokmill.open("train.bin", tokenizer=encoding, dtype="uint16"))
    gc.collect()
    assert pickle.loads(saved).text(1, frame=False) == texts[1]
    tokmill.convert(expected, "arrays", tokenizer=encoding)
    tokmill.build("in.jsonl", "old", shuffle="none")
    tokmill.convert("old", "new", retokenize=encoding)
    plan = tokmill.plan(
        "in.jsonl", "planned", tokenizer=encoding, shuffle="none", tasks=1, format="npy"
    )
    for step in plan.steps:
        subprocess.run(
            [sys.executable, "-m", "tokmill", "task", plan.path, step.name, "0"], check=True
        )
    assert documents("arrays") == documents("new") == documents("planned") == expected


def test_special_tokens_are_a_list_or_a_dict(encoding, texts):
    Path("ranks").write_bytes(
        b"".join(tokmill._held._rank_file(encoding).splitlines(True)[: len(RANKS)])
    )
    for special in (SPECIAL, ["<|bos|>", "<|endoftext|>=300"]):
        ours = tokmill.Tokenizer(
            "ranks", pattern=PATTERN, special_token=special, special_text="token"
        )
        assert pickle.loads(pickle.dumps(ours)).encode("<|bos|>the<|endoftext|>") == [259, 257, 300]
        job = {
            "tokenizer": "ranks",
            "pattern": PATTERN,
            "special_token": special,
            "overwrite": True,
        }
        assert tokmill.build("in.jsonl", "out", **job).manifest["tokenizer"]["eos"] == 300


def test_another_object_is_refused_with_what_to_give(texts):
    with pytest.raises(tokmill.UsageError, match=r"tiktoken\.Encoding"):
        tokmill.build("in.jsonl", "out", tokenizer=object())
    theirs = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")
    with pytest.raises(tokmill.UsageError, match="hub id or the folder"):
        tokmill.build("in.jsonl", "out", tokenizer=theirs)
