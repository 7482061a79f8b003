"""`tokmill.open` and `tokmill.Tokenizer`."""

import os
import pickle
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

import tokenizers
import tokmill

FORMATS = [
    *["bin", "npy", "llmc", "olmo", "megatron", "datatrove", "litpkds", "litdata"],
    *["arrayrecord", "tfrecord", "mds", "parquet"],
]


def reference(name="openai-community/gpt2"):
    return tokenizers.Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))


@pytest.mark.parametrize("seq_len", [None, 64])
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_reads_back(texts, name, seq_len):
    records = ({"text": text, "no_loss_ranges": [(0, 1)]} for text in texts)
    tail = "pad" if seq_len or name == "litpkds" else None
    options = {"shuffle": "none", "loss_mask": True, "shard_tokens": 64 * 500, "tail": tail}
    tokmill.build(records, "data", format=name, seq_len=seq_len, **options)
    gpt2 = reference()
    documents = [[*encoding.ids, 50256] for encoding in gpt2.encode_batch(texts)]
    stream = np.concatenate(documents)
    places = np.concatenate([np.arange(len(ids)) for ids in documents])
    lines = np.repeat(np.arange(1, 401), [len(ids) for ids in documents])

    dataset, chance = pickle.loads(pickle.dumps(tokmill.open("data"))), random.Random(0)
    items = documents if seq_len is None else stream[: len(stream) // 64 * 64].reshape(-1, 64)
    assert len(dataset) == (400 if seq_len is None else dataset.tokens / 64)
    assert [ids.tolist() for ids in dataset][: len(items)] == [list(ids) for ids in items]
    for at in chance.sample(range(len(items)), 60):
        assert dataset[at].tolist() == list(items[at])
        assert dataset[at].dtype == dataset.manifest["dtype"]
        assert dataset.text(at) == gpt2.decode(list(items[at]), False)
        found = [at + 1] if seq_len is None else np.unique(lines[64 * at : 64 * at + 64]).tolist()
        assert [source.line for source in dataset.sources(at)] == found

    windows = dataset.windows(1000, stride=700, loss_mask=True, position_ids=True)
    assert len(windows) == (dataset.tokens - 1000) // 700 + 1
    for at in chance.sample(range((len(stream) - 1000) // 700), 60):
        window, place = windows[at], slice(700 * at, 700 * at + 1000)
        assert (window["input_ids"] == stream[place]).all()
        assert (window["loss_mask"] == (places[place] > 0)).all()
        assert (window["position_ids"] == np.minimum(places[place], np.arange(1000))).all()


@pytest.mark.parametrize("name", ["text", "jsonl"])
def test_a_format_of_text_gives_text(texts, name):
    tokmill.build("in.jsonl", "data", format=name, shuffle="none")
    dataset = tokmill.open("data")
    assert (len(dataset), dataset[3], dataset.source(-1)) == (400, texts[3], ("in.jsonl", 400))
    with pytest.raises(tokmill.UsageError, match="holds no tokens"):
        dataset.windows(8)


def test_padding_is_masked_though_no_mask_was_written():
    options = {"seq_len": 4, "pack": "best-fit", "shuffle": "none"}
    tokmill.build(iter(["a b", "c", "d"]), "data", **options)
    rows = tokmill.open("data").windows(4, loss_mask=True, position_ids=True)
    assert [row["loss_mask"].tolist() for row in rows] == [[1, 1, 1, 0], [1, 1, 1, 1]]
    assert [row["position_ids"].tolist() for row in rows] == [[0, 1, 2, 0], [0, 1, 0, 1]]
    assert tokmill.open("data").windows(4)[-1].dtype == np.int64


def test_what_is_read_is_the_callers_own(records):
    tokmill.build("in.jsonl", "data")
    dataset = tokmill.open("data")
    dataset[0][:] = 0
    assert dataset[0][-1] == 50256


def test_files_with_no_manifest(texts):
    tokmill.build("in.jsonl", "data", shuffle="none")
    shutil.copy("data/train.bin", "bare.bin")
    dataset = tokmill.open("bare.bin", tokenizer="gpt2", dtype=np.uint16)
    assert pickle.loads(pickle.dumps(dataset)).text(7, frame=False) == texts[7]


def test_wrong_uses_are_named(records):
    tokmill.build("in.jsonl", "data")
    dataset = tokmill.open("data")
    for kind, words, call in [
        (IndexError, "400", lambda: dataset[400]),
        (IndexError, "-401", lambda: dataset.text(-401)),
        (TypeError, "slice", lambda: dataset[:2]),
        (ValueError, "length is 0", lambda: dataset.windows(0)),
        (ValueError, "stride is 1.5", lambda: dataset.windows(8, stride=1.5)),
        (ValueError, "has only", lambda: dataset.windows(10**9)),
        (ValueError, "no val split", lambda: tokmill.open("data", "val")),
        (ValueError, "train, val", lambda: tokmill.open("data", "test")),
        (tokmill.DatasetError, "nowhere", lambda: tokmill.open("nowhere")),
    ]:
        with pytest.raises(kind, match=words):
            call()


def test_a_pickle_is_small_and_holds_only_for_the_same_dataset(records):
    tokmill.build("in.jsonl", "data")
    opened = tokmill.open("data")
    saved = pickle.dumps(opened.windows(8))
    assert len(saved) < 1000
    os.chdir("data")
    assert len(pickle.loads(saved)[0]) == 8
    tokmill.build("../in.jsonl", ".", seed=1, overwrite=True)
    for stale in (lambda: pickle.loads(saved), lambda: opened[0]):
        with pytest.raises(tokmill.DatasetError, match="replaced"):
            stale()
    os.truncate("train.bin", 100)
    with pytest.raises(tokmill.DatasetError, match=r"train\.bin"):
        tokmill.open(".")[0]


def test_many_shards_need_few_open_files(records):
    tokmill.build("in.jsonl", "data", format="npy", shard_tokens=500)
    script = """
import sys, tokmill
if sys.platform != "win32":
    import resource
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
dataset = tokmill.open("data")
assert sum(map(len, list(dataset))) == dataset.tokens > 400 * 500
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", ["openai-community/gpt2", "FacebookAI/xlm-roberta-base"])
def test_a_tokenizer_gives_the_references_ids_and_its_pickle_needs_no_file(texts, name):
    shutil.copy(hf_hub_download(name, "tokenizer.json"), "own.json")
    saved = pickle.dumps(tokmill.Tokenizer(Path("own.json")))
    Path("own.json").unlink()
    ours, theirs = pickle.loads(saved), reference(name)
    expected = [encoding.ids for encoding in theirs.encode_batch(texts, add_special_tokens=False)]
    assert [ours.encode(text) for text in texts] == expected
    assert ours.encode_batch(iter(texts * 30)) == expected * 30
    arrays = ours.encode_batch(texts, threads=1, arrays=True)
    assert [ids.tolist() for ids in arrays] == expected
    assert ours.decode(arrays[5]) == ours.decode(expected[5]) == theirs.decode(expected[5])
    assert ours.vocab_size == theirs.get_vocab_size()


def test_a_tokenizers_edges():
    plain, special = tokmill.Tokenizer(), tokmill.Tokenizer(special_text="token")
    assert pickle.loads(pickle.dumps(special)).encode("a<|endoftext|>") == [64, 50256]
    assert 50256 not in plain.encode("a<|endoftext|>")
    assert plain.encode("\ud800") == plain.encode("\ufffd")
    assert (plain.encode_batch([]), plain.encode_batch([""]), plain.decode([])) == ([], [[]], "")
    for words, call in [
        ("text cannot be of type list", lambda: plain.encode(["a"])),
        ("texts cannot be of type str", lambda: plain.encode_batch("a")),
        ("texts cannot be of type dict", lambda: plain.encode_batch({"text": ["a"]})),
        ("text 2 cannot be of type NoneType", lambda: plain.encode_batch(["a", None])),
        ("id -100 is not", lambda: plain.decode([1, -100])),
        ("id 50257 is not", lambda: plain.decode([50257])),
        ("whole numbers", lambda: plain.decode(np.zeros((2, 2), int))),
        ("is not built in", lambda: tokmill.Tokenizer("nothing")),
    ]:
        with pytest.raises(tokmill.Error, match=words):
            call()
