"""Checks the numbers that a dataset is asked for."""

import operator
from typing import Any, SupportsIndex

from tokmill._errors import UsageError, wrong_type


def checked_index(index: SupportsIndex, length: int) -> int:
    try:
        at = operator.index(index)
    except TypeError:
        raise wrong_type("the index", index, "one whole number") from None
    if not -length <= at < length:
        raise IndexError(f"index {at:,} is out of range for a length of {length:,}")
    return at % length


def checked_count(name: str, count: Any, least: int = 1) -> int:
    if not hasattr(count, "__index__") or isinstance(count, bool) or count < least:
        raise UsageError(f"{name} is {count!r}", f"give a whole number of at least {least}")
    return operator.index(count)
