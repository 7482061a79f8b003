import json
import random

import pytest

import corpus
from reference import ROOT

# Planes 4 to 13 are unassigned, and 15 and 16 private.
UNIFORM = [range(0x40000, 0xE0000), range(0xF0000, 0x110000)]
FRAGMENTS = [
    *["", " ", "  ", "\n", "\r\n", "\t", "\xa0", "a", "The", "7", "2026", "'", "'s", ".", "-", "/"],
    *["e\u0301", "\u0301", "ﬁ", "中文", "かな", "한", "я", "😀", "\u200b", "\0", "▁", "##"],
    *["<|endoftext|>", "</s>", "<unk>", "<0x41>", "[MASK]", " <mask>", "[REF]", "[INST]"],
]


@pytest.fixture(scope="session")
def files(request, tmp_path_factory):
    """The project's own prose and code, scalars in several contexts, hard cases, any --corpus."""
    patterns = ["*.md", "docs/*.md", "src/**/*.rs", "crates/*/src/**/*.rs", "tests/**/*.py"]
    texts = [path.read_text() for pattern in patterns for path in sorted(ROOT.glob(pattern))]
    step = 1 if request.config.getoption("--every-scalar") else 251
    codes = [*range(0xD800), *range(0xE000, 0x40000), *range(0xE0000, 0xE1000)]
    codes += [code for plane in [*UNIFORM, range(0xE1000, 0xF0000)] for code in plane[::step]]
    for block in corpus.batches(map(chr, codes), 200):
        texts.append("".join(f"{c}\na{c}B 1{c} {c}" for c in block))
    rng = random.Random(0)
    for _ in range(3000):
        texts.append("".join(rng.choices(rng.sample(FRAGMENTS, 6), k=rng.randint(1, 60))) or "a")
    texts += [unit * 20_000 + "x" for unit in FRAGMENTS]
    # Unigram can cut these in several ways that score the same but for rounding.
    texts += [f"18 {mark * count}" for mark in "-_.!" for count in range(1, 30)]
    # This one is encoded in parts.
    texts.append("\n".join(texts[:200]))
    path = tmp_path_factory.mktemp("corpus") / "own.jsonl"
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    given = request.config.getoption("--corpus") or []
    return [path, ROOT / "samples/stories.jsonl", *(path.resolve() for path in given)]
