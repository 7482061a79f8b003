"""A split's tokens as one run, whatever files hold them."""

import bisect
import functools
import itertools
import mmap
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
from numpy.lib.stride_tricks import sliding_window_view

from tokmill._batches import Indices
from tokmill._errors import DatasetError
from tokmill._native import View, gather

Ids: TypeAlias = npt.NDArray[np.integer[Any]]
Mask: TypeAlias = npt.NDArray[np.uint8]
Rows: TypeAlias = tuple[Ids, Mask | None]

# Each map holds a file open, and macOS allows 256.
_MAPPED_FILES = 64
_READ_AHEAD_TOKENS = 1 << 20


class Stream:
    def __init__(self, view: View, split: dict[str, Any], folder: str) -> None:
        self._view = view
        self._check = _guard(folder)
        self._ends = list(itertools.accumulate(file.get("tokens", 0) for file in split["files"]))
        self._mapped = functools.lru_cache(_MAPPED_FILES)(
            functools.partial(_map_file, view, self._check)
        )
        self._block: tuple[int, Ids, Mask | None] = (0, np.empty(0, "<u4"), None)

    def read(self, start: int, end: int, dtype: npt.DTypeLike) -> tuple[Ids, Mask | None]:
        """Copies, which the caller may change and keep. With no mask, all is trained on."""
        ids: Ids = np.empty(end - start, dtype)
        masks, at = None, start
        while at < end:
            first, some, mask = self._run_at(at, end)
            wanted = slice(at - first, min(end - first, len(some)))
            place = slice(at - start, first + wanted.stop - start)
            ids[place] = some[wanted]
            if mask is not None:
                masks = np.ones(end - start, np.uint8) if masks is None else masks
                masks[place] = mask[wanted]
            at = first + wanted.stop
        return ids, masks

    def mapped_rows(self, length: int, stride: int) -> Callable[[Indices], Rows] | None:
        """What reads any windows in one call, if the split is one file that can be mapped."""
        is_one_file = self._ends[0] == self._ends[-1]
        found = self._mapped(0) if is_one_file else None
        if not found or found[0].dtype.str not in ("<u2", "<u4", "<i4"):
            return None
        ids, mask = found
        raw, id_bytes = ids.view(np.uint8), ids.itemsize
        masks = None if mask is None else sliding_window_view(mask, length)[::stride]

        def read(indices: Indices) -> Rows:
            rows = gather(raw, id_bytes, indices, length, stride)
            return rows, None if masks is None else masks[indices]

        return read

    def _run_at(self, at: int, end: int) -> tuple[int, Ids, Mask | None]:
        """Some tokens that include this one, and the position of the first."""
        number = bisect.bisect_right(self._ends, at)
        if mapped := self._mapped(number):
            return self._ends[number] - len(mapped[0]), *mapped
        first, ids, _ = block = self._block
        if not first <= at < first + len(ids):
            goes_on = at == first + len(ids)
            ahead = min(4 * len(ids), _READ_AHEAD_TOKENS) if goes_on else 0
            self._check()
            read, mask = self._view.read(at, min(max(end, at + ahead), self._ends[-1]))
            masks = None if mask is None else np.frombuffer(mask, np.uint8)
            block = self._block = at, np.frombuffer(read, "<u4"), masks
        return block


def _guard(folder: str) -> Callable[[], None]:
    """A check that a local dataset is still the one that is there now."""
    manifest = Path(folder, "manifest.json")
    first = _stamp(manifest)

    def check() -> None:
        if _stamp(manifest) != first:
            raise replaced(folder)

    return check


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def replaced(path: str) -> DatasetError:
    return DatasetError(f"{path}: has been replaced since it was opened", "open it again", path)


def _map_file(view: View, check: Callable[[], None], number: int) -> tuple[Ids, Mask | None] | None:
    check()
    found = view.array(number)
    if found is None:
        return None
    path, offset, dtype, mask_path = found
    ids = np.frombuffer(_map(path), dtype, offset=offset)
    mask = None if mask_path is None else np.frombuffer(_map(mask_path), np.uint8)
    if mask is not None and len(mask) != len(ids):
        raise _damaged(mask_path, "has another length than its ids")
    return ids, mask


def _map(path: str) -> mmap.mmap:
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except (OSError, ValueError) as error:
        raise _damaged(path, f"cannot be mapped: {error}") from error


def _damaged(path: str | None, problem: str) -> DatasetError:
    return DatasetError(f"{path}: {problem}", "check the dataset with tokmill.verify", path)
