"""Peak memory on awkward inputs, and offsets past 32 bits. Slow, and needs 30 GB of disk."""

import gzip
import json
import lzma
import random
import resource
import shutil
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard

import language_model
from reference import ROOT
from runs import TOKMILL, jsonl_of_size

CAP = 256 << 20
EOS = 50256


@pytest.fixture
def capped(tmp_path):
    """Runs a job with the cap and 256 open files, and returns its manifest."""

    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    def run(*arguments, output="out", cap=CAP):
        job = [TOKMILL, *map(str, arguments), "-o", output, "--overwrite", "--memory", str(cap)]
        command = [sys.executable, "-S", ROOT / "benches/measure.py", *job]
        result = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, preexec_fn=few_files, check=False
        )
        assert result.returncode == 0, result.stderr
        seconds, peak = result.stdout.split()
        print(f"{float(seconds):.0f} s, {int(peak) >> 20} MiB: {arguments}")
        assert int(peak) < cap
        return json.loads((tmp_path / output / "manifest.json").read_text())

    yield run
    shutil.rmtree(tmp_path)


def test_fifty_million_documents_of_one_token(capped, tmp_path):
    (tmp_path / "a.txt").write_bytes(b"a\nb\nc\nd\ne\n" * 10_000_000)
    manifest = capped("build", "a.txt", "--input-format", "lines")
    assert manifest["documents"]["written"] == 50_000_000
    letters, ends = np.fromfile(tmp_path / "out/train.bin", np.uint16).reshape(-1, 2).T
    assert (ends == EOS).all() and list(np.bincount(letters)[64:]) == [10_000_000] * 5


def test_fifty_million_short_documents_with_near_copies(capped, tmp_path):
    """Each has eight words. Every hundredth is the one before it, with a ninth word."""
    rng, letters = np.random.default_rng(0), np.frombuffer(b"etaoinshrdlucmfw", np.uint8)
    words = np.full((20_000, 5), ord(" "), np.uint8)
    words[:, :4] = rng.choice(letters, (20_000, 4))
    with (tmp_path / "a.txt").open("wb") as out:
        for _ in range(50):
            lines = words[rng.integers(0, len(words), (1_000_000, 9))]
            lines[1::100, :8] = lines[::100, :8]
            lines[np.arange(len(lines)) % 100 != 1, 8] = ord(" ")
            lines[:, 8, 4] = ord("\n")
            lines.tofile(out)
    manifest = capped("build", "a.txt", "--input-format", "lines", "--dedup", "near")
    # Their similarity is just 0.8, so a few are no candidates.
    assert 490_000 < manifest["documents"]["dropped"]["near_duplicate"] <= 500_000
    assert manifest["documents"]["read"] == 50_000_000


def test_a_second_phase_of_many_documents_with_validation_for_each_source(capped, tmp_path):
    for name in "ab":
        (tmp_path / name).write_text("".join(f"{name}{number}\n" for number in range(4_000_000)))
    sources = (f"[[source]]\nname = '{name}'\ninputs = '{name}'\n" for name in "ab")
    (tmp_path / "mix.toml").write_text("input-format = 'lines'\nval = 0.5\n" + "".join(sources))
    job = ["build", "--recipe", "mix.toml", "--val-per-source", "--seq-len", 64, "--tail", "pad"]
    first = capped(*job, "--max-documents", 3_000_000, output="first", cap=CAP // 2)
    second = capped(*job, "--after", "first", cap=CAP // 2)
    assert second["documents"]["dropped"] == {"used_before": first["splits"]["train"]["documents"]}
    assert [file["source"] for file in second["splits"]["val"]["files"]] == ["a", "b"]


@pytest.mark.parametrize("threads", [2, 64])
def test_long_and_short_documents_are_retokenized(capped, tmp_path, threads):
    lines = jsonl_of_size(300)
    long = json.dumps(
        {"text": "".join(json.loads(line)["text"] for line in lines.splitlines()[:3000])}
    )
    (tmp_path / "a.jsonl").write_bytes(lines + f"{long}\n".encode() * 8)
    capped("build", "a.jsonl", output="old")
    direct = capped("build", "a.jsonl", "-t", "o200k_base", output="direct")
    new = capped("convert", "old", "--retokenize", "o200k_base", "-j", threads)
    assert new["splits"] == direct["splits"]


@pytest.mark.parametrize("ending", ["", " {}"], ids=["exact", "near"])
def test_a_million_copies_of_one_text(capped, tmp_path, ending):
    text = " ".join(f"word{number}" for number in range(60)) + ending
    for count in [250_000, 1_000_000]:
        (tmp_path / "a.txt").write_text("\n".join(map(text.format, range(count))))
        manifest = capped("build", "a.txt", "--input-format", "lines", "--dedup", "near")
        assert manifest["documents"]["dropped"] == {"near_duplicate": count - 1}


@pytest.mark.parametrize("threads", [2, 64])
def test_long_documents_are_curated(capped, tmp_path, threads):
    lines = jsonl_of_size(30).splitlines(keepends=True)
    texts = [json.loads(line)["text"] for line in lines]
    long = ("\n".join(texts[start : start + 1200]) for start in range(0, len(texts), 600))
    (tmp_path / "a.jsonl").write_text("".join(json.dumps({"text": one}) + "\n" for one in long) * 2)
    (tmp_path / "b.jsonl").write_bytes(b"".join(lines))
    (tmp_path / "test.jsonl").write_bytes(jsonl_of_size(4, seed=1) + lines[5])
    flags = ["--dedup", "near", "--decontaminate", "test.jsonl", "-j", threads]
    flags += ["--classifier", language_model.path(), "--keep-label", "de<0.9"]
    manifest = capped("build", "a.jsonl", "b.jsonl", *flags)
    assert manifest["documents"]["dropped"].keys() >= {"near_duplicate", "contaminated"}
    manifest = capped(
        "build", "a.jsonl", "b.jsonl", "--filter", "c4,gopher-repetition,fineweb", *flags
    )
    assert 0 < manifest["documents"]["written"] < manifest["documents"]["read"]


@pytest.mark.parametrize("name", ["megatron", "olmo", "litdata", "arrayrecord", "mds", "parquet"])
def test_formats_with_a_table_of_documents_are_written_and_read(capped, tmp_path, name):
    (tmp_path / "a.txt").write_bytes(b"a\n" * 12_000_000)
    capped("build", "a.txt", "--input-format", "lines", "-f", name, "--shuffle", "none")
    assert capped("convert", "out", output="back")["tokens"]["written"] == 24_000_000
    shutil.rmtree(tmp_path / "out/.tokmill")
    (tmp_path / "out/manifest.json").unlink()
    bare = capped("convert", "out", "-t", "gpt2", "--seq-len", 0, output="back")
    assert bare["documents"]["written"] == 12_000_000


@pytest.mark.parametrize("threads", [2, 64])
def test_endless_distinct_long_words(capped, tmp_path, threads):
    letters = np.random.default_rng(0).integers(97, 123, (400_000, 1000), np.uint8)
    letters[:, 40::53], letters[:, -1] = ord(" "), ord("\n")
    letters.tofile(tmp_path / "a.txt")
    manifest = capped("build", "a.txt", "--input-format", "lines", "-j", threads)
    assert manifest["documents"]["written"] == 400_000


@pytest.mark.parametrize("threads", [2, 64])
def test_long_documents_and_wide_windows(capped, tmp_path, threads):
    lines, chance = jsonl_of_size(80), random.Random(0)
    text = lines.decode()
    long = [text[: chance.choice([1, 3, 8, 15, 22]) * 10**6 + n] for n in range(40)]
    (tmp_path / "in").mkdir()
    (tmp_path / "in/long.jsonl").write_text(
        "".join(json.dumps({"text": text}) + "\n" for text in long)
    )
    table = pa.table({"text": [text[:4_000_000] for text in long]})
    pq.write_table(table, tmp_path / "in/a.parquet", row_group_size=2)
    with pa.ipc.new_stream(tmp_path / "in/batch.arrow", table.schema) as stream:
        stream.write_table(table, max_chunksize=5)
    wide = zstandard.ZstdCompressionParameters(window_log=26, compression_level=1)
    wide_zstd = zstandard.ZstdCompressor(compression_params=wide).compress(lines)
    wide_xz = lzma.compress(
        lines, filters=[{"id": lzma.FILTER_LZMA2, "preset": 0, "dict_size": 64 << 20}]
    )
    for number in range(4):
        (tmp_path / f"in/z{number}.jsonl.zst").write_bytes(wide_zstd)
        (tmp_path / f"in/x{number}.jsonl.xz").write_bytes(wide_xz)
    manifest = capped("build", "in", "-j", threads)
    assert manifest["documents"]["written"] == 120 + 8 * lines.count(b"\n")


@pytest.mark.parametrize("threads", [2, 64])
@pytest.mark.parametrize("amount", ["", "weight = 1"])
def test_two_thousand_sources(capped, tmp_path, threads, amount):
    for number in range(2000):
        lines = (json.dumps({"text": f"Text {line} of this source"}) + "\n" for line in range(20))
        (tmp_path / f"{number}.jsonl").write_text("".join(lines))
    sources = (f'[[source]]\ninputs = "{number}.jsonl"\n{amount}\n' for number in range(2000))
    (tmp_path / "mix.toml").write_text("".join(sources))
    manifest = capped("build", "--recipe", "mix.toml", "-j", threads, cap=128 << 20)
    assert (len(manifest["sources"]), manifest["documents"]["written"]) == (2000, 40_000)


def test_millions_of_bad_records(capped, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(b'{"text": "a"}\n' + b"{broken\n" * 4_000_000)
    manifest = capped("build", "a.jsonl", "--on-error", "skip")
    assert manifest["documents"]["dropped"] == {"bad_record": 4_000_000}


def listed_ends(out, name):
    """Where the format's own index says that each document ends, in tokens."""
    if name == "megatron":
        index = next(out.glob("train*.idx")).read_bytes()
        count = int.from_bytes(index[18:26], "little")
        return (
            np.frombuffer(index, "<i4", count, 34)
            + np.frombuffer(index, "<i8", count, 34 + 4 * count) // 2
        )
    if name == "datatrove":
        return np.fromfile(next(out.glob("train/*.ds.index")), "<u8")
    with gzip.open(out / "train/part-0-00000.csv.gz", "rt") as rows:
        return np.array([int(row.split(",")[1]) for row in rows])


@pytest.mark.parametrize("name", ["megatron", "datatrove", "olmo", "arrayrecord"])
def test_offsets_past_32_bits(capped, tokmill, tmp_path, name):
    words, documents = 999_998, 4400
    compress = zstandard.ZstdCompressor().compress
    filler = compress(b" a" * words + b"\n")
    frames = (compress(b" " + b"bcdefghij"[n % 9 : n % 9 + 1]) + filler for n in range(documents))
    (tmp_path / "a.txt.zst").write_bytes(b"".join(frames))
    flags = ["--input-format", "lines", "-f", name, "--shard-tokens", "10B"]
    manifest = capped("build", "a.txt.zst", *flags)
    assert manifest["tokens"]["written"] == documents * 10**6 > 2**32

    ends = np.arange(1, documents + 1) * 10**6
    assert (np.fromfile(tmp_path / "out/.tokmill/train.docs", "<u8")[::6] == ends).all()
    if name != "arrayrecord":
        assert (listed_ends(tmp_path / "out", name) == ends).all()
    for number in [2**30 // 10**6 + 1, 2**31 // 10**6 + 1, 2**32 // 10**6 + 1, documents - 1]:
        token = json.loads(tokmill("inspect", "out", "--token", number * 10**6, "--json").stdout)
        assert (token["document"], token["offset"]) == (number, 0)
        assert token["text"] == " " + "bcdefghij"[(token["line"] - 1) % 9]
    tokmill("verify", "out")
