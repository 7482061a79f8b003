import json
import random

import pytest

import corpus
from tokens import STORIES

WORDS = sorted({word for story in STORIES for word in story.split() if word.isascii()})
HAN_AND_KANA = [chr(code) for code in [*range(0x4E00, 0x5200), *range(0x3041, 0x3094)]]


@pytest.fixture(scope="session")
def texts(request):
    """Those of any `--corpus`; or else made-up ones, in English words and with no spaces."""
    if given := request.config.getoption("--corpus"):
        return list(corpus.texts(given))
    rng = random.Random(5)
    lengths = [int(2 ** rng.uniform(6, 12)) for _ in range(2000)]
    spaced = [" ".join(rng.choices(WORDS, k=length)) for length in lengths]
    return spaced + ["".join(rng.choices(HAN_AND_KANA, k=length)) for length in lengths]


@pytest.fixture
def dropped(tokmill, tmp_path):
    """Builds a dataset of some texts. Returns what it matched for the place of each dropped one."""

    def build(texts, *flags):
        lines = (json.dumps({"text": text}) + "\n" for text in texts)
        (tmp_path / "in.jsonl").write_text("".join(lines))
        tokmill("build", "in.jsonl", "-o", "out", "--overwrite", *flags)
        records = map(
            json.loads, tokmill("inspect", "out", "--dropped", "--json").stdout.split("\n")[:-1]
        )
        return {record["line"] - 1: record["matched"] for record in records}

    return build
