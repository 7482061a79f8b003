"""Every format but MDS, read token for token by its trainer's loader."""

import gzip
import struct

import datasets
import numpy as np
import pytest
import tfrecord
from datatrove.utils.dataset import DatatroveFolderDataset
from grain.sources import ArrayRecordDataSource
from litdata import StreamingDataset, TokensLoader
from megatron.core.datasets.indexed_dataset import IndexedDataset
from olmo_core.data import NumpyFSLDataset
from olmo_core.data.utils import iter_document_indices
from tfrecord.reader import tfrecord_loader

from tokens import ROW, build, cut, joined, run_usage

# Both token widths, as documents and as rows.
CASES = pytest.mark.parametrize(
    ("tokenizer", "rows"),
    [("gpt2", False), ("gpt2", True), ("cl100k_base", False), ("cl100k_base", True)],
)


def by_file(built, length):
    """What a loader gives that cuts each file into windows, and drops each file's rest."""
    ids, windows = iter(joined(built.ids)), []
    for file in built.manifest["splits"]["train"]["files"]:
        windows += cut([next(ids) for _ in range(file.get("tokens", 0))], length)
    return windows


@CASES
@pytest.mark.parametrize("name", ["bin", "npy", "llmc", "litpkds"])
def test_formats_that_numpy_reads(tokmill, tmp_path, name, tokenizer, rows):
    tail = ["--tail", "pad"] if name == "litpkds" and not rows else []
    built = build(tokmill, tmp_path, name, tokenizer, "--loss-mask", *tail, rows=rows)
    is_narrow, arrays = tokenizer == "gpt2", []
    for path in built.files:
        content = path.read_bytes()
        if name == "npy":
            arrays.append(np.load(path))
            np.save(tmp_path / "again.npy", arrays[-1])
            assert (tmp_path / "again.npy").read_bytes() == content
        elif name == "llmc":
            arrays.append(np.frombuffer(content, "<u2" if is_narrow else "<u4", offset=1024))
            start = [20240520, 1] if is_narrow else [20240801, 7]
            assert (
                np.frombuffer(content, "<i4", 256).tolist() == [*start, len(arrays[-1])] + [0] * 253
            )
        elif name == "litpkds":
            arrays.append(np.frombuffer(content, "<u2" if is_narrow else "<i4", offset=24))
            header = struct.unpack_from("<7sQBQ", content)
            assert header == (b"LITPKDS", 1, 8 if is_narrow else 4, len(arrays[-1]))
        else:
            arrays.append(np.frombuffer(content, "<u2" if is_narrow else "<u4"))
    masks = [built.folder / "masks" / path.relative_to(built.folder) for path in built.files]
    mask = list(b"".join(path.with_suffix(".mask").read_bytes() for path in masks))
    ids, expected = np.concatenate(arrays).tolist(), joined(built.ids)
    assert len(ids) == len(expected) or (name == "litpkds" and len(ids) % (ROW * 300) == 0)
    padding = max(len(ids) - len(expected), 0)
    assert ids == expected[: len(ids)] + [expected[-1]] * padding
    assert mask == joined(built.masks)[: len(ids)] + [0] * padding
    assert run_usage(built, np=np).flatten().tolist() == arrays[0].tolist()
    if name == "npy":
        seen = sorted(path for path in built.folder.iterdir() if "train" in path.name)
        assert seen == built.files


@CASES
def test_olmo(tokmill, tmp_path, tokenizer, rows):
    built = build(tokmill, tmp_path, "olmo", tokenizer, "--loss-mask", rows=rows)
    info, dtype = built.manifest["tokenizer"], np.dtype(built.manifest["dtype"]).type
    assert dtype == np.min_scalar_type(info["vocab_size"] - 1).type
    dataset = NumpyFSLDataset(
        *built.files,
        sequence_length=ROW,
        pad_token_id=info["pad"],
        eos_token_id=info["eos"],
        vocab_size=info["vocab_size"],
        dtype=dtype,
        label_mask_paths=[built.folder / f"masks/train/{path.stem}.mask" for path in built.files],
    )
    items = [dataset[number] for number in range(len(dataset))]
    assert [item["input_ids"].tolist() for item in items] == by_file(built, ROW)
    if rows:
        assert [item["label_mask"].int().tolist() for item in items] == built.masks
        return
    for options in [{}, {"eos_token_id": info["eos"]}]:
        documents = [
            np.memmap(path, dtype)[start:end].tolist()
            for path in built.files
            for start, end in iter_document_indices(path, dtype=dtype, **options)
        ]
        assert documents == built.ids
    with gzip.open(built.files[0].with_suffix(".csv.gz"), "rt") as lines:
        assert lines.readlines()[1].endswith(",in.jsonl,2\n")


@CASES
def test_megatron(tokmill, tmp_path, tokenizer, rows):
    built = build(tokmill, tmp_path, "megatron", tokenizer, rows=rows)
    shards = [IndexedDataset(str(path.with_suffix(""))) for path in built.files]
    assert [sequence.tolist() for shard in shards for sequence in shard[:]] == built.ids
    assert all(shard.document_indices.tolist() == list(range(len(shard) + 1)) for shard in shards)
    shown = run_usage(built, IndexedDataset=IndexedDataset)
    assert shown[0].tolist() == built.ids[0]


@CASES
def test_datatrove(tokmill, tmp_path, tokenizer, rows):
    built = build(tokmill, tmp_path, "datatrove", tokenizer, "--loss-mask", rows=rows)
    width = 2 if tokenizer == "gpt2" else 4
    folder = str(built.folder / "train")
    dataset = DatatroveFolderDataset(folder, ROW - 1, token_size=width, return_positions=True)
    items = [dataset[number] for number in range(len(dataset))]
    assert [item["input_ids"].tolist() for item in items] == by_file(built, ROW)
    first = (
        len(built.ids[0])
        if not rows
        else items[0]["input_ids"].tolist().index(built.manifest["tokenizer"]["eos"]) + 1
    )
    assert items[0]["positions"][first - 1 : first + 1].tolist() == [first - 1, 0]
    mask = b"".join(path.with_suffix(".ds.loss").read_bytes() for path in built.files)
    assert list(mask) == joined(built.masks)
    shown = run_usage(built, DatatroveFolderDataset=DatatroveFolderDataset)
    assert shown[0]["input_ids"].tolist()[:ROW] == joined(built.ids)[:ROW]


@CASES
def test_litdata(tokmill, tmp_path, tokenizer, rows):
    narrow = ["--dtype", "uint16"] if tokenizer == "gpt2" else []
    built = build(tokmill, tmp_path, "litdata", tokenizer, *narrow, rows=rows)
    loader = TokensLoader(block_size=ROW)
    dataset = StreamingDataset(str(built.folder / "train"), item_loader=loader, shuffle=False)
    assert [block.tolist() for block in dataset] == by_file(built, ROW)
    shown = run_usage(built, StreamingDataset=StreamingDataset, TokensLoader=TokensLoader)
    assert shown[0].tolist()[:ROW] == joined(built.ids)[:ROW]


@CASES
def test_arrayrecord(tokmill, tmp_path, tokenizer, rows):
    built = build(tokmill, tmp_path, "arrayrecord", tokenizer, "--loss-mask", rows=rows)
    source = ArrayRecordDataSource([str(path) for path in built.files])
    assert len(source) == len(built.ids)
    for number in np.random.default_rng(0).permutation(len(source)).tolist():
        features = tfrecord.example_pb2.Example.FromString(source[number]).features.feature
        assert list(features["text"].int64_list.value) == built.ids[number]
        assert list(features["loss_mask"].int64_list.value) == built.masks[number]
    assert run_usage(built, ArrayRecordDataSource=ArrayRecordDataSource)[0] == source[0]


@CASES
def test_tfrecord(tokmill, tmp_path, tokenizer, rows):
    built = build(tokmill, tmp_path, "tfrecord", tokenizer, "--loss-mask", rows=rows)
    records = [record for path in built.files for record in tfrecord_loader(str(path), None)]
    assert [record["text"].tolist() for record in records] == built.ids
    assert [record["loss_mask"].tolist() for record in records] == built.masks
    assert next(run_usage(built, tfrecord_loader=tfrecord_loader))["text"].tolist() == built.ids[0]


@CASES
def test_parquet(tokmill, tmp_path, monkeypatch, tokenizer, rows):
    flags = ["--dtype", "uint16", "--name", "web"] if tokenizer == "gpt2" and rows else []
    built = build(tokmill, tmp_path, "parquet", tokenizer, "--loss-mask", *flags, rows=rows)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    splits = run_usage(built, load_dataset=datasets.load_dataset)
    assert list(splits) == ["train", "validation"]
    columns = splits["train"].to_dict()
    assert (columns["input_ids"], columns["loss_mask"]) == (built.ids, built.masks)
    pairs = zip(joined(built.ids), joined(built.masks), strict=True)
    assert joined(columns["labels"]) == [token if trained else -100 for token, trained in pairs]
