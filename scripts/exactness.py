"""Compares a dataset that tokmill built with the reference tokenizer, document by document."""

import json
from collections import Counter
from collections.abc import Iterator
from hashlib import blake2b
from pathlib import Path

import numpy as np
import numpy.typing as npt

import corpus
import reference

INDEX_ENTRY = np.dtype([("end", "<u8"), ("rest", "V40")])


def digest(ids: npt.ArrayLike) -> bytes:
    return blake2b(np.asarray(ids, dtype="<u4").tobytes(), digest_size=16).digest()


def expected_documents(texts: Iterator[str], tokenizer: str) -> Counter[bytes]:
    """A digest of the reference's ids for each text."""
    encode = reference.encoder(tokenizer)
    return Counter(digest(ids) for batch in corpus.batches(texts, 500) for ids in encode(batch))


def written_documents(folder: Path) -> Counter[bytes]:
    """The same for each document of a dataset, in any split and order. Checks the frames."""
    manifest = json.loads((folder / "manifest.json").read_text())
    before, after = ([t["id"] for t in manifest["tokenizer"][end]] for end in ("before", "after"))
    digests: Counter[bytes] = Counter()
    for split, info in manifest["splits"].items():
        files = [np.fromfile(folder / file["path"], manifest["dtype"]) for file in info["files"]]
        ends = np.fromfile(folder / ".tokmill" / f"{split}.docs", INDEX_ENTRY)["end"]
        for ids in np.split(np.concatenate(files), ends[:-1].astype(np.int64)):
            text_end = len(ids) - len(after)
            if ids[: len(before)].tolist() != before or ids[text_end:].tolist() != after:
                raise ValueError(f"a document of {split} lacks its frame")
            digests[digest(ids[len(before) : text_end])] += 1
    return digests


def digest_of_files(folder: Path) -> bytes:
    """Of their names and content."""
    whole = blake2b(digest_size=16)
    for path in sorted(folder.glob("*")):
        whole.update(path.name.encode() + path.read_bytes())
    return whole.digest()
