"""Lets a `tiktoken.Encoding` or a `tokenizers.Tokenizer` serve where a tokenizer's name does."""

import base64
import json
import os
from typing import Any, Protocol, TypeAlias

from tokmill._errors import TokenizerError, wrong_type
from tokmill._native import HeldTokenizer


class _TiktokenEncoding(Protocol):
    @property
    def special_tokens_set(self) -> set[str]: ...


class _TokenizersTokenizer(Protocol):
    def to_str(self) -> str: ...


TokenizerLike: TypeAlias = str | os.PathLike[str] | _TiktokenEncoding | _TokenizersTokenizer


class HeldName(str):
    """The name of a tokenizer in memory. It keeps that there, also after pickling."""

    __slots__ = ("_file", "_held", "_label")
    _file: bytes
    _held: HeldTokenizer
    _label: str

    def __new__(cls, label: str, file: bytes) -> "HeldName":
        held = HeldTokenizer(label, file)
        name = super().__new__(cls, held.name())
        name._held, name._label, name._file = held, label, file
        return name

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._label, self._file)


def held_name(key: str, tokenizer: Any) -> HeldName:
    kinds = {(kind.__module__.split(".")[0], kind.__name__) for kind in type(tokenizer).__mro__}
    if ("tiktoken", "Encoding") in kinds:
        return HeldName(f"tiktoken.Encoding {tokenizer.name}", _rank_file(tokenizer))
    if kinds & {("tokenizers", "Tokenizer"), ("tokenizers", "BaseTokenizer")}:
        try:
            return HeldName("tokenizers.Tokenizer", tokenizer.to_str().encode())
        except Exception as error:
            hint = "replace its parts that are written in Python with those of the library"
            raise TokenizerError(f"{key} cannot be saved as a file: {error}", hint) from error
    wanted = "a name, a path, a tiktoken.Encoding or a tokenizers.Tokenizer"
    if hasattr(tokenizer, "save_pretrained"):
        wanted = "the hub id or the folder of a transformers tokenizer, which name its EOS too"
    raise wrong_type(key, tokenizer, wanted)


def _rank_file(encoding: Any) -> bytes:
    """With its special tokens and its pattern, so that nothing is taken from a known file."""
    ranks = encoding._mergeable_ranks.items()
    lines = [f"{base64.b64encode(token).decode()} {rank}" for token, rank in sorted(ranks, key=_id)]
    for text, id in sorted(encoding._special_tokens.items(), key=_id):
        flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
        lines.append(json.dumps({"id": id, "content": text, "special": True, **flags}))
    lines.append(json.dumps({"pattern": encoding._pat_str}))
    return "".join(f"{line}\n" for line in lines).encode()


def _id(entry: tuple[object, int]) -> int:
    return entry[1]
