"""Brings each of `convert`'s arrays into one shape."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt

from tokmill._errors import InputError

_ARROW_ROWS = 1000


def id_arrays(
    inputs: Any, name: str, has_masks: bool, notice: Callable[[str], None]
) -> Iterator[tuple[bytes, bytes | None]]:
    """Ids as little-endian int64, and any mask as a byte for each."""
    has_told = has_masks
    for line, item in enumerate(_items(inputs), 1):
        if not has_told and isinstance(item, Mapping) and "loss_mask" in item:
            notice("the items' loss_mask is left out; loss_mask=True keeps it")
            has_told = True
        try:
            pair = _pair(item, has_masks)
        except ValueError as error:
            hint = "give each document as a row of whole numbers, or a dict with that as input_ids"
            raise InputError(f"{name}:{line}: {error}", hint, name, line) from None
        yield pair


def _items(inputs: Any) -> Any:
    """Iterating over a table would give its columns."""
    if isinstance(getattr(inputs, "format", None), dict):
        return inputs if inputs.format["type"] == "custom" else inputs.with_format("numpy")
    if hasattr(inputs, "iter_rows"):
        return inputs.iter_rows(named=True)
    if hasattr(inputs, "iterrows"):
        return (row.to_dict() for _, row in inputs.iterrows())
    if hasattr(inputs, "to_pylist"):
        starts = range(0, len(inputs), _ARROW_ROWS)
        return (row for start in starts for row in inputs.slice(start, _ARROW_ROWS).to_pylist())
    return inputs


def _pair(item: object, has_masks: bool) -> tuple[bytes, bytes | None]:
    if isinstance(item, Mapping) and "input_ids" not in item:
        raise ValueError(f"the item has no input_ids (found {', '.join(map(repr, item))})")
    record = item if isinstance(item, Mapping) else {"input_ids": item}
    ids, mask = _row(record["input_ids"], "the item", "iu"), None
    if has_masks and record.get("loss_mask") is not None:
        mask = (_row(record["loss_mask"], "its loss_mask", "iubf") != 0).tobytes()
        if len(mask) != len(ids):
            raise ValueError(f"the item has {len(ids)} ids, but a loss_mask of {len(mask)}")
    return ids.astype("<i8", copy=False).tobytes(), mask


def _row(values: object, what: str, kinds: str) -> npt.NDArray[Any]:
    found = f"is of type {type(values).__name__}"
    with contextlib.suppress(TypeError, ValueError, RuntimeError):
        row = np.asarray(values)
        if row.ndim == 1 and (row.dtype.kind in kinds or not row.size):
            return row
        if row.ndim > 0:
            found = f"has shape {row.shape} and type {row.dtype}"
    raise ValueError(f"{what} {found}")
