"""Rows of a fixed length, for training."""

import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Generic, SupportsIndex, TypeVar, cast

import numpy as np

from tokmill._errors import UsageError, wrong_type

if TYPE_CHECKING:
    from tokmill._dataset import Dataset

Row_co = TypeVar("Row_co", covariant=True)


def checked_index(index: SupportsIndex, length: int) -> int:
    try:
        at = operator.index(index)
    except TypeError:
        raise wrong_type("the index", index, "one whole number") from None
    if not -length <= at < length:
        raise IndexError(f"index {at:,} is out of range for a length of {length:,}")
    return at % length


def checked_count(name: str, count: Any) -> int:
    if not hasattr(count, "__index__") or isinstance(count, bool) or count < 1:
        raise UsageError(f"{name} is {count!r}", "give a whole number of at least 1")
    return operator.index(count)


class Windows(Generic[Row_co]):
    """A map-style dataset of rows of one length. Get one from `Dataset.windows`."""

    def __init__(
        self, dataset: "Dataset", length: int, stride: int, loss_mask: bool, position_ids: bool
    ) -> None:
        self._dataset, self._length, self._stride = dataset, length, stride
        self._has_mask, self._has_positions = loss_mask, position_ids

    def __repr__(self) -> str:
        return f"<tokmill.Windows of {self._length} every {self._stride} in {self._dataset!r}>"

    def __len__(self) -> int:
        return (self._dataset.tokens - self._length) // self._stride + 1

    def __iter__(self) -> Iterator[Row_co]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: SupportsIndex) -> Row_co:
        start = checked_index(index, len(self)) * self._stride
        ids, mask = self._dataset._read(start, start + self._length)
        if not self._has_mask and not self._has_positions:
            return cast("Row_co", ids)
        row: dict[str, object] = {"input_ids": ids}
        is_text, positions = np.zeros(self._length, bool), np.zeros(self._length, np.int64)
        for document in self._dataset._documents_in(start, start + self._length):
            is_text[document] = True
            positions[document] = np.arange(document.stop - document.start)
        if self._has_mask:
            row["loss_mask"] = is_text if mask is None else is_text & (mask != 0)
        if self._has_positions:
            row["position_ids"] = positions
        return cast("Row_co", row)
