"""Tells names of files from documents, and finds the quickest way through the latter."""

import contextlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tokmill._errors import InputError, UsageError, wrong_type
from tokmill._options import path_text

_ARROW_ROWS = 1000
_LINE_BREAK = re.compile(r"[\n\r]")

# With any of these, more of a record is read than its text.
_NEED_WHOLE_RECORDS = (
    "where",
    "loss_mask",
    "chat",
    "chat_template",
    "text_template",
    "prompt_field",
    "prompt_template",
    "recipe",
)
_TEXTS_HINT = (
    "give a file, a folder, a glob or a URL; a list of strings names files unless one has a line "
    "break inside it, so give texts as iter(texts)"
)


def text_fields(options: Mapping[str, object]) -> tuple[str, str | None]:
    """The first field of the text; and the same again, if nothing else of a record is read."""
    fields = options.get("text_field") or "text"
    first, *others = map(str, fields if isinstance(fields, list | tuple) else [fields])
    needs_records = others or "." in first or any(map(options.get, _NEED_WHOLE_RECORDS))
    return first, None if needs_records else first


@contextlib.contextmanager
def hint_for_texts(names: list[str]) -> Iterator[None]:
    """A name of no file may have been meant as a text."""
    try:
        yield
    except InputError as error:
        if error.path in names and error.message.endswith(
            ("no such file or folder", "matches no file")
        ):
            error.hint = _TEXTS_HINT
        raise


def names(key: str, inputs: object) -> list[str] | None:
    """The inputs as the command would get them, or `None` if they are the documents themselves."""
    if isinstance(inputs, str | os.PathLike):
        return [path_text(key, inputs)]
    if isinstance(inputs, list | tuple) and _are_names(inputs):
        return [path_text(f"{key}[{at}]", name) for at, name in enumerate(inputs)]
    if isinstance(inputs, Mapping):
        hint = "give one split or column, as in dataset['train'], and any other as val_input"
        raise UsageError(f"{key} is a {type(inputs).__name__} of {list(inputs)[:6]}", hint)
    if isinstance(inputs, set | frozenset):
        raise UsageError(f"{key} is a set, which has no fixed order", "sort it into a list")
    is_iterable = any(hasattr(inputs, way) for way in ("__iter__", "__getitem__"))
    if isinstance(inputs, bytes) or not (is_iterable or hasattr(inputs, "__arrow_c_stream__")):
        raise wrong_type(key, inputs, "a path, a list of paths, or an iterable of documents")
    return None


def _are_names(items: list[object] | tuple[object, ...]) -> bool:
    """Strings name files unless one has a line break inside it, which no usual name has."""
    if any(isinstance(item, os.PathLike) for item in items):
        return True
    return all(isinstance(item, str) and not _LINE_BREAK.search(item.strip()) for item in items)


def _is_path_of_file(text: str) -> bool:
    """A bare word is a text, even if some file has that name."""
    is_file = os.path.isfile(os.path.expanduser(text))  # noqa: PTH111, PTH113 - these never raise
    return is_file and any(mark in text for mark in "./\\")


def _is_a(value: object, module: str, *classes: str) -> bool:
    """A module that is not imported cannot have made the value."""
    found = (getattr(sys.modules.get(module), name, None) for name in classes)
    return any(kind is not None and isinstance(value, kind) for kind in found)


def documents(inputs: Any, text_field: str, lone_field: str | None) -> Iterator[object]:
    """Strings, dicts and tables. Nothing is drawn from `inputs` until this is."""
    if _is_typed_dataset(inputs):
        tables = inputs.with_format("arrow")
        if hasattr(inputs, "set_epoch"):
            tables.set_epoch(int(inputs.epoch))
        yield from tables.iter(batch_size=_ARROW_ROWS)
    elif _is_a(inputs, "pyarrow", "Array", "ChunkedArray"):
        yield sys.modules["pyarrow"].table({text_field: inputs})
    elif _is_a(inputs, "pandas", "DataFrame") and not _can_import("pyarrow"):
        yield from inputs.to_dict("records")
    elif _is_table(inputs):
        # A column that is not needed may be one that Arrow cannot hold.
        is_frame = _is_a(inputs, "pandas", "DataFrame") or _is_a(inputs, "polars", "DataFrame")
        yield inputs[[lone_field]] if is_frame and lone_field in inputs.columns else inputs
    else:
        items = iter(inputs)
        for first in items:
            if isinstance(first, str) and _is_path_of_file(first):
                hint = "to read files, give their paths in a list; for such texts, yield dicts"
                raise UsageError(f"the first text is the path of the file {first!r}", hint)
            yield first
            break
        # Not `yield from`, which would close the caller's generator along with this one.
        for item in items:  # noqa: UP028
            yield item


def _is_typed_dataset(inputs: Any) -> bool:
    """One whose rows come from Arrow as they are, and through no transform."""
    if _is_a(inputs, "datasets", "Dataset"):
        return bool(inputs.format["type"] != "custom")
    return _is_a(inputs, "datasets", "IterableDataset") and inputs.features is not None


def _is_table(inputs: Iterable[object]) -> bool:
    # A series has no columns, and a reader's exceptions come through only if it is iterated.
    is_better_iterated = hasattr(inputs, "read_next_batch") or hasattr(inputs, "to_frame")
    return hasattr(inputs, "__arrow_c_stream__") and not is_better_iterated


def _can_import(module: str) -> bool:
    from importlib.util import find_spec

    return find_spec(module) is not None
