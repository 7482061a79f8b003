"""The documents of one source, as if they were a split of their own."""

from collections.abc import Iterator

import numpy as np

from tokmill._native import View


class Subset:
    """It keeps 24 bytes for each of its documents."""

    def __init__(self, view: View, source: str) -> None:
        places = np.frombuffer(view.places_of_source(source), "<i8").reshape(-1, 3)
        self.numbers, self._starts = places[:, 0].copy(), places[:, 1].copy()
        # Where each one ends among the subset's own tokens.
        self._ends = np.cumsum(places[:, 2] - places[:, 1])
        self.tokens = int(self._ends[-1]) if len(places) else 0

    def parts(self, start: int, end: int) -> Iterator[tuple[int, slice, int]]:
        """For each document in these tokens of the subset: its number in the split, what it has of
        them as counted from `start`, and where that begins in the split."""
        at, place = start, int(self._ends.searchsorted(start, "right"))
        while at < end:
            first = int(self._ends[place - 1]) if place else 0
            stop = min(end, int(self._ends[place]))
            in_split = int(self._starts[place]) + at - first
            yield int(self.numbers[place]), slice(at - start, stop - start), in_split
            at, place = stop, place + 1
