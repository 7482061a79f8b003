"""Makes a corpus of source code from the crates and Python packages that are installed anyway."""

import json
import subprocess
import sysconfig
from collections.abc import Iterator
from pathlib import Path

import reference

SUFFIXES = {".rs", ".c", ".h", ".py"}
# Longer files are mostly generated tables.
MAX_FILE_BYTES = 200_000
SHARDS = 8


def folders() -> Iterator[Path]:
    command = ["cargo", "metadata", "--format-version=1", "--locked"]
    listed = subprocess.check_output([*command, "--filter-platform=host-tuple"], cwd=reference.ROOT)
    crates = (package for package in json.loads(listed)["packages"] if package["source"])
    yield from (Path(crate["manifest_path"]).parent for crate in crates)
    yield Path(sysconfig.get_path("purelib"))


def texts() -> Iterator[str]:
    files = (file for folder in folders() for file in sorted(folder.rglob("*")))
    for file in files:
        if file.suffix in SUFFIXES and file.is_file() and 0 < file.stat().st_size <= MAX_FILE_BYTES:
            text = file.read_bytes().decode(errors="replace")
            # Some peers cannot keep a quoted special token as text.
            if "<|" not in text:
                yield text


def corpus_files() -> list[Path]:
    """Each distinct file is one document."""
    folder = reference.ROOT / "target" / "source-code"
    folder.mkdir(exist_ok=True)
    lines = [json.dumps({"text": text}, ensure_ascii=False) for text in dict.fromkeys(texts())]
    paths = [folder / f"{number}.jsonl" for number in range(SHARDS)]
    for number, path in enumerate(paths):
        path.write_text("\n".join(lines[number::SHARDS]) + "\n", encoding="utf-8")
    return paths
