"""One rank's share of an order of windows, which the step alone resumes."""

import hashlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Generic, SupportsIndex, TypeVar

import numpy as np
import numpy.typing as npt

from tokmill._checks import checked_count, checked_index
from tokmill._errors import UsageError

if TYPE_CHECKING:
    from tokmill._windows import Windows

Row_co = TypeVar("Row_co", covariant=True)
Indices = npt.NDArray[np.int64]

_ROUNDS = 8
# About so many numbers of windows are worked out at once, for several steps ahead.
_WINDOWS_AT_ONCE = 16_384


def permuted(places: Indices, count: int, seed: int, epoch: int) -> Indices:
    """What a seeded permutation of `range(count)` has at these places. It holds across releases.

    A Feistel network permutes the numbers below the next power of two. One that it takes past
    `count` goes through it again, until it is back within.
    """
    digest = hashlib.blake2b(f"{seed} {epoch}".encode(), digest_size=8 * _ROUNDS).digest()
    bits = max(2, (count - 1).bit_length())
    numbers = places.astype(np.uint64)
    pending = np.arange(len(numbers))
    while len(pending):
        low_bits, high_bits = bits // 2, bits - bits // 2
        high, low = np.divmod(numbers[pending], np.uint64(1 << low_bits))
        for key in np.frombuffer(digest, "<u8"):
            mixed = (low ^ key) * np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(32)
            mixed *= np.uint64(0xD6E8FEB86659FD93)
            high, low = low, high ^ (mixed >> np.uint64(64 - high_bits))
            low_bits, high_bits = high_bits, low_bits
        numbers[pending] = result = (high << np.uint64(low_bits)) | low
        pending = pending[result >= count]
    return numbers.astype(np.int64)


class Batches(Generic[Row_co]):
    """The batches of one rank, from a step on. Get them from `Windows.batches`.

    Iterate over them, or give them to PyTorch's `DataLoader` with `batch_size=None`. `batches[0]`
    is the batch of step `start`.

    Attributes:
        start: The step of the first batch.
        steps_per_epoch: How many global batches the windows fill.
    """

    def __init__(
        self,
        windows: "Windows[Row_co]",
        batch_size: int,
        rank: int,
        world_size: int,
        seed: int,
        start: int,
        epochs: int,
    ) -> None:
        size, ranks = (
            checked_count("batch_size", batch_size),
            checked_count("world_size", world_size),
        )
        rank, self.start = checked_count("rank", rank, 0), checked_count("start", start, 0)
        if size % ranks:
            message = f"batch_size {size:,} cannot be divided among {ranks:,} ranks"
            hint = f"it is the global size, so make it a multiple, such as {size + -size % ranks:,}"
            raise UsageError(message, hint)
        if rank >= ranks:
            raise UsageError(f"rank is {rank}, but world_size is {ranks}", "ranks count from 0")
        if size > len(windows):
            message = f"batch_size is {size:,}, but there are only {len(windows):,} windows"
            raise UsageError(message, "lower it, or make the windows shorter")
        self.steps_per_epoch = len(windows) // size
        self._end = self.steps_per_epoch * checked_count("epochs", epochs)
        if self.start > self._end:
            message = f"start is {self.start:,}, but there are only {self._end:,} steps"
            raise UsageError(message, "raise epochs; and keep the batch_size of the stopped run")
        self._windows, self._size, self._seed = windows, size, checked_count("seed", seed, 0)
        self._own = np.arange(rank * size // ranks, (rank + 1) * size // ranks)
        # A step, and the rank's windows for it and some steps after it.
        self._ahead: tuple[int, Indices] = (0, np.empty((0, 0), np.int64))

    def __repr__(self) -> str:
        steps = f"steps {self.start} to {self._end}, seed {self._seed}"
        places = f"places {self._own[0]} to {self._own[-1] + 1} of {self._size}"
        return f"<tokmill.Batches: {steps}, {places}, in {self._windows!r}>"

    def __len__(self) -> int:
        return self._end - self.start

    def __iter__(self) -> Iterator[Row_co]:
        read, own = self._windows._read_all, self._own_indices
        return (read(own(step)) for step in range(self.start, self._end))

    def __getitem__(self, index: SupportsIndex) -> Row_co:
        return self._windows._read_all(
            self._own_indices(self.start + checked_index(index, len(self)))
        )

    def indices(self, step: SupportsIndex) -> Indices:
        """The numbers of this rank's windows at a step, whatever `start` and `epochs` are."""
        return self._own_indices(checked_count("step", step, 0)).copy()

    def _own_indices(self, step: int) -> Indices:
        first, ahead = self._ahead
        if not first <= step < first + len(ahead):
            epoch, batch = divmod(step, self.steps_per_epoch)
            end = min(batch + 1 + _WINDOWS_AT_ONCE // len(self._own), self.steps_per_epoch)
            places = np.arange(batch, end)[:, None] * self._size + self._own
            found = permuted(places.ravel(), len(self._windows), self._seed, epoch)
            first, ahead = self._ahead = step, found.reshape(places.shape)
        indices: Indices = ahead[step - first]
        return indices
