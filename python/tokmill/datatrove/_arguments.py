"""The arguments of datatrove's step, which changed with its version 0.5."""

import importlib.metadata
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from tokmill._checks import checked_count
from tokmill._errors import UsageError, wrong_type

IS_OLD = importlib.metadata.version("datatrove").startswith("0.4.")

_KINDS: dict[str, Any] = {"eos_token": str, "save_filename": str, "max_tokens_per_file": Real}
_OLD_ORDER = (
    *("output_folder", "local_working_dir", "save_filename", "tokenizer_name_or_path", "eos_token"),
    *("save_loss_metadata", "shuffle_documents", "batch_size", "max_tokens_per_file", "seed"),
    *("save_final_metadata", "upload_block_size"),
)


@dataclass
class Arguments:
    """In the newer order."""

    output_folder: Any = None
    tokenizer_name_or_path: Any = "gpt2" if IS_OLD else None
    local_working_dir: Any = None
    save_filename: str | None = None
    eos_token: str | None = "<|endoftext|>" if IS_OLD else None
    save_index: bool = True
    save_loss_metadata: bool = False
    save_final_metadata: bool = True
    batch_size: int = 10_000
    max_tokens_per_file: int | None = None
    seed: Any = None
    upload_block_size: int | None = None
    shuffle_documents: bool = True
    shuffle_chunk_size: int | None = None


def bind(positional: tuple[Any, ...], named: dict[str, Any]) -> Arguments:
    known = [field.name for field in fields(Arguments)]
    order = _OLD_ORDER if IS_OLD else known
    if len(positional) > len(order):
        raise UsageError(f"there are over {len(order)} positional arguments", "give them by name")
    given = dict(zip(order, positional, strict=False))
    for typed, value in named.items():
        name = "shuffle_documents" if typed == "shuffle" else typed
        if name not in known:
            raise UsageError(f"there is no argument {typed!r}", f"they are {', '.join(known)}")
        if name in given:
            raise UsageError(f"{name} is given twice", "leave one out")
        given[name] = value

    arguments = Arguments(**given)
    for name in ("output_folder", "tokenizer_name_or_path"):
        if not getattr(arguments, name):
            raise UsageError(f"{name} is missing", "give it")
    checked_count("batch_size", arguments.batch_size)
    for name, kind in _KINDS.items():
        if not isinstance(getattr(arguments, name), kind | None):
            raise wrong_type(
                name, getattr(arguments, name), "a string" if kind is str else "a number"
            )
    if arguments.shuffle_chunk_size is not None:
        checked_count("shuffle_chunk_size", arguments.shuffle_chunk_size)
    return arguments
