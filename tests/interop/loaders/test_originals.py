"""tokmill's bytes against those of the tools that it replaces, and `convert` on what they wrote."""

import json
import pickle
import shutil

import datasets
import numpy as np
import pytest
import tfrecord
import torch
from array_record.python.array_record_module import ArrayRecordWriter
from datatrove.data import Document
from datatrove.pipeline.tokens import DocumentTokenizer, DocumentTokenizerMerger
from litdata import TokensLoader
from litdata.streaming.cache import Cache
from megatron.core.datasets.indexed_dataset import IndexedDatasetBuilder

from tokens import STORIES, TEXTS, converted, encoded, joined, write_jsonl

GPT2 = "openai-community/gpt2"
IDS = encoded(TEXTS)


@pytest.fixture(autouse=True)
def corpus_file(tmp_path):
    write_jsonl(tmp_path / "in.jsonl")


def assert_same_files(theirs, ours):
    for their_file, our_file in zip(theirs, ours, strict=True):
        assert their_file.read_bytes() == our_file.read_bytes(), our_file


def run_datatrove(folder, texts, ranges=None, **options):
    options = {"eos_token": "<|endoftext|>", "shuffle_documents": False, **options}
    step = DocumentTokenizer(str(folder), tokenizer_name_or_path=GPT2, **options)
    metadata = {"no_loss_ranges": ranges}
    step.run(Document(text, str(number), metadata=metadata) for number, text in enumerate(texts))


def test_datatroves_bytes(tokmill, tmp_path):
    texts = [*TEXTS, "a<|endoftext|>b"]
    write_jsonl(tmp_path / "in.jsonl", texts)
    run_datatrove(tmp_path / "theirs", texts, save_filename="web")
    flags = ["--preset", "datatrove", "-t", GPT2, "--name", "web", "--shuffle", "none"]
    tokmill("build", "in.jsonl", "-o", "ours", *flags)
    theirs, ours = (sorted((tmp_path / folder).iterdir()) for folder in ("theirs", "ours/train"))
    assert [path.name for path in theirs] == [path.name for path in ours]
    assert_same_files(theirs, ours)
    assert converted(tokmill, tmp_path, "theirs") == [*IDS, [64, 50256, 65, 50256]]


@pytest.mark.parametrize(
    ("ranges", "theirs", "ours"),
    [
        ([[0, 5]], [0, 1, 1, 1], [0, 1, 1, 1]),
        ([[9, 15]], [1, 1], [1, 1, 0, 1]),
        ([[7, 12]], [1, 0, 1, 1], [1, 0, 0, 1]),
        ([[0, 3]], [1, 1, 1, 1], [0, 1, 1, 1]),
        ([[15, 15]], [0, 0, 0, 0], [1, 1, 1, 1]),
    ],
)
def test_where_our_masks_differ_from_datatroves(tokmill, tmp_path, ranges, theirs, ours):
    text, loss = "Hello big world", "00000_unshuffled.ds.loss"
    run_datatrove(tmp_path / "theirs", [text], ranges, save_loss_metadata=True)
    (tmp_path / "in.jsonl").write_text(json.dumps({"text": text, "no_loss_ranges": ranges}))
    tokmill(
        "build", "in.jsonl", "-o", "ours", "-f", "datatrove", "--shuffle", "none", "--loss-mask"
    )
    tokmill("convert", "theirs", "-t", "gpt2", "-o", "copy", "-f", "datatrove")
    for folder, expected in [("theirs", theirs), ("copy/train", theirs), ("ours/train", ours)]:
        assert list((tmp_path / folder / loss).read_bytes()) == expected


def test_where_our_files_differ_from_datatroves(tokmill, tmp_path):
    """By default it has no separator. And it closes a file only after passing the limit."""
    texts = ["a b c"] * 4
    write_jsonl(tmp_path / "in.jsonl", texts)
    options = {"eos_token": None, "shuffle_documents": True, "max_tokens_per_file": 3}
    run_datatrove(tmp_path / "theirs", texts, **options)
    tokmill("build", "in.jsonl", "-o", "ours", "--preset", "datatrove", "--shard-tokens", 4)
    for folder, tokens in [("theirs", [6, 6, 0]), ("ours/train", [4, 4, 4, 4])]:
        files = sorted((tmp_path / folder).glob("*_doc_shuffled.ds"))
        assert [path.stat().st_size // 2 for path in files] == tokens
    assert converted(tokmill, tmp_path, "theirs") == [[64, 275, 269]] * 4


def test_what_datatroves_merger_wrote(tokmill, tmp_path):
    run_datatrove(tmp_path / "parts", TEXTS, shuffle_documents=True, max_tokens_per_file=50_000)
    parts, merged = str(tmp_path / "parts"), str(tmp_path / "merged")
    DocumentTokenizerMerger(parts, merged, "all", max_tokens_per_file=100_000).run()
    assert sorted(converted(tokmill, tmp_path, "merged")) == sorted(IDS)


def write_megatron(prefix, documents, dtype):
    """Each document is a list of sequences."""
    builder = IndexedDatasetBuilder(f"{prefix}.bin", dtype=dtype)
    for sequences in documents:
        builder.add_document(joined(sequences), [len(sequence) for sequence in sequences])
    builder.finalize(f"{prefix}.idx")
    return [prefix.with_suffix(".bin"), prefix.with_suffix(".idx")]


@pytest.mark.parametrize(("tokenizer", "dtype"), [("gpt2", np.uint16), ("cl100k_base", np.int32)])
def test_megatrons_bytes(tokmill, tmp_path, tokenizer, dtype):
    theirs = write_megatron(tmp_path / "a", [[ids] for ids in encoded(TEXTS, tokenizer)], dtype)
    tokmill(
        "build", "in.jsonl", "-o", "ours", "-f", "megatron", "--shuffle", "none", "-t", tokenizer
    )
    assert_same_files(theirs, sorted((tmp_path / "ours").glob("train_text_document.*")))


def test_megatrons_empty_documents_sentences_and_merge(tokmill, tmp_path):
    write_jsonl(tmp_path / "in.jsonl", ["a", "", "b"])
    flags = ["-o", "ours", "--overwrite", "-f", "megatron", "--shuffle", "none"]
    for own_flags, documents in [
        (["--keep-empty", "--eos", "none"], [[[64]], [], [[65]]]),
        (["--keep-empty"], [[[64, 50256]], [[50256]], [[65, 50256]]]),
        ([], [[[64, 50256]], [[65, 50256]]]),
    ]:
        tokmill("build", "in.jsonl", *flags, *own_flags)
        ours = sorted((tmp_path / "ours").glob("train_text_document.*"))
        assert_same_files(write_megatron(tmp_path / "a", documents, np.uint16), ours)

    write_megatron(tmp_path / "sentences", [[ids[:2], ids[2:]] for ids in IDS], np.int64)
    assert converted(tokmill, tmp_path, "sentences") == IDS

    write_megatron(tmp_path / "b", [[ids] for ids in IDS], np.uint16)
    merger = IndexedDatasetBuilder(str(tmp_path / "merged.bin"), dtype=np.uint16)
    for part in "ab":
        merger.add_index(str(tmp_path / part))
    merger.finalize(str(tmp_path / "merged.idx"))
    tokmill("convert", "a", "b.idx", "-t", "gpt2", *flags)
    assert_same_files(sorted(tmp_path.glob("merged.*")), ours)


def example(ids):
    return tfrecord.TFRecordWriter.serialize_tf_example({"text": (ids, "int")})


@pytest.mark.parametrize("codec", ["uncompressed", "zstd", "brotli", "snappy"])
def test_array_records_bytes(tokmill, tmp_path, codec):
    group = 1 if codec == "uncompressed" else 7
    writer = ArrayRecordWriter(str(tmp_path / "theirs"), f"group_size:{group},{codec}")
    for ids in IDS:
        writer.write(example(ids))
    writer.close()
    assert converted(tokmill, tmp_path, "theirs") == IDS
    if codec == "uncompressed":
        tokmill("build", "in.jsonl", "-o", "ours", "-f", "arrayrecord", "--shuffle", "none")
        assert_same_files([tmp_path / "theirs"], [tmp_path / "ours/data_train"])


def test_tfrecords_bytes(tokmill, tmp_path):
    writer = tfrecord.TFRecordWriter(str(tmp_path / "theirs"))
    for ids in IDS:
        writer.write({"text": (ids, "int")})
    writer.close()
    tokmill("build", "in.jsonl", "-o", "ours", "-f", "tfrecord", "--shuffle", "none")
    assert_same_files([tmp_path / "theirs"], (tmp_path / "ours").glob("*.tfrecord"))
    assert converted(tokmill, tmp_path, "theirs") == IDS


def test_what_litdata_datasets_and_numpy_wrote(tokmill, tmp_path):
    cache = Cache(str(tmp_path / "litdata"), chunk_size=30_000, item_loader=TokensLoader())
    for number, ids in enumerate(IDS):
        cache[number] = torch.tensor(ids, dtype=torch.int)
    cache.done()
    cache.merge()
    assert len(list((tmp_path / "litdata").glob("*.bin"))) > 3
    columns = {"attention_mask": [[1] * len(ids) for ids in IDS], "input_ids": IDS}
    datasets.Dataset.from_dict(columns).to_parquet(tmp_path / "a.parquet", batch_size=100)
    np.save(tmp_path / "a.npy", np.array(joined(IDS)))
    for source in ["litdata", "a.parquet", "a.npy"]:
        assert converted(tokmill, tmp_path, source) == IDS


@pytest.mark.parametrize(("count", "seed"), [(5000, None), (3, 0), (2001, 2**40 + 1)])
def test_the_nanogpt_preset(tokmill, tmp_path, count, seed):
    texts = [f"{n} {STORIES[n % 30]}<|endoftext|>\r\n" if n % 99 else "" for n in range(count)]
    whole = datasets.Dataset.from_dict({"text": texts})
    whole.to_parquet(tmp_path / "in.parquet")
    splits = whole.train_test_split(test_size=0.0005, seed=2357 if seed is None else seed)
    own_seed = [] if seed is None else ["--seed", seed]
    tokmill("build", "in.parquet", "-o", "ours", "--preset", "nanogpt", *own_seed)
    for name, split in [("train", "train"), ("val", "test")]:
        expected = np.array(joined(encoded(list(splits[split]["text"]))), np.uint16)
        assert (tmp_path / f"ours/{name}.bin").read_bytes() == expected.tobytes()


@pytest.mark.parametrize("extra", ["", "".join(map(chr, range(0x4E00, 0x5400)))])
def test_nanogpts_character_tutorial(tokmill, tmp_path, extra):
    (tmp_path / "input.txt").write_text("\n".join(STORIES) + extra)
    text = (tmp_path / "input.txt").read_text()
    alphabet = sorted(set(text))
    ids = {character: number for number, character in enumerate(alphabet)}
    tokmill("build", "input.txt", "-o", "ours", "-t", "char", "--val", 0.1, "--split-by", "tail")
    cut = int(len(text) * 0.9)
    for name, part in [("train", text[:cut]), ("val", text[cut:])]:
        assert np.fromfile(tmp_path / f"ours/{name}.bin", np.uint16).tolist() == [
            ids[c] for c in part
        ]
    meta = {"vocab_size": len(alphabet), "itos": dict(enumerate(alphabet)), "stoi": ids}
    assert (tmp_path / "ours/meta.pkl").read_bytes() == pickle.dumps(meta, protocol=4)

    for protocol in [2, 4]:
        swapped = {"stoi": ids, "itos": meta["itos"]}
        (tmp_path / "meta.pkl").write_bytes(pickle.dumps(swapped, protocol))
        shutil.copy(tmp_path / "ours/val.bin", tmp_path)
        flags = ["-t", "char", "--dtype", "uint16", "--document", 0, "--json"]
        assert json.loads(tokmill("inspect", "val.bin", *flags).stdout)["text"] == text[cut:]

    shutil.copy(tmp_path / "ours/.tokmill/tokenizer.json", tmp_path / "characters.json")
    (tmp_path / "other.txt").write_text("\U0010fffd")
    error = tokmill("build", "other.txt", "-o", "other", "-t", "characters.json", status=1).stderr
    assert "other.txt:1: the tokenizer cannot encode" in error


def test_the_trainers_labels_and_attention_mask_become_the_loss_mask(tokmill, tmp_path):
    columns = {
        "input_ids": [[5, 0, 7, 50256], [5, 6, 50256, 50256]],
        "labels": [[-100, 0, 7, 50256], [5, 6, 50256, 50256]],
        "attention_mask": [[1, 1, 1, 1], [1, 1, 1, 0]],
    }
    datasets.Dataset.from_dict(columns).to_parquet(tmp_path / "a.parquet")
    tokmill("convert", "a.parquet", "-t", "gpt2", "-o", "out")
    assert list((tmp_path / "out/masks/train.mask").read_bytes()) == [0, 1, 1, 1, 1, 1, 1, 0]
