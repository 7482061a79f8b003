"""tokmill's files against Python's tiktoken, tokenizers, NumPy and xxhash."""

import json
import math
import random
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xxhash

import corpus
import exactness
import tokenizers
from reference import BUILT_IN, ROOT, load_tiktoken, tokenizer_json

# Each hub id, whether it takes the fast path, and the frame that it should get.
HUB = {
    "openai-community/gpt2": (True, [], ["<|endoftext|>"]),
    "EleutherAI/pythia-70m": (True, [], ["<|endoftext|>"]),
    "FacebookAI/roberta-base": (True, ["<s>"], ["</s>"]),
    "HuggingFaceTB/SmolLM2-135M-Instruct": (False, [], ["<|im_end|>"]),
    "FacebookAI/xlm-roberta-base": (False, ["<s>"], ["</s>"]),
    "google-t5/t5-small": (False, [], ["</s>"]),
    "google-bert/bert-base-uncased": (False, ["[CLS]"], ["[SEP]"]),
}


@pytest.fixture(scope="session")
def files(request, tmp_path_factory):
    """The project's own prose and code, scalars of every script, and any --corpus."""
    patterns = ["*.md", "docs/*.md", "src/**/*.rs", "crates/**/*.rs"]
    texts = [path.read_text() for pattern in patterns for path in sorted(ROOT.glob(pattern))]
    rng = random.Random(0)
    scalars = [chr(code) for code in range(0x20000) if not 0xD800 <= code < 0xE000]
    neighbours = ["", "", " ", "a", "7", "'", "\n", "    ", "e\u0301", "<|endoftext|>", "</s>"]
    for block in corpus.batches(iter(scalars), 200):
        texts.append("".join(rng.choice(neighbours) + scalar for scalar in block))
    # Unigram can cut these in several ways that score the same but for rounding.
    texts += [f"18 {mark * count}" for mark in "-_.!" for count in range(1, 30)]
    path = tmp_path_factory.mktemp("corpus") / "own.jsonl"
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    given = request.config.getoption("--corpus") or []
    return [path, ROOT / "samples/stories.jsonl", *(path.resolve() for path in given)]


@pytest.mark.parametrize("name", [*BUILT_IN, *HUB])
def test_every_document_has_the_references_ids(tokmill, tmp_path, files, name):
    summary = json.loads(tokmill("build", *files, "-o", "out", "-t", name, "--json").stdout)
    expected = exactness.expected_documents(corpus.texts(files), name)
    assert expected.total() > 700
    assert exactness.written_documents(tmp_path / "out") == expected

    frame = [[token["text"] for token in summary["tokenizer"][end]] for end in ("before", "after")]
    is_fast = summary["run"]["slow_engine_reason"] is None
    assert (is_fast, *frame) == HUB.get(name, (True, [], ["<|endoftext|>"]))
    tokmill("verify", "out")


@pytest.mark.parametrize("name", ["gpt2", "o200k_base"])
def test_the_documented_rules_and_numpy_line_give_the_files(tokmill, tmp_path, monkeypatch, name):
    stories = ROOT / "samples/stories.jsonl"
    summary = tokmill("build", stories, "-o", "out", "-t", name, "--val", 0.2, "--seed", 5).stdout
    monkeypatch.chdir(tmp_path)
    scope = {"np": np}
    exec(summary.splitlines()[-1].strip(), scope)

    def key(number):
        return xxhash.xxh3_64_intdigest(struct.pack("<4Q", 5, 0, number, 0))

    def is_held_out(text):
        return xxhash.xxh3_128_intdigest(text.encode()) >> 64 < math.floor(0.2 * 2**64)

    texts, encoding = list(corpus.texts([stories])), load_tiktoken(name)
    train = [texts[n] for n in sorted(range(len(texts)), key=key) if not is_held_out(texts[n])]
    ids = [id for text in train for id in [*encoding.encode_ordinary(text), encoding.eot_token]]
    assert scope["tokens"].tolist() == ids

    file = json.loads((tmp_path / "out/manifest.json").read_text())["splits"]["train"]["files"][0]
    assert file["xxh128"] == xxhash.xxh3_128_hexdigest(scope["tokens"].tobytes())


@pytest.mark.parametrize("name", HUB)
def test_masks_cover_the_tokens_whose_offsets_overlap_a_range(tokmill, tmp_path, name):
    rng, records = random.Random(1), []
    for story in corpus.texts([ROOT / "samples/stories.jsonl"]):
        for text in [story, f"cafe\u0301   {story}"]:
            ranges = [sorted(rng.choices(range(len(text) + 1), k=2)) for _ in range(2)]
            records.append({"text": text, "metadata": {"no_loss_ranges": ranges}})
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "in.parquet")
    flags = ["-t", name, "--bos", "none", "--eos", "none", "--shuffle", "none", "--loss-mask"]
    tokmill("build", "in.parquet", "-o", "out", *flags)

    file = json.loads(tokenizer_json(name).read_text())
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps({**file, "post_processor": None}))
    tokenizer.encode_special_tokens = True
    expected = [
        all(max(start, low) >= min(end, high) for low, high in record["metadata"]["no_loss_ranges"])
        for record in records
        for start, end in tokenizer.encode(record["text"]).offsets
    ]
    assert np.fromfile(tmp_path / "out/masks/train.mask", bool).tolist() == expected
