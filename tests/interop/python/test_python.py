"""The installed package's jobs, against its own command."""

import importlib.metadata
import inspect
import json
import logging
import pickle
import re
import subprocess
import sys
import typing
from pathlib import Path

import numpy as np
import pytest

import tokmill
from runs import digests_in
from tokmill import _options

ROOT = Path(__file__).resolve().parents[3]


def test_it_is_installed_with_numpy_alone_and_has_types_and_docs():
    folder = Path(tokmill.__file__).parent
    assert ROOT not in folder.parents
    assert (folder / "py.typed").exists() and (folder / "_native.pyi").exists()
    needs = importlib.metadata.requires("tokmill")
    assert [need for need in needs if "extra" not in need] == ["numpy>=1.22"]
    assert "-abi3-" in importlib.metadata.distribution("tokmill").read_text("WHEEL")
    assert all(getattr(tokmill, name).__doc__ for name in tokmill.__all__)


def test_the_command_is_installed(command):
    assert command("--version").stdout.split() == ["tokmill", tokmill.__version__]
    assert "no such file" in command("build", "none.txt", "-o", "out", status=1).stderr
    command("build", "--nonsense", status=2)


@pytest.mark.parametrize(
    ("job", "typed"), [("build", _options.BuildOptions), ("convert", _options.ConvertOptions)]
)
def test_the_typed_options_are_the_flags(command, job, typed):
    flags = re.findall(r"^ +(?:-\w, )?--([a-z-]+)", command(job, "--help").stdout, re.MULTILINE)
    own = set(inspect.signature(getattr(tokmill, job)).parameters)
    keywords = {*typing.get_type_hints(typed), "json", "help"}
    keywords |= own - {"inputs", "options", "vocab_size"}
    assert {flag.replace("-", "_") for flag in flags} == keywords


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {"seed": None, "overwrite": False}),
        ("--val 0.1 --seed 3 -f megatron", {"val": 0.1, "seed": np.int64(3), "format": "megatron"}),
        ("--val 5K --max-tokens 100K", {"val": 5000, "max_tokens": 1e5}),
        ("--preset md4 --seq-len 64 -j 1", {"preset": "md4", "seq_len": 64, "threads": 1}),
        ("--preset nanogpt --keep-empty=false", {"preset": "nanogpt", "keep_empty": False}),
        ("--preset declutr --clean none", {"preset": "declutr", "clean": []}),
        ("--where score>1 --where score<4", {"where": ["score>1", "score<4"]}),
        ("--clean trim,lowercase", {"clean": ("trim", "lowercase"), "memory": "1G"}),
        ("--dtype uint32 --name=-x", {"dtype": np.uint32, "name": "-x"}),
        (r"--input-format text --separator \\u", {"input_format": "text", "separator": r"\u"}),
    ],
)
def test_keywords_give_the_commands_bytes(command, records, flags, options):
    command("build", "in.jsonl", "-o", "a", *flags.split())
    summary = tokmill.build(Path("in.jsonl"), Path("b"), **options)
    assert digests_in(Path("a")) == digests_in(Path("b"))
    assert summary.manifest == json.loads(Path("b/manifest.json").read_text("utf-8"))


def test_convert_verify_and_dry_run(command, records):
    estimate = tokmill.build("in.jsonl", "data", dry_run=True)
    assert not Path("data").exists()
    summary = tokmill.build(["in.jsonl"], "data")
    assert estimate.tokens == pytest.approx(summary.manifest["tokens"]["written"], rel=0.05)
    assert estimate.dropped == summary.manifest["documents"]["dropped"]
    assert str(summary).startswith("Built data") and not summary.already_built
    assert tokmill.build(["in.jsonl"], "data").already_built

    command("convert", "data", "-o", "a", "-f", "mds", "--seq-len", 64)
    tokmill.convert("data", "b", format="mds", seq_len=64)
    assert digests_in(Path("a")) == digests_in(Path("b"))

    verified = tokmill.verify("data", source=True)
    assert (verified.documents, verified.compared_with_source) == (400, 400)
    Path("data/train.bin").write_bytes(Path("data/train.bin").read_bytes()[::-1])
    with pytest.raises(tokmill.DatasetError, match=r"train\.bin: has changed"):
        tokmill.verify("data")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"seq_length": 8}, 'no option "seq_length".*did you mean seq_len'),
        ({"json": True}, 'no option "json"'),
        ({"seq_len": "many"}, "'many'.*whole number.*seq_len="),
        ({"seq_len": -1}, "seq_len="),
        ({"seq_len": [1, 2]}, "seq_len takes a value, not a list"),
        ({"format": "bim"}, "'bim'.*megatron.*format="),
        ({"shuffle": False}, "shuffle takes a value.*documents, none"),
        ({"eos": False}, "eos takes a value"),
        ({"overwrite": "yes"}, "overwrite is on or off"),
        ({"val": 1.5}, "--val is 1.5.*val="),
        ({"val": {"a": 1}}, "val cannot be of type dict"),
        ({"tokenizer": object()}, "tokenizer cannot be of type object"),
        ({"name": "\ud800"}, "name is not valid Unicode"),
        ({"val_input": 3}, "val_input cannot be of type int"),
    ],
)
def test_a_bad_argument_is_named(records, options, words):
    with pytest.raises(tokmill.UsageError, match=f"(?s){words}"):
        tokmill.build("in.jsonl", "out", **options)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("kind", "inputs", "options"),
    [
        (tokmill.InputError, "bad.jsonl", {}),
        (tokmill.TokenizerError, "in.jsonl", {"tokenizer": "nothing"}),
        (tokmill.EmptyError, "in.jsonl", {"min_words": 10**6}),
        (tokmill.UsageError, "in.jsonl", {"pack": "pad"}),
        (tokmill.OutputError, "in.jsonl", {"output": "bad.jsonl"}),
        (tokmill.FileError, "in.jsonl", {"output": "bad.jsonl/x"}),
    ],
)
def test_errors_are_typed_and_have_the_commands_words(command, records, kind, inputs, options):
    Path("bad.jsonl").write_text('{"text": "a"}\n{"body": "\x1b[2J"}\n')
    options = {"output": "out", **options}
    with pytest.raises(kind) as caught:
        tokmill.build(inputs, **options)
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    said = command("build", inputs, *flags, status=2 if kind is tokmill.UsageError else 1).stderr
    assert f"error: {caught.value}".splitlines()[:2] == said.splitlines()
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy), vars(copy)) == (kind, str(caught.value), vars(caught.value))
    if kind is tokmill.InputError:
        assert (copy.path, copy.line) == ("bad.jsonl", 2)


def test_notices_are_logged(records, caplog):
    with caplog.at_level(logging.WARNING, "tokmill"):
        summary = tokmill.build("in.jsonl", "out", loss_mask=True)
    assert [f"note: {notice}" for notice in summary.notices] == caplog.messages != []


def test_the_example_of_a_filter_runs(records):
    example = [ROOT / "examples/own_filter.py", ROOT / "samples/stories.jsonl", "out"]
    assert b"<iterable>" in subprocess.check_output([sys.executable, *example])


def test_a_false_keyword_overrides_the_recipe(records):
    Path("r.toml").write_text("inputs = 'in.jsonl'\noutput = 'a'\noverwrite = true\ndry-run = true")
    assert isinstance(tokmill.build(recipe="r.toml"), tokmill.Estimate)
    assert not Path("a").exists()
    tokmill.build(recipe="r.toml", dry_run=False)
    with pytest.raises(tokmill.OutputError, match="other settings"):
        tokmill.build(recipe="r.toml", dry_run=False, overwrite=False, seed=1)


def test_a_recipe_a_report_and_conversations_from_dicts(records):
    Path("mix.toml").write_text("output = 'a'\n[[source]]\ninputs = 'in.jsonl'\nepochs = 1.5")
    assert tokmill.build(recipe="mix.toml").manifest["sources"][0]["epochs"] > 1.49
    tokmill.report("a")
    assert "Further copies" in Path("report.html").read_text("utf-8")

    turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes?"}]
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    tokmill.build(
        [{"messages": turns}],
        "chat",
        chat=True,
        tokenizer=model,
        preset="trl",
        context=64,
        template_arg={"tools": None},
    )
    for arguments in [{"length": 32}, {"stride": 1}]:
        with pytest.raises(tokmill.UsageError, match="would cut conversations apart"):
            tokmill.open("chat").windows(**arguments)
    [row] = tokmill.open("chat").windows(loss_mask=True)
    assert tokmill.Tokenizer(model).decode(row["input_ids"][row["loss_mask"]]) == "Yes?<|im_end|>"
