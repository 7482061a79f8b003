"""Loss masks by datatrove's rule, which is not that of `tokmill build`."""

import operator
from typing import Any

import numpy as np

from tokmill._errors import InputError
from tokmill._native import Codec
from tokmill._stream import Mask


def loss_mask(codec: Codec, document: Any, tokens: int, tokens_before_text: int) -> Mask:
    """A range masks from the token at its start up to that at its end. If there is none at its end,
    the mask stops at its start, and the document is to be cropped to that."""
    mask = np.ones(tokens, np.uint8)
    bounds = _bounds(document)
    found = codec.tokens_at(document.text, bounds) if bounds else []
    for first, last in zip(found[::2], found[1::2], strict=True):
        if first is not None and last is None:
            mask = mask[: tokens_before_text + first]
        elif first is not None and last is not None:
            mask[tokens_before_text + first : tokens_before_text + last] = 0
    return mask


def _bounds(document: Any) -> list[int]:
    ranges = document.metadata.get("no_loss_ranges")
    try:
        pairs = [] if ranges is None else [(start, end) for start, end in ranges]
        bounds = [
            min(operator.index(bound), len(document.text)) for pair in pairs for bound in pair
        ]
        if min(bounds, default=0) >= 0:
            return bounds
    except (TypeError, ValueError):
        pass
    message = f"document {document.id}: no_loss_ranges is {ranges!r:.80}"
    raise InputError(message, "write it as in [[0, 5], [9, 12]]")
