"""What the suites that stop runs have in common."""

import hashlib
import json
import random
import time
from pathlib import Path

TOKMILL = Path(__file__).resolve().parents[2] / "target/release/tokmill"


def jsonl_of_size(megabytes, seed=0):
    """Documents of made-up words, as JSON Lines."""
    chance = random.Random(seed)
    words = ["".join(chance.choices("etaoinshrdlu", k=chance.randint(1, 8))) for _ in range(5000)]
    sentences = [" ".join(chance.choices(words, k=15)) + "." for _ in range(5000)]
    texts = (
        " ".join(chance.choices(sentences, k=chance.randint(1, 40))) for _ in range(megabytes * 580)
    )
    return "".join(json.dumps({"text": text}) + "\n" for text in texts).encode()


def digests(files):
    """Of a dataset's files, by their paths. The lock and the stamp are no part of it."""
    state = [".tokmill/lock", ".tokmill/stamp"]
    return {
        path: hashlib.sha1(data).hexdigest() for path, data in files.items() if path not in state
    }


def digests_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return digests({path.relative_to(folder).as_posix(): path.read_bytes() for path in paths})


def wait_until(has_happened, process):
    while not has_happened():
        assert process.poll() is None, process.communicate()
        time.sleep(0.002)
