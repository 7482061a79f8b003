"""`convert --retokenize` between real tokenizers."""

import json

import pytest

import reference
from reference import ROOT

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PYTHIA, BERT, T5 = "EleutherAI/pythia-70m", "google-bert/bert-base-uncased", "google-t5/t5-small"


def splits(tokmill, *job):
    return json.loads(tokmill(*job, "--json").stdout)["splits"]


@pytest.mark.parametrize(
    ("old", "new"), [("llama3", PYTHIA), ("tekken", "mistral"), ("FacebookAI/roberta-base", BERT)]
)
def test_any_text_gets_the_bytes_of_a_direct_build(tokmill, files, old, new):
    old, new = reference.argument(old), reference.argument(new)
    tokmill("build", *files, "-o", "old", "-t", old, "--val", 0.1)
    direct = splits(tokmill, "build", *files, "-o", "direct", "-t", new, "--val", 0.1)
    assert splits(tokmill, "convert", "old", "-o", "new", "--retokenize", new) == direct


@pytest.mark.parametrize("old", [PYTHIA, SMOL, "qwen", "mistral", BERT, T5])
def test_a_tokenizer_is_refused_just_where_it_has_changed_a_text(tokmill, tmp_path, files, old):
    job = ["convert", "old", "-o", "new", "--retokenize", "gpt2", "--overwrite"]
    tokmill("build", files[0], "-o", "old", "-t", reference.argument(old))
    assert "has changed its text" in tokmill(*job, status=2).stderr

    stories = ROOT / "samples/stories.jsonl"
    tokmill("build", stories, "-o", "old", "-t", reference.argument(old), "--overwrite")
    if old in (BERT, T5):
        assert "stories.jsonl:" in tokmill(*job, status=2).stderr
    else:
        assert splits(tokmill, *job) == splits(tokmill, "build", stories, "-o", "direct")
