"""A tokenizer by itself."""

import itertools
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, SupportsIndex, overload

import numpy as np
import numpy.typing as npt

from tokmill._checks import checked_count
from tokmill._errors import TokenizerError, UsageError, wrong_type
from tokmill._held import TokenizerLike
from tokmill._native import Codec
from tokmill._options import SpecialTokens, special_words, tokenizer_name
from tokmill._stream import Ids

# Ctrl-C is answered between so many texts.
_BATCH_TEXTS = 10_000


class Tokenizer:
    """Turns text into ids and back, with exactly the ids of the reference tokenizer.

    Threads can share one. A pickle holds the tokenizer's file, so a worker needs no network.

    Args:
        name: A built-in name such as "gpt2"; a tokenizer's file or folder; a hub id; or a
            `tiktoken.Encoding` or `tokenizers.Tokenizer`.
        pattern: The split pattern of a rank file that tokmill does not know.
        special_token: Its special tokens: a list of TEXT or TEXT=ID, or a dict of texts and ids.
        special_text: What a quoted `<|endoftext|>` becomes: ordinary "text", or its "token".

    Attributes:
        name: As it was given.
        vocab_size: The highest id, plus one.
    """

    def __init__(
        self,
        name: TokenizerLike = "gpt2",
        *,
        pattern: str | None = None,
        special_token: SpecialTokens = None,
        special_text: str = "text",
    ) -> None:
        if not isinstance(pattern, str | None):
            raise wrong_type("pattern", pattern, "a regular expression as a string")
        if special_text not in ("text", "token"):
            raise UsageError(f"special_text is {special_text!r}", 'give "text" or "token"')
        given = tokenizer_name("name", name)
        special = [] if special_token is None else special_words(special_token)
        self._set(given, pattern, special_text, Codec(given, pattern, special, special_text, None))

    def __getstate__(self) -> tuple[str, str | None, str, bytes | None]:
        return self.name, self._pattern, self._special_text, self._codec.file()

    def __setstate__(self, state: tuple[str, str | None, str, bytes | None]) -> None:
        name, pattern, special_text, file = state
        self._set(name, pattern, special_text, Codec(name, pattern, [], special_text, file))

    def _set(self, name: str, pattern: str | None, special_text: str, codec: Codec) -> None:
        self.name, self._pattern, self._special_text = str(name), pattern, special_text
        self._codec, self.vocab_size = codec, codec.vocab_size()

    def __repr__(self) -> str:
        return f"tokmill.Tokenizer({self.name!r})"

    def encode(self, text: str) -> list[int]:
        """The ids of a text, with no BOS or EOS."""
        if not isinstance(text, str):
            raise wrong_type("text", text, "a string; for several, use encode_batch")
        return self._codec.encode(text)

    @overload
    def encode_batch(
        self, texts: Iterable[str], *, threads: int | None = None, arrays: Literal[False] = False
    ) -> list[list[int]]: ...
    @overload
    def encode_batch(
        self, texts: Iterable[str], *, threads: int | None = None, arrays: Literal[True]
    ) -> list[Ids]: ...
    def encode_batch(
        self, texts: Iterable[str], *, threads: int | None = None, arrays: bool = False
    ) -> list[Any]:
        """The same for each text, on all cores or on so many `threads`.

        With `arrays`, each is a NumPy array and not a list, which is much quicker to make.
        """
        is_no_list = isinstance(texts, str | bytes | Mapping) or hasattr(texts, "columns")
        if is_no_list or not isinstance(texts, Iterable):
            raise wrong_type("texts", texts, "a list or a column of strings; for one, use encode")
        threads = None if threads is None else checked_count("threads", threads)
        rest = iter(texts)
        rows: list[Any] = []
        while batch := list(itertools.islice(rest, _BATCH_TEXTS)):
            encoded = encode_framed(self._codec, batch, len(rows), ([], []), threads)
            rows += encoded if arrays else (row.tolist() for row in encoded)
        return rows

    def decode(self, ids: Iterable[SupportsIndex] | npt.NDArray[Any]) -> str:
        """The text of these ids, special tokens included. Part of a character becomes U+FFFD."""
        try:
            listed = ids.tolist() if hasattr(ids, "tolist") else ids
            numbers = [operator.index(id) for id in listed]
        except TypeError:
            raise UsageError("ids is not a row of whole numbers", "give one text's ids") from None
        for id in (min(numbers, default=0), max(numbers, default=0)):
            if not 0 <= id < self.vocab_size:
                message = f"tokenizer {self.name}: id {id} is not in the vocabulary"
                raise TokenizerError(message, "decode ids with the tokenizer that made them")
        return self._codec.decode(numbers)


def encode_framed(
    codec: Codec,
    texts: Sequence[str],
    texts_before: int,
    frame: Sequence[Sequence[int]],
    threads: int | None = None,
) -> list[Ids]:
    for number, text in enumerate(texts, texts_before + 1):
        if not isinstance(text, str):
            raise wrong_type(f"text {number:,}", text, "a string")
    data, counts = codec.encode_batch(texts, texts_before, frame, threads)
    ids = np.frombuffer(data, f"<u{codec.id_bytes()}")
    ends = itertools.accumulate(counts)
    return [ids[end - count : end] for count, end in zip(counts, ends, strict=True)]
