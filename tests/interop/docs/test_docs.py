"""Runs the docs' commands and Python, in a folder that has a small file for each that they name.

Those for Ray and Slurm are run by their own suites.
"""

# ruff: noqa: F811

import base64
import http.server
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tarfile
import threading
from pathlib import Path

import pytest
import zstandard

import language_model
import reference
from documented import PAGES, blocks, commands, engine_of
from seaweed import store  # noqa: F401
from tokens import STORIES

TEXTS = [f"{n} " + STORIES[n % 30] * (200 if n % 100 == 0 else 1 + n % 5) for n in range(12_000)]
EXTRA = {"score": 4, "meta": {"language": "en"}}
LINES = "".join(json.dumps({"text": text, **EXTRA}) + "\n" for text in TEXTS).encode()
TURNS = [{"role": "user", "content": "A story?"}, {"role": "assistant", "content": STORIES[0]}]
QUESTION = "How many legs do two hens and two goats have together?"
# What a page takes for granted.
PYTHON = """
import numpy as np, tokmill, torch.utils.data
DataLoader = torch.utils.data.DataLoader
texts, encode, eos, i = ["One text.", "Another."], lambda text: list(text.encode()), 256, 0
"""
# Stands in for the weights, which would take minutes to train.
TINY_MODEL = """
import transformers
sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
config = transformers.LlamaConfig(vocab_size=49152, **sizes)
transformers.AutoModelForCausalLM.from_pretrained = lambda _: transformers.LlamaForCausalLM(config)
"""
# Reads the files as nanochat's tokenizer.py and dataset.py do.
AS_NANOCHAT = """
import torch, glob, pickle, pyarrow.parquet, tokenizers
encoding = pickle.load(open("data/tokenizer/tokenizer.pkl", "rb"))
lengths = torch.load("data/tokenizer/token_bytes.pt")
plain = tokenizers.Tokenizer.from_file("data/tokenizer/tokenizer.json")
bos = encoding.encode_single_token("<|bos|>")
assert (bos, encoding.encode_single_token("<|output_end|>"), len(lengths)) == (32759, 32767, 32768)
texts = pyarrow.parquet.read_table(max(glob.glob("data/base_data/*.parquet")))["text"].to_pylist()
assert len(texts) > 50
for text in [*texts, "Unseen: 12345 \\u4e2d\\xad\\x00\\n\\n "]:
    ids = [bos, *encoding.encode_ordinary(text)]
    assert ids == plain.encode(text).ids and lengths[ids].sum() == len(text.encode())
"""


def wet_record(number):
    body = "\n".join(
        [f"This is the page with the number {number}.", *random.Random(number).sample(STORIES, 12)]
    ).encode()
    headers = "WARC-Type: conversion\r\nWARC-Identified-Content-Language: eng"
    return (
        f"WARC/1.0\r\n{headers}\r\nContent-Length: {len(body)}\r\n\r\n".encode()
        + body
        + b"\r\n\r\n"
    )


class Hub(http.server.BaseHTTPRequestHandler):
    """Any dataset has one file."""

    def do_GET(self):
        listing = [{"type": "file", "path": "train.jsonl", "size": len(LINES)}]
        answer = {"sha": "0" * 40} if "/revision/" in self.path else listing
        body = LINES if "/resolve/" in self.path else json.dumps(answer).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture(scope="session")
def hub():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}"
        server.shutdown()


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    folder, [recipe] = tmp_path_factory.mktemp("inputs"), blocks(page("mixes.md"), "toml")
    files = {f"{name}/a.jsonl": LINES for name in ["corpus", "crawl", "wiki", "openwebtext"]}
    files |= {
        "web/a.jsonl.zst": zstandard.compress(LINES),
        "books/a.jsonl": LINES.replace(b'"text": "', b'"content": "Book '),
        "repo/main.py": b"print(1)\n",
        "repo/README.md": b"It prints.\n",
        "repo/tests/test_main.py": b"import main\n",
        "input.txt": " ".join(STORIES).encode(),
        "qa.csv": b"question,answer\nWhy?,Because.\n",
        "chats.jsonl": (json.dumps({"messages": TURNS}) + "\n").encode() * 100,
        "mix.toml": recipe.encode(),
        "fineweb.toml": blocks(page("quality.md"), "toml")[0].encode(),
        "commoncrawl/a.warc.wet": b"".join(map(wet_record, range(5000))),
        "lid.176.bin": language_model.path().read_bytes(),
        "gsm8k/test.jsonl": json.dumps({"question": QUESTION, "answer": "12"}).encode(),
        "humaneval.jsonl": json.dumps({"prompt": QUESTION}).encode(),
        "mmlu/test.csv": f"question,answer\n{QUESTION},C\n".encode(),
        "own.tiktoken": b"".join(
            b"%s %d\n" % (base64.b64encode(bytes([at])), at) for at in range(256)
        ),
        "tokenizer/tokenizer.json": reference.tokenizer_json("openai-community/gpt2").read_bytes(),
        "tokenizer/tokenizer_config.json": b'{"bos_token_id": 50256, "eos_token_id": 50256}',
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    with tarfile.open(folder / "openwebtext.tar.xz", "w:xz") as archive:
        archive.add(folder / "input.txt", "1.txt")
    return folder


def add_varied_words(folder):
    """The stories have too few pairs for a vocabulary of the usual size."""
    rng = random.Random(0)
    texts = ("".join(rng.choices("etaoinshrdlu  ", k=500)) for _ in range(2000))
    lines = (json.dumps({"text": text, **EXTRA}) + "\n" for text in texts)
    (folder / "corpus/words.jsonl").write_text("".join(lines))


def page(name):
    return next(one for one in PAGES if one.name == name)


@pytest.fixture
def run(tmp_path, inputs, store, hub):
    shutil.copytree(inputs, tmp_path, dirs_exist_ok=True)
    if "bucket" not in [bucket["Name"] for bucket in store.client.list_buckets()["Buckets"]]:
        store.client.create_bucket(Bucket="bucket")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def run(*command):
        own_hub = {"HF_ENDPOINT": hub} if "hf://" in command[-1] else {}
        environment = {**os.environ, **store.environment(), **own_hub, "PATH": path}
        options = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True}
        result = subprocess.run(command, check=False, **options)
        assert result.returncode == 0, f"{command[-1]}\n{result.stderr}"
        return result.stdout

    return run


@pytest.mark.parametrize(("name", "line"), list(commands("local")))
def test_a_command_runs(run, tmp_path, name, line):
    words = line.split("#")[0].split()
    if words[1] == "train-tokenizer":
        add_varied_words(tmp_path)
    elif words[1] not in ["build", "plan"]:
        read = [word for word in words[2:4] if word[0] not in "-'"]
        for dataset in read:
            run(
                "sh",
                "-c",
                f"rm -rf {dataset}; tokmill build corpus -o {dataset} --val 0.1 --overwrite",
            )
        if "old/" in read:
            (tmp_path / "old/manifest.json").unlink()
    if "--dropped" in words:
        flags = ["--dedup", "near", "--decontaminate", "gsm8k/test.jsonl", "--overwrite"]
        (tmp_path / "wiki/b.jsonl").write_text(json.dumps({"text": QUESTION}))
        run("tokmill", "build", "corpus", "wiki", "-o", "data", *flags)
    if "--after" in words:
        run("tokmill", "build", "corpus", "-o", "phase1", "--max-documents", "5000", "--val", "0.1")
    if "--preset pints" in line:
        (tmp_path / "books/a.jsonl").write_bytes(LINES)
    if "s3://" in line and words[1] == "build":
        line = line.replace("s3://bucket/", f"s3://bucket/{name}-")
    assert run("sh", "-c", line.replace(" /scratch", " scratch"))


CODE = [(one.name, code) for one in PAGES for code in blocks(one, "python")]
CODE = [(name, code) for name, code in CODE if name != "vocabulary.md"]


@pytest.mark.parametrize(("name", "code"), [one for one in CODE if engine_of(one[1]) == "local"])
def test_python_runs(run, tmp_path, name, code):
    if "train_tokenizer(" in code:
        add_varied_words(tmp_path)
    if ('open("data"' in code and "tokmill.build(" not in code) or "np.fromfile" in code:
        run("tokmill", "build", "corpus", "-o", "data", "--loss-mask")
    if name == "fine-tuning.md":
        run("sh", "-c", blocks(page(name), "sh")[0])
        code = TINY_MODEL + code
    assert run(sys.executable, "-c", f"{PYTHON}{code}\nprint('ran')").endswith("ran\n"), name


def test_the_tutorial_gives_a_model_that_writes(run, tmp_path):
    shutil.copytree(reference.ROOT / "examples", tmp_path / "examples")
    printed = run("sh", "-ec", "".join(blocks(page("tutorial.md"), "sh")))
    first, *_, last, on_val = map(float, re.findall(r": loss ([\d.]+)", printed))
    assert first > 4 and max(last, on_val) < 2
    assert " the " in printed.split("validation: loss")[1]


def test_the_guide_gives_nanochat_its_files(run, tmp_path):
    add_varied_words(tmp_path)
    run("sh", "-ec", "".join(blocks(page("vocabulary.md"), "sh")))
    for code in blocks(page("vocabulary.md"), "python"):
        run(sys.executable, "-c", code)
    run(sys.executable, "-c", AS_NANOCHAT)


def test_the_script_for_any_scheduler_builds_the_dataset(run):
    [script] = [block for block in blocks(page("cluster.md"), "sh") if "tokmill task" in block]
    if not shutil.which("jq"):
        subprocess.run("apt-get update -qq && apt-get install -qqy jq", shell=True, check=True)
    run("sh", "-ec", script)
    assert "already built" in run("sh", "-ec", script)
    assert "is whole" in run("tokmill", "verify", "data")
