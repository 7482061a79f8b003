"""Writes a corpus in each form that the benchmark reads it in."""

import io
import lzma
import shutil
import tarfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import zstandard

import corpus

# As in FineWeb's files, and in OpenWebText's inner archives.
ROW_GROUP_DOCUMENTS = 1000
SUBSET_DOCUMENTS = 390


def write_plain(sources: list[Path], folder: Path) -> None:
    for number, source in enumerate(sources):
        with corpus.open_plain(source) as lines, (folder / f"{number:05}.jsonl").open("wb") as out:
            shutil.copyfileobj(lines, out)


def write_zstd(sources: list[Path], folder: Path) -> None:
    for number, source in enumerate(sources):
        path = folder / f"{number:05}.jsonl.zst"
        if source.suffix == ".zst":
            shutil.copyfile(source, path)
            continue
        with corpus.open_plain(source) as lines, zstandard.open(path, "wb") as out:
            shutil.copyfileobj(lines, out)


def write_parquet(sources: list[Path], folder: Path) -> None:
    for number, source in enumerate(sources):
        table = pa.table({"text": list(corpus.texts([source]))})
        pq.write_table(table, folder / f"{number:05}.parquet", row_group_size=ROW_GROUP_DOCUMENTS)


def tar_xz(members: dict[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for name, content in members.items():
            header = tarfile.TarInfo(name)
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return lzma.compress(packed.getvalue())


def write_openwebtext(sources: list[Path], folder: Path) -> None:
    """The original dump: a tar.xz of xz-compressed tars of text files."""

    def subset(texts: list[str]) -> bytes:
        return tar_xz({f"{number:07}.txt": text.encode() for number, text in enumerate(texts)})

    with ThreadPoolExecutor() as threads:
        subsets = threads.map(subset, corpus.batches(corpus.texts(sources), SUBSET_DOCUMENTS))
        members = {f"openwebtext/urlsf_subset00-{n}_data.xz": xz for n, xz in enumerate(subsets, 1)}
    (folder / "openwebtext.tar.xz").write_bytes(tar_xz(members))


FORMS: dict[str, Callable[[list[Path], Path], None]] = {
    "plain": write_plain,
    "zstd": write_zstd,
    "parquet": write_parquet,
    "openwebtext": write_openwebtext,
}


def write(form: str, sources: list[Path], folder: Path) -> list[Path]:
    folder.mkdir()
    FORMS[form](sources, folder)
    return sorted(folder.iterdir())
