"""`train_tokenizer`, its options and its result."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tokmill import _inputs, _native
from tokmill._display import Display
from tokmill._options import (
    Inputs,
    Path,
    RunningOptions,
    SpecialTokens,
    TextOptions,
    _Amount,
    keywords,
)
from tokmill._results import _Result

if TYPE_CHECKING:
    from typing_extensions import Unpack


class TrainingOptions(TextOptions, RunningOptions, total=False):
    preset: str | None
    pattern: str | None
    special_token: SpecialTokens
    bos: str | None
    eos: str | None
    pad: str | None
    max_token_bytes: _Amount
    crop: _Amount
    max_bytes: _Amount


@dataclass(frozen=True, repr=False, kw_only=True)
class TrainedTokenizer(_Result):
    """What `train_tokenizer` did.

    Attributes:
        vocab_size: The entries, with the 256 bytes and the special tokens.
        special_tokens: The id of each special token.
        documents: How many it was trained on.
        cropped: How many of those `crop` or `max_bytes` has shortened.
        dropped: The records that were left out, by reason.
        text_bytes: The text that it was trained on.
        distinct_pretokens: How many that text has.
        sample_bytes: The sample of that text on which bytes per token are measured.
        bytes_per_token: For the new tokenizer.
        gpt2_bytes_per_token: For GPT-2's.
        slow_engine_reason: Why it will not encode on the fast path, if it will not.
        notices: What you should know, such as files that were passed over.
        seconds: How long it took.
    """

    vocab_size: int
    special_tokens: dict[str, int]
    documents: int
    cropped: int
    dropped: dict[str, int]
    text_bytes: int
    distinct_pretokens: int
    sample_bytes: int
    bytes_per_token: float
    gpt2_bytes_per_token: float
    slow_engine_reason: str | None
    notices: list[str]
    seconds: float


def train_tokenizer(
    inputs: Inputs,
    output: Path,
    vocab_size: _Amount = None,
    **options: Unpack[TrainingOptions],
) -> TrainedTokenizer:
    """Trains byte-level BPE, with the same bytes as `tokmill train-tokenizer`.

    Args:
        inputs: Files or the documents themselves, as for `build`.
        output: The folder for tokenizer.json and tokenizer_config.json.
        vocab_size: The entries, with the 256 bytes and the special tokens. A preset has its own.
        **options: The flags of `tokmill train-tokenizer --help`, with underscores:
            `pattern="o200k"`, `special_token=["<|user|>", "<|pad|>=0"]`, `max_bytes="2G"`.

    Raises:
        Error: Or rather one of its subclasses. An exception of `inputs` comes through as it is.
    """
    given: dict[str, Any] = {**options, "output": output, "vocab_size": vocab_size}
    text_field, lone_field = _inputs.text_fields(given)
    names = _inputs.names("inputs", inputs)
    texts = _inputs.documents(inputs, text_field, lone_field) if names is None else names
    with Display(bool(options.get("quiet"))) as display, _inputs.hint_for_texts(names or []):
        text, result = _native.write(
            "train-tokenizer", [texts, []], keywords(given), lone_field, display
        )
    return TrainedTokenizer(_text=text, **json.loads(result))
