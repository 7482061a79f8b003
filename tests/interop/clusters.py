"""The jobs that each kind of cluster must build as one process does."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard

from documented import PAGES, blocks, commands, engine_of
from runs import TOKMILL, digests, digests_in, jsonl_of_size

MIX = """
total-tokens = "12M"
dedup = "exact"
val = "200K"
shard-tokens = "2M"

[[source]]
name = "web"
inputs = ["corpus/large.jsonl", "corpus/large.jsonl"]
weight = 0.6

[[source]]
name = "rest"
inputs = ["corpus/*.parquet", "corpus/*.zip", "corpus/*.zst"]
weight = 0.4
"""
JOBS = {
    "shuffled-and-split": "corpus --val 0.01 --shard-tokens 3M",
    "mix-with-dedup": "--recipe mix.toml",
    "val-per-source": "--recipe mix.toml --val-per-source -f mds --seq-len 512",
    "curated": "corpus --dedup near --similarity 0.5 --decontaminate test.jsonl --max-words 590 "
    "--shard-tokens 3M",
    "second-phase": "corpus --after first --val 100K --shard-tokens 3M",
    "packed": "corpus -f mds --seq-len 1024 --pack best-fit --shuffle both --shard-tokens 3M",
}
IN_STORE = "s3://corpus/text --val 0.01 -f megatron --shard-tokens 5M"


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Of 90 MB, in every kind of file that can be divided, and one that cannot."""
    folder = tmp_path_factory.mktemp("corpus")
    (folder / "large.jsonl").write_bytes(jsonl_of_size(60))
    (folder / "small.jsonl.zst").write_bytes(zstandard.compress(jsonl_of_size(5, seed=1)))
    texts = [json.loads(line)["text"] for line in jsonl_of_size(25, seed=2).splitlines()]
    pq.write_table(pa.table({"text": texts[::2]}), folder / "rows.parquet", row_group_size=500)
    shortened = (json.dumps({"text": text[:-30].upper()}) + "\n" for text in texts[::10])
    (folder / "similar.jsonl").write_text("".join(shortened))
    with zipfile.ZipFile(folder / "texts.zip", "w") as archive:
        for number, text in enumerate(texts[1::2]):
            archive.writestr(f"{number}.txt", text)
    return folder


class Jobs:
    """Runs the wheel's command in a folder that has the corpus."""

    def __init__(self, folder, corpus, environment):
        self.folder, self.environment = folder, {**os.environ, **environment}
        (folder / "corpus").symlink_to(corpus)
        (folder / "mix.toml").write_text(MIX)
        self.run("corpus/rows.parquet -o first --val 0.1", program=[TOKMILL])
        with (corpus / "large.jsonl").open("rb") as lines:
            (folder / "test.jsonl").write_bytes(b"".join(itertools.islice(lines, 0, None, 1000)))

    def start(self, job, *arguments, program=(sys.executable, "-m", "tokmill")):
        command = [*program, "build", *job.split(), *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, **pipes)

    def run(self, job, *arguments, status=0, **options):
        """Returns all that it prints."""
        process = self.start(job, *arguments, **options)
        said = "".join(process.communicate(timeout=600))
        assert process.returncode == status, said
        return said

    def assert_same(self, job, found):
        """`found` is a folder here, or the files of a bucket."""
        self.run(job, "-o", "alone", program=[TOKMILL])
        expected = digests_in(self.folder / "alone")
        assert len(expected) > 5
        if "near" in job:
            manifest = json.loads((self.folder / "alone/manifest.json").read_text())
            assert manifest["documents"]["dropped"].keys() >= {"near_duplicate", "contaminated"}
        is_folder = isinstance(found, str)
        assert (digests_in(self.folder / found) if is_folder else digests(found)) == expected

    def run_documented(self, engine, flags=""):
        """Runs the docs' commands and Python for this engine, each to a dataset of its own."""
        python = blocks(PAGES[0].parent / "docs/cluster.md", "python")
        programs = [["sh", "-c", f"{line.split(' #')[0]} {flags}"] for _, line in commands(engine)]
        programs += [
            [sys.executable, "-c", f"import tokmill\n{code}"]
            for code in python
            if engine_of(code) == engine
        ]
        assert programs
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        options = {"cwd": self.folder, "env": {**self.environment, "PATH": path}, "check": True}
        for program in programs:
            subprocess.run(program, **options)
            assert "--print-scripts" in program[-1] or (self.folder / "data/manifest.json").exists()
            shutil.rmtree(self.folder / "data")

    def write_bad_record(self):
        """Returns its file and line, which lie in a later task's slice."""
        lines = (self.folder / "corpus/large.jsonl").read_bytes().splitlines(keepends=True)
        lines[30_000] = b'{"content": "x"}\n'
        (self.folder / "bad.jsonl").write_bytes(b"".join(lines))
        return "bad.jsonl:30001: no field"


def upload(store, corpus):
    for path in corpus.iterdir():
        store.put(f"text/{path.name}", path.read_bytes())


def signed_job(store, corpus):
    """A job whose input can be read only with the query of its URL."""
    key = "signed/small.jsonl.zst"
    store.put(key, (corpus / "small.jsonl.zst").read_bytes())
    url = store.client.generate_presigned_url("get_object", {"Bucket": "corpus", "Key": key})
    return f"{url} --shard-tokens 300K"
