"""Brings each of `convert`'s arrays into one shape."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt

from tokmill._errors import InputError


def id_arrays(inputs: Any, name: str, has_masks: bool) -> Iterator[tuple[bytes, bytes | None]]:
    """Ids as little-endian int64, and any mask as a byte for each."""
    is_plain_dataset = (
        isinstance(getattr(inputs, "format", None), dict) and not inputs.format["type"]
    )
    for line, item in enumerate(inputs.with_format("numpy") if is_plain_dataset else inputs, 1):
        try:
            yield _pair(item, has_masks)
        except ValueError as error:
            hint = "give each document as a row of whole numbers, or a dict with that as input_ids"
            raise InputError(f"{name}:{line}: {error}", hint, name, line) from None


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
