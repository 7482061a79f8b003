"""tokmill's step against datatrove's own. The suite runs with its version 0.10, and then 0.4."""

import importlib.metadata
import inspect
import json
import subprocess
import sys

import fsspec
import numpy as np
import pytest
from datatrove.data import Document
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.tokens import DocumentTokenizer as Theirs
from datatrove.pipeline.tokens import DocumentTokenizerMerger

import tokenizers
import tokmill
from reference import ROOT, tokenizer_json
from tokens import TEXTS, write_jsonl
from tokmill.datatrove import DocumentTokenizer as Ours

IS_OLD = importlib.metadata.version("datatrove").startswith("0.4")
GPT2, BERT = str(tokenizer_json("gpt2")), str(tokenizer_json("google-bert/bert-base-uncased"))
EOS = "<|endoftext|>"
SHUFFLE = "shuffle" if IS_OLD else "shuffle_documents"
AWKWARD = ["", f"a{EOS}b", " 中文 é ", *TEXTS[:40]]


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def documents(texts, ranges=None):
    return (Document(t, str(n), metadata={"no_loss_ranges": ranges}) for n, t in enumerate(texts))


def both(tmp_path, texts, ranges=None, **options):
    """The files of their step, and of ours."""
    options = {"tokenizer_name_or_path": GPT2, "seed": 1, **options}
    for name, step in [("theirs", Theirs), ("ours", Ours)]:
        step(str(tmp_path / name), **options).run(documents(texts, ranges), 3, 4)
    return files_in(tmp_path / "theirs"), files_in(tmp_path / "ours")


def ending(files, suffix):
    return [content for name, content in sorted(files.items()) if name.endswith(suffix)]


@pytest.mark.parametrize(
    ("options", "method"),
    [({SHUFFLE: False}, "fork"), ({"seed": 5, "max_tokens_per_file": 9000}, "spawn")],
)
def test_a_pipeline_of_several_tasks_gives_the_same_bytes_and_counts(tmp_path, options, method):
    (tmp_path / "in").mkdir()
    for number in range(3):
        write_jsonl(tmp_path / f"in/{number}.jsonl", TEXTS[number:700:3])
    options = {"tokenizer_name_or_path": GPT2, "eos_token": EOS, **options}
    counts = []
    for name, step in [("theirs", Theirs), ("ours", Ours)]:
        steps = [JsonlReader(str(tmp_path / "in")), step(str(tmp_path / name), **options)]
        logs = tmp_path / f"{name}-logs"
        # The fourth task gets no file.
        LocalPipelineExecutor(steps, 4, 2, logging_dir=str(logs), start_method=method).run()
        stats = json.loads((logs / "stats.json").read_text())[1]
        counted = {key: stats["stats"]["tokens"][key] for key in ("total", "n", "min", "max")}
        counts.append((stats["name"], counted, stats["time_stats"]["unit"]))
    assert files_in(tmp_path / "ours") == files_in(tmp_path / "theirs")
    assert counts[0] == counts[1] and counts[0][1]["n"] == 700


def test_its_merger_and_our_reader_take_the_result(tmp_path):
    for rank in range(2):
        step = Ours(tmp_path / "parts", tokenizer_name_or_path="gpt2", eos_token=EOS)
        step.run(documents(TEXTS[rank:60:2]), rank, 2)
    DocumentTokenizerMerger(str(tmp_path / "parts"), str(tmp_path / "all"), "all").run()
    merged = tokmill.open(tmp_path / "all", tokenizer="gpt2")
    assert sorted(merged.text(at) for at in range(60)) == sorted(t + EOS for t in TEXTS[:60])


NEWER = [
    {"shuffle_chunk_size": 50, "eos_token": None},
    {"shuffle_chunk_size": 7, "shuffle_documents": False, "max_tokens_per_file": 1000},
    {"shuffle_chunk_size": 10**6},
    {"save_index": False, "max_tokens_per_file": 2000},
    {"save_index": False, "shuffle_documents": False},
]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"eos_token": None, "batch_size": 7, "save_filename": "web"},
        {"eos_token": EOS, "save_loss_metadata": True, "save_final_metadata": False},
        {SHUFFLE: False, "max_tokens_per_file": 10},
        {"tokenizer_name_or_path": BERT, "eos_token": None},
        {"tokenizer_name_or_path": BERT, "eos_token": "[SEP]"},
        {"tokenizer_name_or_path": "FacebookAI/xlm-roberta-base", "eos_token": None},
        {"tokenizer_name_or_path": "EleutherAI/pythia-70m"},
        *([] if IS_OLD else NEWER),
    ],
    ids=str,
)
def test_each_option_gives_the_same_bytes(tmp_path, options):
    theirs, ours = both(tmp_path, AWKWARD, **options)
    assert ours == theirs != {}


@pytest.mark.parametrize("texts", [[], [""]])
@pytest.mark.parametrize("shuffles", [False, True])
def test_an_empty_rank_only_warns(tmp_path, texts, shuffles):
    theirs, ours = both(tmp_path, texts, eos_token=None, **{SHUFFLE: shuffles})
    assert ours == theirs


def test_the_arguments_of_both_versions_and_the_order_and_defaults_of_this_one(tmp_path):
    parameters = list(inspect.signature(Theirs.__init__).parameters.values())[1:]
    given = {"output_folder": str(tmp_path), "tokenizer_name_or_path": "gpt2"}
    by_name = Ours(**given) if not IS_OLD else Ours(str(tmp_path))
    by_place = Ours(*(given.get(known.name, known.default) for known in parameters))
    for known in parameters[1:]:
        name = "shuffle_documents" if known.name == "shuffle" else known.name
        expected = given.get(name, known.default)
        assert getattr(by_name, name) == getattr(by_place, name) == expected
    for name in ("shuffle", "shuffle_documents"):
        assert not Ours(**given, **{name: False}, save_index=True).shuffle_documents
    for wrong, value in {"shufle": True, "batch_size": 0, "max_tokens_per_file": "1B"}.items():
        with pytest.raises(tokmill.UsageError, match=wrong):
            Ours(**given, **{wrong: value})
    by_name.shuffle = False
    assert not by_name.shuffle_documents
    with pytest.raises(tokmill.UsageError, match='eos_token "</s>" is not a token'):
        Ours(**given, eos_token="</s>").run(documents(["a"]))


def test_a_folder_that_is_not_local(tmp_path):
    theirs, _ = both(tmp_path, AWKWARD)
    options = {"tokenizer_name_or_path": GPT2, "seed": 1, "upload_block_size": 5 << 20}
    Ours("memory://out", local_working_dir=tmp_path / "work", **options).run(documents(AWKWARD), 3)
    memory = fsspec.filesystem("memory")
    assert {path.split("/")[-1]: memory.cat(path) for path in memory.find("out")} == theirs
    assert files_in(tmp_path / "work") == {}


@pytest.mark.parametrize("shuffles", [False, True])
def test_an_exception_upstream_leaves_no_file(tmp_path, shuffles):
    step = Ours(tmp_path, tokenizer_name_or_path=GPT2, batch_size=1, **{SHUFFLE: shuffles})
    with pytest.raises(ZeroDivisionError):
        step.run(documents(str(1 // number) for number in (1, 0)))
    assert files_in(tmp_path) == {}


def masks(tmp_path, text, ranges, **options):
    pair = both(tmp_path, [text], ranges, save_loss_metadata=True, **{SHUFFLE: False}, **options)
    assert len(ending(pair[1], ".ds")[0]) == 2 * len(ending(pair[1], ".loss")[0])
    return ["".join(map(str, ending(files, ".loss")[0])) for files in pair]


@pytest.mark.parametrize(
    ("tokenizer", "start", "end", "theirs", "ours"),
    [
        (GPT2, 0, 5, "0111", "0111"),
        (GPT2, 9, 15, "11", "11"),
        (GPT2, 7, 12, "1011", "1011"),
        (GPT2, 0, 3, "1111", "1111"),
        (GPT2, 0, 15, "", ""),
        # The faults that are mended.
        (GPT2, 15, 15, "0000", "1111"),
        (GPT2, 20, 30, "0000", "1111"),
        (BERT, 0, 5, "", "0111"),
        (BERT, 5, 10, "0011", "1011"),
    ],
)
def test_masks(tmp_path, tokenizer, start, end, theirs, ours):
    options = {
        "tokenizer_name_or_path": tokenizer,
        "eos_token": EOS if tokenizer == GPT2 else "[SEP]",
    }
    assert masks(tmp_path, "Hello big world", [(start, end)], **options) == [theirs, ours]


@pytest.mark.parametrize("name", ["gpt2", "FacebookAI/roberta-base", "google-t5/t5-small", BERT])
def test_random_ranges_that_meet_no_fault_give_the_same_bytes(tmp_path, name):
    path, chance = str(tokenizer_json(name)), np.random.default_rng(0)
    reference, made = tokenizers.Tokenizer.from_file(path), []
    for number, text in enumerate(f"naïve 中文 🙂  {text[:200]}" for text in TEXTS[:200]):
        encoded = reference.encode(text)
        covered = [at for at in range(len(text)) if encoded.char_to_token(at) is not None]
        ranges = [sorted(chance.choice(covered, 2).tolist()) for _ in range(number % 3)]
        ranges += [[covered[-9], len(text)]] * (number % 2)
        made.append(Document(text, str(number), metadata={"no_loss_ranges": ranges}))
    options = {"tokenizer_name_or_path": path, "eos_token": None, "save_loss_metadata": True}
    for folder, step in [("theirs", Theirs), ("ours", Ours)]:
        step(str(tmp_path / folder), seed=0, **options).run(iter(made))
    assert files_in(tmp_path / "ours") == files_in(tmp_path / "theirs")


def test_saved_truncation_and_padding_are_ignored(tmp_path):
    saved = tokenizers.Tokenizer.from_file(GPT2)
    saved.enable_truncation(4)
    saved.enable_padding()
    saved.save(str(tmp_path / "saved.json"))
    options = {"tokenizer_name_or_path": str(tmp_path / "saved.json"), SHUFFLE: False}
    pair = both(tmp_path, ["a", "a b c d e f"], eos_token=None, **options)
    ends = [np.frombuffer(ending(files, ".index")[0], "<u8").tolist() for files in pair]
    assert ends == [[4, 8], [1, 7]]


def test_no_empty_file_follows_the_last(tmp_path):
    theirs, ours = both(tmp_path, ["a b c"] * 4, eos_token=None, max_tokens_per_file=3)
    assert [len(data) for data in ending(theirs, ".ds")] == [12, 12, 0]
    assert ours == {name: data for name, data in theirs.items() if "_00002_" not in name}


def test_the_example_runs(tmp_path):
    example = [ROOT / "examples/datatrove_pipeline.py", ROOT / "samples", tmp_path / "out"]
    subprocess.run([sys.executable, *example], check=True)
    assert len(tokmill.open(tmp_path / "out", tokenizer="gpt2")) == 30
