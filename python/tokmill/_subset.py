"""The documents of one source, as if they were a split of their own."""

from collections.abc import Iterator

import numpy as np

from tokmill._native import View


class Subset:
    """Its documents stand back to back; or with `row`, each at the start of such a row."""

    def __init__(self, view: View, source: str, row: int | None) -> None:
        places = np.frombuffer(view.places_of_source(source), "<i8").reshape(-1, 3)
        self.numbers, self._starts_in_split, ends_in_split = places.T
        lengths = ends_in_split - self._starts_in_split
        # Where each one ends among the subset's own tokens.
        self._ends = np.arange(len(places)) * row + lengths if row else np.cumsum(lengths)
        self._ends_in_split = ends_in_split
        self.tokens = len(places) * row if row else int(lengths.sum())

    def parts(self, start: int, end: int) -> Iterator[tuple[int, slice, int]]:
        """For each document in these tokens of the subset: its number in the split, what it has of
        them as counted from `start`, and where that begins in the split."""
        for at in range(int(self._ends.searchsorted(start, "right")), len(self._ends)):
            shift = int(self._ends_in_split[at] - self._ends[at])
            first, last = max(start, int(self._starts_in_split[at]) - shift), int(self._ends[at])
            if first >= end:
                return
            yield int(self.numbers[at]), slice(first - start, min(last, end) - start), first + shift
