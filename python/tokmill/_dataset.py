"""Reads a finished dataset."""

import functools
import hashlib
import json
import operator
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, NamedTuple, SupportsIndex, cast, overload

import numpy as np
import numpy.typing as npt

from tokmill import _native
from tokmill._batches import Indices
from tokmill._checks import checked_count, checked_index
from tokmill._display import Display
from tokmill._errors import UsageError, wrong_type
from tokmill._held import TokenizerLike
from tokmill._options import Keywords, Path, SpecialTokens, keywords, path_text
from tokmill._stream import Ids, Mask, Rows, Stream, replaced
from tokmill._subset import Subset
from tokmill._windows import Fields, Windows


class Source(NamedTuple):
    """Where a document came from: its file, and its line, row or item there, from 1."""

    path: str
    line: int


def open(
    path: Path,
    split: str = "train",
    *,
    source: str | None = None,
    tokenizer: TokenizerLike | None = None,
    pattern: str | None = None,
    special_token: SpecialTokens = None,
    dtype: object = None,
) -> "Dataset":
    """Opens one split of a dataset, in any format.

    Args:
        path: The dataset's folder or URL; or token files that another program wrote.
        split: "train" or "val".
        source: The name of one source of a mix, to get only its documents.
        tokenizer: For files with no manifest. They are read once in full, to find their documents.
        pattern: Its split pattern, if it is a rank file that tokmill does not know.
        special_token: The special tokens of such a file.
        dtype: The type of the ids, if nothing records it.
    """
    name = path_text("path", path)
    options = {
        "split": split,
        "tokenizer": tokenizer,
        "pattern": pattern,
        "special_token": special_token,
        "dtype": dtype,
    }
    # So that it holds in a worker, and after a change of folder.
    place = name if "://" in name else os.path.abspath(name)  # noqa: PTH100 - links stay links
    if not isinstance(source, str | None):
        raise wrong_type("source", source, "the name of a source")
    return Dataset(place, keywords(options), source=source)


class Dataset:
    """One split of a dataset: its documents, or its rows if it has any. Get one from `open`.

    It can be pickled, and so works with PyTorch's `DataLoader` and with Grain. A pickle holds the
    path, and no tokens.

    Attributes:
        manifest: The content of manifest.json.
        split: "train" or "val".
        tokens: How many tokens the split has.
        seq_len: The tokens in each row, or `None` if it has no rows.
    """

    def __init__(
        self, path: str, options: Keywords, identity: str | None = None, source: str | None = None
    ) -> None:
        self._path, self._options, self._source_name = path, options, source
        self._view = _native.open(path, options, Display(quiet=True))
        self.manifest: dict[str, Any] = json.loads(self._view.manifest())
        self.split = self._view.split()
        info = self.manifest["splits"][self.split]
        self.tokens: int = info["tokens"]
        self.seq_len: int | None = self.manifest["settings"]["seq-len"] if info["rows"] else None
        self._length: int = info["rows"] or info["documents"]
        self._stream = Stream(self._view, info, path)
        self._subset = None
        if source is not None:
            self.seq_len = self.seq_len if self._keeps_conversations_whole() else None
            self._subset = Subset(self._view, source, self.seq_len)
            self._length = len(self._subset.numbers)
            self.tokens = self._subset.tokens if self.manifest["dtype"] else 0
        described = json.dumps(info) + (source or "")
        self._identity = hashlib.blake2b(described.encode(), digest_size=8).hexdigest()
        if identity not in (None, self._identity):
            raise replaced(path)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._path, self._options, self._identity, self._source_name)

    def __repr__(self) -> str:
        # Grain compares this when it restores a checkpoint, so it has no address and no path.
        unit = f"rows of {self.seq_len}" if self.seq_len else "documents"
        return f"<tokmill.Dataset {self._identity}: {self.split}, {len(self):,} {unit}>"

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: SupportsIndex) -> Ids:
        """A document with its BOS and EOS, or a row, in the type that is stored.

        The formats of text have no ids, and give the text.
        """
        if self.manifest["dtype"] is None:
            return cast("Ids", self.text(index))
        return self._stream.read(*self._place(index), self.manifest["dtype"])[0]

    def __iter__(self) -> Iterator[Ids]:
        return map(self.__getitem__, range(len(self)))

    def text(self, index: SupportsIndex, *, frame: bool = True) -> str:
        """A document or row, decoded. With `frame=False`, without the BOS and EOS at its ends."""
        if self.manifest["dtype"] is None:
            return self._view.text(self._number(index))
        ids = self[index].tolist()
        if not frame:
            ends = (self.manifest["tokenizer"][end] for end in ("before", "after"))
            before, after = ([token["id"] for token in tokens] for tokens in ends)
            ids = ids[len(before) :] if ids[: len(before)] == before else ids
            ids = ids[: -len(after)] if after and ids[-len(after) :] == after else ids
        return self._view.decode(ids)

    def decode(self, ids: Iterable[SupportsIndex]) -> str:
        """The text of any ids, such as a model's output, by the dataset's own tokenizer."""
        return self._view.decode([operator.index(one) for one in ids])

    def source(self, index: SupportsIndex) -> Source:
        """Where a document came from; for a row, its first document."""
        sources = self.sources(index)
        if not sources:
            raise UsageError(f"row {operator.index(index)} is all padding", "ask for another")
        return sources[0]

    def sources(self, index: SupportsIndex) -> list[Source]:
        """The same for each document in a row."""
        if self.seq_len and not self._subset:
            return self._sources_in(*self._place(index))
        return [Source(*self._view.source(self._number(index)))]

    @overload
    def windows(
        self,
        length: int | None = None,
        *,
        stride: int | None = None,
        loss_mask: Literal[False] = False,
        position_ids: Literal[False] = False,
        labels: Literal[False] = False,
    ) -> Windows[npt.NDArray[np.int64]]: ...
    @overload
    def windows(
        self,
        length: int | None = None,
        *,
        stride: int | None = None,
        loss_mask: bool = False,
        position_ids: bool = False,
        labels: bool = False,
    ) -> Windows[dict[str, npt.NDArray[Any]]]: ...
    def windows(
        self,
        length: int | None = None,
        *,
        stride: int | None = None,
        loss_mask: bool = False,
        position_ids: bool = False,
        labels: bool = False,
    ) -> Windows[Any]:
        """The split's tokens, cut into rows of `length` as int64. A last, short one is left out.

        Args:
            length: For most trainers, the context length plus one. With none, the windows are the
                dataset's rows. Conversations with a loss mask can be read in no other way.
            stride: From the start of one window to the next; `length` by default.
            loss_mask: Make each window a dict of `input_ids` and `loss_mask`, which is false for
                padding and for what the dataset's own mask leaves out.
            position_ids: The same with `position_ids`, which count from 0 in each document.
            labels: The same with `labels`: the ids, but -100 where `loss_mask` is false. They are
                not shifted, as transformers wants them.
        """
        if self.manifest["dtype"] is None:
            message = f"format {self.manifest['format']} holds no tokens to make windows of"
            raise UsageError(message, "tokenize it with tokmill.build")
        if length is None and self.seq_len is None:
            whose = "one source's documents have" if self._subset else "the dataset has"
            raise UsageError(f"{whose} no rows, so windows need a length", "give one")
        length = checked_count("length", self.seq_len if length is None else length)
        stride = length if stride is None else checked_count("stride", stride)
        if self._keeps_conversations_whole() and (length != self.seq_len or stride % length):
            hint = "call windows() with no length and no stride"
            raise UsageError(
                f"windows of {length:,} tokens every {stride:,} would cut conversations apart",
                hint if self.seq_len else "pack it into rows, with seq_len in build or convert",
            )
        if length > self.tokens:
            message = f"length is {length:,}, but {self.split} has only {self.tokens:,} tokens"
            raise UsageError(message, "lower it, or build a larger split")
        return Windows(
            self, length, stride, Fields(bool(loss_mask), bool(position_ids), bool(labels))
        )

    def _keeps_conversations_whole(self) -> bool:
        tokens, pack = self.manifest["tokens"], self.manifest["settings"]["pack"]
        masks_prompts = tokens["masked"] > tokens["padding"]
        ranges = self.manifest.get("conversations", [])
        for source in self.manifest.get("sources", []):
            if source["name"] == self._source_name:
                first, last = source["origins"]
                ranges = [(start, end) for start, end in ranges if start < last and first < end]
        return bool(ranges) and (masks_prompts or pack not in (None, "concat"))

    def _number(self, index: SupportsIndex) -> int:
        """The number of a row or document among all of the split's."""
        at = checked_index(index, len(self))
        return int(self._subset.numbers[at]) if self._subset else at

    def _place(self, index: SupportsIndex) -> tuple[int, int]:
        """Among all tokens of the split."""
        at = self._number(index)
        if self.seq_len and not self._subset:
            return at * self.seq_len, (at + 1) * self.seq_len
        return self._view.place(at)

    def _read(self, start: int, end: int) -> tuple[Ids, Mask | None]:
        if not self._subset:
            return self._stream.read(start, end, np.int64)
        pad = self.manifest["tokenizer"]["pad"] or 0
        ids, masks = np.full(end - start, pad, np.int64), np.zeros(end - start, np.uint8)
        for _, place, first in self._subset.parts(start, end):
            ids[place], mask = self._stream.read(first, first + place.stop - place.start, np.int64)
            masks[place] = 1 if mask is None else mask
        return ids, masks

    def _row_reader(self, length: int, stride: int) -> Callable[[Indices], Rows]:
        """What gives any such windows, stacked."""
        mapped = None if self._subset else self._stream.mapped_rows(length, stride)
        return mapped or functools.partial(self._read_rows, length, stride)

    def _read_rows(self, length: int, stride: int, indices: Indices) -> Rows:
        ids, masks = np.empty((len(indices), length), np.int64), None
        for row, start in enumerate((indices * stride).tolist()):
            ids[row], mask = self._read(start, start + length)
            if mask is not None:
                masks = np.ones(ids.shape, np.uint8) if masks is None else masks
                masks[row] = mask
        return ids, masks

    def _documents_in(self, start: int, end: int) -> list[tuple[int, slice]]:
        """The number of each, and what it has of these tokens as counted from `start`."""
        if self._subset:
            return [(number, place) for number, place, _ in self._subset.parts(start, end)]
        return [
            (number, slice(max(first, start) - start, min(last, end) - start))
            for number, first, last in self._view.places_in(start, end)
        ]

    def _sources_in(self, start: int, end: int) -> list[Source]:
        return [Source(*self._view.source(number)) for number, _ in self._documents_in(start, end)]
