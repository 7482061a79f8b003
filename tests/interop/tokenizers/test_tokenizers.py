"""tokmill's files against Python's tiktoken, tokenizers, NumPy and xxhash."""

import json
import math
import random
import shutil
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xxhash
from huggingface_hub import hf_hub_download

import corpus
import exactness
import reference
import tokenizers
from reference import BUILT_IN, ROOT, load_tiktoken, tokenizer_json

# Each with the frame that it should get.
HUB = {
    "openai-community/gpt2": ([], ["<|endoftext|>"]),
    "EleutherAI/pythia-70m": ([], ["<|endoftext|>"]),
    "FacebookAI/roberta-base": (["<s>"], ["</s>"]),
    "HuggingFaceTB/SmolLM2-135M-Instruct": ([], ["<|im_end|>"]),
    "FacebookAI/xlm-roberta-base": (["<s>"], ["</s>"]),
    "google-t5/t5-small": ([], ["</s>"]),
    "google-bert/bert-base-uncased": (["[CLS]"], ["[SEP]"]),
}
FRAMES = {
    **dict.fromkeys([*BUILT_IN, "qwen"], ([], ["<|endoftext|>"])),
    **dict.fromkeys(["llama3", "llama4"], ([], ["<|end_of_text|>"])),
    **dict.fromkeys(["tekken", "mistral", "mistral-v7"], ([], ["</s>"])),
    **HUB,
}


@pytest.mark.parametrize("name", FRAMES)
def test_every_document_has_the_references_ids(tokmill, tmp_path, files, name):
    flags = ["-t", reference.argument(name), "--json"]
    summary = json.loads(tokmill("build", *files, "-o", "out", *flags).stdout)
    expected = exactness.expected_documents(corpus.texts(files), name)
    assert expected.total() > 700
    assert exactness.written_documents(tmp_path / "out") == expected

    frame = tuple(
        [token["text"] for token in summary["tokenizer"][end]] for end in ("before", "after")
    )
    assert (frame, summary["run"]["slow_engine_reason"]) == (FRAMES[name], None)
    tokmill("verify", "out", "--source")


@pytest.mark.parametrize("name", reference.RANKED)
def test_a_known_rank_file_brings_its_makers_special_tokens(tokmill, tmp_path, name):
    encoding = reference.makers_encoding(name)
    text = " a".join(sorted(encoding.special_tokens_set))
    (tmp_path / "a.txt").write_text(text)
    flags = ["-t", reference.argument(name), "--special-text", "token", "--eos", "none"]
    tokmill("build", "a.txt", "-o", "out", *flags)
    ids = np.fromfile(tmp_path / "out/train.bin", "<u4").tolist()
    assert ids == encoding.encode(text, allowed_special="all")


@pytest.mark.parametrize(
    ("name", "older"),
    [
        ("openai-community/gpt2", ["vocab.json", "merges.txt", "config.json"]),
        ("FacebookAI/roberta-base", ["vocab.json", "merges.txt"]),
        ("google-bert/bert-base-uncased", ["vocab.txt", "tokenizer_config.json"]),
        ("google-bert/bert-base-cased", ["vocab.txt"]),
    ],
)
def test_an_older_folder_gives_what_its_tokenizer_json_gives(tokmill, tmp_path, files, name, older):
    (tmp_path / "older").mkdir()
    for file in older:
        shutil.copy(hf_hub_download(name, file), tmp_path / "older")
    for folder, tokenizer in [("old", "older"), ("new", name)]:
        tokmill("build", *files, "-o", folder, "-t", tokenizer, "--special-text", "token")
    assert (tmp_path / "old/train.bin").read_bytes() == (tmp_path / "new/train.bin").read_bytes()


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
