"""Peak memory and time of training a vocabulary, on much text and on awkward text."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest

import corpus
from reference import ROOT
from runs import TOKMILL, jsonl_of_size

MIB = 1 << 20
# It measures a job that fails too, and is a small process since a child inherits its parent's peak.
MEASURE = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:]).returncode
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(status, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024), usage.ru_utime)
"""


@pytest.fixture
def train(tmp_path):
    """Checks the peak. Returns the tokenizer.json or else the error, and the processor time."""

    def run(*arguments, cap, size=32_768, statuses=(0,)):
        job = [TOKMILL, "train-tokenizer", *arguments, "--vocab-size", size, "--memory", cap]
        command = [sys.executable, "-S", "-c", MEASURE, *job, "-o", "out", "--overwrite"]
        result = subprocess.run(
            list(map(str, command)), cwd=tmp_path, capture_output=True, text=True, check=True
        )
        found, peak, seconds = map(float, result.stdout.splitlines()[-1].split())
        print(f"{seconds:.1f} s, {peak / MIB:.0f} of {cap // MIB} MiB, status {found:.0f}")
        assert found in statuses, result.stderr
        assert peak < cap
        return result.stderr if found else (tmp_path / "out/tokenizer.json").read_text(), seconds

    yield run
    for path in tmp_path.glob("*.*"):
        path.unlink()


def advised_cap(error):
    number, unit = re.search(r"pass --memory ([\d.]+)([MG])", error).groups()
    return int(float(number) * (MIB if unit == "M" else MIB << 10))


def write_unique_words(path, count, length):
    """Lines of a hundred random words."""
    words = np.random.default_rng(0).integers(97, 123, (count, length + 1), np.uint8)
    words[:, -1] = ord(" ")
    words[99::100, -1] = ord("\n")
    words.tofile(path)


@pytest.mark.parametrize("flags", [["-j", 2], ["-j", 64], ["--max-bytes", "100G"]])
def test_ten_copies_of_a_corpus(train, tmp_path, request, flags):
    """Ten times each count gives the same merges. Under a limit, the text waits on disk."""
    given = request.config.getoption("--corpus")
    with (tmp_path / "0.jsonl").open("wb") as out:
        for path in given or []:
            out.write(corpus.open_plain(request.config.invocation_params.dir / path).read())
        if not given:
            out.write(jsonl_of_size(250) + (ROOT / "samples/stories.jsonl").read_bytes())
    for copy in range(1, 10):
        (tmp_path / f"{copy}.jsonl").hardlink_to(tmp_path / "0.jsonl")
    size = 32_768 if given else 4096
    of_one, _ = train("0.jsonl", cap=4096 * MIB, size=size)
    assert train("*.jsonl", *flags, cap=256 * MIB, size=size)[0] == of_one


@pytest.mark.parametrize(("count", "length"), [(10_000_000, 7), (500_000, 200)])
@pytest.mark.parametrize(
    "flags", [["-j", 2], ["-j", 64], ["--max-bytes", "100G"], ["--separator", "\\n"]]
)
def test_unique_words_are_refused_early_with_a_cap_that_is_enough(
    train, tmp_path, count, length, flags
):
    write_unique_words(tmp_path / "a.txt", count, length)
    job = ["a.txt", *([] if "--separator" in flags else ["--input-format", "lines"]), *flags]
    error, _ = train(*job, cap=256 * MIB, statuses=[1])
    assert int(re.search(r"about (\d+)% of the input has", error)[1]) < 30
    assert not (tmp_path / "out").exists()
    assert len(json.loads(train(*job, cap=advised_cap(error))[0])["model"]["vocab"]) == 32_768


def test_the_cap_for_one_long_document_allows_for_the_rest_of_it(train, tmp_path):
    write_unique_words(tmp_path / "a.txt", 4_000_000, 7)
    error, _ = train("a.txt", cap=512 * MIB, statuses=[1])
    assert "distinct pre-tokens" in error
    train("a.txt", cap=advised_cap(error))


@pytest.mark.parametrize("length", [4, 12])
def test_every_cap_is_kept_or_refused(train, tmp_path, length):
    """The caps close in on the least that is enough, where there is no slack."""
    write_unique_words(tmp_path / "a.txt", 2_000_000, length)
    job = ["a.txt", "--input-format", "lines"]
    expected, _ = train(*job, cap=4096 * MIB)
    low, high = 128, 1024
    while high - low > 4:
        cap = (low + high) // 2
        found, _ = train(*job, cap=cap * MIB, statuses=[0, 1])
        assert found == expected or f"does not fit in --memory {cap}M" in found
        low, high = (low, cap) if found == expected else (cap, high)
    assert 128 < low < high < 1024


@pytest.mark.parametrize("letters", ["a", "ab", "abcdefghijklmnopqrstuvwxyz"])
def test_one_endless_word_takes_linear_time(train, tmp_path, letters):
    (tmp_path / "b.jsonl").write_bytes(jsonl_of_size(1))
    seconds = []
    for megabytes in [5, 40]:
        codes = np.frombuffer(letters.encode(), np.uint8)
        np.random.default_rng(0).choice(codes, megabytes * MIB).tofile(tmp_path / "a.txt")
        flags = ["a.txt", "b.jsonl", "--max-token-bytes", 4096]
        seconds.append(train(*flags, cap=1024 * MIB, size=4096)[1])
    assert seconds[1] < 24 * max(seconds[0], 0.1)


def test_endless_tokens_are_written_or_refused_within_the_cap(train, tmp_path):
    (tmp_path / "a.txt").write_bytes(b"a" * 4 * MIB)
    error, _ = train("a.txt", cap=256 * MIB, size=279, statuses=[1])
    assert "tokens of up to 4,194,304 bytes" in error and "--max-token-bytes" in error
    train("a.txt", cap=advised_cap(error), size=279)
