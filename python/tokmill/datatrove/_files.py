"""Writes datatrove's files through its own file systems, and shuffles them in its order."""

import contextlib
import tempfile
from array import array
from collections.abc import Callable, Iterator, Sequence
from typing import IO, NamedTuple

import humanize
import numpy as np

from tokmill._errors import FileError
from tokmill.datatrove._arguments import Arguments


class Piece(NamedTuple):
    """A document, or a chunk with the ends of the documents in it."""

    ids: bytes
    mask: bytes
    ends: Sequence[int]


class Tokens:
    """Pieces back to back in a file, and their masks in another."""

    def __init__(self, ids: IO[bytes], mask: IO[bytes] | None, id_bytes: int) -> None:
        self._ids, self._mask, self.id_bytes = ids, mask, id_bytes
        self.ends = array("q")
        self.count = 0

    def append(self, piece: Piece) -> None:
        self._ids.write(piece.ids)
        if self._mask is not None:
            self._mask.write(piece.mask)
        self.ends.extend(self.count + end for end in piece.ends)
        self.count += len(piece.ids) // self.id_bytes

    def documents(self, random: np.random.Generator) -> Iterator[Piece]:
        for number in random.permutation(len(self.ends)):
            start, end = self.ends[number - 1] if number else 0, self.ends[number]
            yield self._piece(start, end, [end - start])

    def chunks(self, size: int, random: np.random.Generator) -> Iterator[Piece]:
        """The end of each counts as a document's. A last, short one is left out."""
        ends = np.frombuffer(self.ends, np.int64)
        for number in random.permutation(self.count // size):
            start = int(number) * size
            first = np.searchsorted(ends, start, side="right") if start else 0
            inside = ends[first : np.searchsorted(ends, start + size)] - start
            yield self._piece(start, start + size, [*inside.tolist(), size])

    def _piece(self, start: int, end: int, ends: Sequence[int]) -> Piece:
        ids = _read(self._ids, start * self.id_bytes, end * self.id_bytes)
        return Piece(ids, b"" if self._mask is None else _read(self._mask, start, end), ends)


def _read(file: IO[bytes], start: int, end: int) -> bytes:
    file.seek(start)
    data = file.read(end - start)
    if len(data) != end - start:
        raise FileError("a temporary file is cut short", "check the disk of local_working_dir")
    return data


@contextlib.contextmanager
def scratch(folder: str | None, has_mask: bool, id_bytes: int) -> Iterator[Tokens]:
    """Its files have no names, and go however the task ends."""
    with tempfile.TemporaryFile(dir=folder) as ids, tempfile.TemporaryFile(dir=folder) as mask:
        yield Tokens(ids, mask if has_mask else None, id_bytes)


@contextlib.contextmanager
def output(given: Arguments, name: str, id_bytes: int, has_index: bool) -> Iterator[Tokens]:
    """A .ds file and those that go with it. After an exception, none is left."""
    folder = given.output_folder
    names = [name, f"{name}.loss"][: 2 if given.save_loss_metadata else 1]
    try:
        with contextlib.ExitStack() as stack:
            opened = (folder.open(n, mode="wb", block_size=given.upload_block_size) for n in names)
            ids, *mask = [stack.enter_context(file) for file in opened]
            tokens = Tokens(ids, mask[0] if mask else None, id_bytes)
            yield tokens
    except BaseException:
        for partial in names:
            with contextlib.suppress(OSError):
                folder.rm_file(partial)
        raise
    if has_index:
        with folder.open(f"{name}.index", mode="wb") as file:
            file.write(np.asarray(tokens.ends, "<u8").tobytes())
    if given.save_final_metadata:
        rounded = humanize.metric(tokens.count, unit="T")
        with folder.open(f"{name}.metadata", "wt") as file:
            file.write(f"{given.tokenizer_name_or_path}|{id_bytes}\n{tokens.count}\n{rounded}")


def write_divided(
    pieces: Iterator[Piece],
    max_tokens: int | None,
    open_file: Callable[[int], contextlib.AbstractContextManager[Tokens]],
) -> None:
    """A file ends with the piece that takes it past `max_tokens`. There is always a first."""
    number, piece = 0, next(pieces, None)
    while number == 0 or piece is not None:
        with open_file(number) as tokens:
            while piece is not None and not (max_tokens and tokens.count > max_tokens):
                tokens.append(piece)
                piece = next(pieces, None)
        number += 1
