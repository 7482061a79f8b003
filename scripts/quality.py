"""datatrove's quality filters, which are the reference for `--filter`."""

from collections.abc import Callable
from typing import Any

from datatrove.data import Document
from datatrove.pipeline import filters

FILTERS: dict[str, Callable[[], Any]] = {
    "gopher-quality": filters.GopherQualityFilter,
    "gopher-repetition": filters.GopherRepetitionFilter,
    "c4": filters.C4QualityFilter,
    "c4-fineweb": lambda: filters.C4QualityFilter(filter_no_terminal_punct=False),
    "fineweb": filters.FineWebQualityFilter,
}


def judge(step: Any, text: str) -> tuple[str, str | None]:
    """The text as the filter leaves it, and datatrove's name for the rule that drops it, if any."""
    document = Document(text, id="")
    verdict = step.filter(document)
    return document.text, None if verdict is True else verdict[1]
