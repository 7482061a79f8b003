"""Writes a corpus in each form that the benchmark reads it in, a file for each of its files."""

import shutil
from collections.abc import Callable
from pathlib import Path

import zstandard

import corpus


def write_plain(source: Path, stem: Path) -> Path:
    path = stem.with_suffix(".jsonl")
    with corpus.open_plain(source) as lines, path.open("wb") as out:
        shutil.copyfileobj(lines, out)
    return path


def write_zstd(source: Path, stem: Path) -> Path:
    path = stem.with_suffix(".jsonl.zst")
    if source.suffix == ".zst":
        return shutil.copyfile(source, path)
    with corpus.open_plain(source) as lines, zstandard.open(path, "wb") as out:
        shutil.copyfileobj(lines, out)
    return path


FORMS: dict[str, Callable[[Path, Path], Path]] = {"plain": write_plain, "zstd": write_zstd}


def write(form: str, sources: list[Path], folder: Path) -> list[Path]:
    folder.mkdir()
    return [FORMS[form](source, folder / f"{number:05}") for number, source in enumerate(sources)]
