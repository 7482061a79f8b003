"""The options, which are the command's flags. Its own parser reads and checks them."""

import json
import numbers
import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias, TypedDict

from tokmill._errors import UsageError, wrong_type
from tokmill._held import TokenizerLike, held_name

Path: TypeAlias = str | os.PathLike[str]
Inputs: TypeAlias = Path | Iterable[object]
Keywords: TypeAlias = list[tuple[str, bool | str | list[str]]]
# A number, or as on the command line: "10M", "8G".
_Amount: TypeAlias = int | float | str | None
_Words: TypeAlias = str | Sequence[str] | None
# Each is TEXT or TEXT=ID; or a dict of texts and their ids, as tiktoken takes them.
SpecialTokens: TypeAlias = _Words | Mapping[str, int]

_PATH_OPTIONS = ("output", "work_dir", "recipe", "chat_template", "classifier")


class RunningOptions(TypedDict, total=False):
    threads: int | None
    memory: _Amount
    work_dir: Path | None
    overwrite: bool | None
    quiet: bool | None


class TextOptions(TypedDict, total=False):
    """For reading and cleaning text, as far as that needs no tokenizer."""

    chat: bool | None
    prompt_field: _Words
    prompt_template: str | None
    include: _Words
    exclude: _Words
    input_format: str | None
    text_field: _Words
    text_template: str | None
    quoting: str | None
    separator: str | None
    keep_cr: bool | None
    encoding: str | None
    on_error: str | None
    keep_empty: bool | None
    max_document_bytes: _Amount
    where: _Words
    clean: _Words
    classifier: Path | None
    keep_label: _Words
    filter: _Words
    drop_matching: _Words
    min_words: _Amount
    max_words: _Amount
    max_documents: _Amount


class _DatasetOptions(RunningOptions, total=False):
    preset: str | None
    tokenizer: TokenizerLike | None
    pattern: str | None
    special_token: SpecialTokens
    bos: str | None
    eos: str | None
    dedup: str | None
    similarity: float | str | None
    val: _Amount
    val_input: Inputs | None
    split_by: str | None
    shuffle: str | None
    seed: int | None
    context: _Amount
    seq_len: _Amount
    pack: str | None
    long_chats: str | None
    tail: str | None
    pad: str | int | None
    loss_mask: bool | None
    train_on: str | None
    format: str | None
    dtype: object
    shard_tokens: _Amount
    name: str | None


class ConvertOptions(_DatasetOptions, total=False):
    retokenize: TokenizerLike | None


class BuildOptions(_DatasetOptions, TextOptions, total=False):
    recipe: Path | None
    total_tokens: _Amount
    val_per_source: bool | None
    decontaminate: Path | Sequence[Path] | None
    benchmark_field: _Words
    after: Path | Sequence[Path] | None
    chat_template: Path | None
    template_arg: _Words | Mapping[str, object]
    min_tokens: _Amount
    max_tokens: _Amount
    special_text: str | None
    engine: str | None
    tasks: int | None
    retries: int | None
    ray_resource: _Words
    partition: str | None
    account: str | None
    time: str | int | None
    array_limit: int | None
    sbatch: _Words


def keywords(options: Mapping[str, object]) -> Keywords:
    """`None` stands for the default."""
    return [(key, _value(key, value)) for key, value in options.items() if value is not None]


def _value(key: str, value: object) -> bool | str | list[str]:
    if key == "dtype" and not isinstance(value, str):
        return str(getattr(value, "__name__", value)).removeprefix("torch.")
    if key == "template_arg" and isinstance(value, Mapping):
        return [f"{name}={json.dumps(element)}" for name, element in value.items()]
    if key in ("tokenizer", "retokenize"):
        return tokenizer_name(key, value)
    if key == "special_token":
        return special_words(value)
    if key in ("after", "decontaminate"):
        paths = value if isinstance(value, list | tuple) else [value]
        return [path_text(key, path) for path in paths]
    if key in _PATH_OPTIONS:
        return path_text(key, value)
    if isinstance(value, list | tuple):
        return [_word(key, element) for element in value]
    if isinstance(value, bool) or getattr(value, "dtype", None) == "bool":
        return bool(value)
    return _word(key, value)


def _word(key: str, value: object) -> str:
    if isinstance(value, str):
        return _checked(key, value)
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise wrong_type(key, value, "a string or a number, as on the command line")
    if isinstance(value, numbers.Integral):
        return str(int(value))
    # 1e9 is a count.
    return str(int(float(value))) if float(value).is_integer() else str(value)


def tokenizer_name(key: str, value: object) -> str:
    """The name of an object finds it only for as long as that very string is kept."""
    return path_text(key, value) if isinstance(value, str | os.PathLike) else held_name(key, value)


def special_words(tokens: object) -> list[str]:
    if isinstance(tokens, Mapping):
        return [
            _word("special_token", f"{text}={operator.index(id)}") for text, id in tokens.items()
        ]
    listed = tokens if isinstance(tokens, list | tuple) else [tokens]
    return [_word("special_token", token) for token in listed]


def path_text(key: str, value: object) -> str:
    """With `~` expanded, as a shell would."""
    if not isinstance(value, str | os.PathLike):
        raise wrong_type(key, value, "a name or a path")
    return _checked(key, os.path.expanduser(os.fsdecode(value)))  # noqa: PTH111 - Path mangles URLs


def _checked(key: str, text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise UsageError(f"{key} is not valid Unicode: {text!a}", "rename or mend it") from None
    return text
