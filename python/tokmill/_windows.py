"""Rows of a fixed length, for training."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, SupportsIndex, TypeVar, cast

import numpy as np
import numpy.typing as npt

from tokmill._batches import Batches, Indices
from tokmill._checks import checked_index

if TYPE_CHECKING:
    from tokmill._dataset import Dataset, Source
    from tokmill._stream import Rows

Row_co = TypeVar("Row_co", covariant=True)

# The label that PyTorch's and transformers' losses leave out.
_IGNORED = -100


class Fields(NamedTuple):
    """Which keys a window has besides `input_ids`. With none, it is only the ids."""

    loss_mask: bool
    position_ids: bool
    labels: bool


class Windows(Generic[Row_co]):
    """A map-style dataset of rows of one length. Get one from `Dataset.windows`.

    A list or an array of indices gives those windows stacked, as one batch.
    """

    def __init__(self, dataset: "Dataset", length: int, stride: int, fields: Fields) -> None:
        self._dataset, self._length, self._stride, self._fields = dataset, length, stride, fields
        self._is_plain = not any(fields)

    @functools.cached_property
    def _read_rows(self) -> "Callable[[Indices], Rows]":
        return self._dataset._row_reader(self._length, self._stride)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._dataset, self._length, self._stride, self._fields)

    def __repr__(self) -> str:
        return f"<tokmill.Windows of {self._length} every {self._stride} in {self._dataset!r}>"

    def __len__(self) -> int:
        return (self._dataset.tokens - self._length) // self._stride + 1

    def __iter__(self) -> Iterator[Row_co]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: SupportsIndex | Sequence[int] | npt.NDArray[Any]) -> Row_co:
        if isinstance(index, list | range) or getattr(index, "ndim", 0) > 0:
            indices = [checked_index(one, len(self)) for one in cast("Sequence[int]", index)]
            return self._read_all(np.array(indices, np.int64))
        batch: Any = self._read_all(np.array([self._checked(index)], np.int64))
        return cast("Row_co", batch[0] if self._is_plain else {k: v[0] for k, v in batch.items()})

    def batches(
        self,
        batch_size: int,
        rank: int = 0,
        world_size: int = 1,
        seed: int = 0,
        start: int = 0,
        epochs: int = 1,
    ) -> Batches[Row_co]:
        """This rank's slice of each global batch, in an order that the seed gives.

        The global batches are the same for any `world_size`, so a run can go on with other
        hardware. An epoch has each window once, but for those that do not fill its last batch.

        Args:
            batch_size: The windows of all ranks together in one step.
            rank: This process, from 0.
            world_size: How many processes share each batch.
            seed: Decides the order, which differs in each epoch.
            start: The step to begin at: how many steps are done.
            epochs: How many passes the run makes, counted from step 0.
        """
        return Batches(self, batch_size, rank, world_size, seed, start, epochs)

    def text(self, index: SupportsIndex) -> str:
        """A window, decoded."""
        start = self._checked(index) * self._stride
        return self._dataset.decode(self._dataset._read(start, start + self._length)[0])

    def sources(self, index: SupportsIndex) -> list["Source"]:
        """Where each document in a window came from."""
        start = self._checked(index) * self._stride
        return self._dataset._sources_in(start, start + self._length)

    def _checked(self, index: Any) -> int:
        return checked_index(index, len(self))

    def _read_all(self, indices: Indices) -> Row_co:
        ids, mask = self._read_rows(indices)
        if self._is_plain:
            return cast("Row_co", ids)
        batch: dict[str, object] = {"input_ids": ids}
        is_text, positions = np.ones(ids.shape, bool), np.zeros(ids.shape, np.int64)
        if self._fields.position_ids or self._dataset.manifest["tokens"]["padding"]:
            is_text[:] = False
            for row, start in enumerate((indices * self._stride).tolist()):
                for _, document in self._dataset._documents_in(start, start + self._length):
                    is_text[row, document] = True
                    positions[row, document] = np.arange(document.stop - document.start)
        is_trained = is_text if mask is None else is_text & (mask != 0)
        if self._fields.loss_mask:
            batch["loss_mask"] = is_trained
        if self._fields.position_ids:
            batch["position_ids"] = positions
        if self._fields.labels:
            batch["labels"] = np.where(is_trained, ids, _IGNORED)
        return cast("Row_co", batch)
