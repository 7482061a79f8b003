"""The pipeline step."""

import contextlib
import importlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from datatrove.io import get_datafolder
from datatrove.pipeline.base import PipelineStep
from datatrove.utils.logging import logger

from tokmill._errors import UsageError
from tokmill._native import Codec
from tokmill._tokenizer import encode_framed
from tokmill.datatrove import _files
from tokmill.datatrove._arguments import IS_OLD, Arguments, bind
from tokmill.datatrove._files import Piece, Tokens
from tokmill.datatrove._mask import loss_mask


class DocumentTokenizer(PipelineStep):  # type: ignore[misc]
    """Tokenizes a task's documents, shuffles them, and writes datatrove's .ds files.

    It takes the arguments of datatrove's step of this name, from version 0.4 or 0.10. Their order
    and defaults, and the names of the files, are those of the version that is installed.

    The files are the same too, apart from these faults, which it mends:

    - A range in `no_loss_ranges` that lies past the text masks nothing, and not everything.
    - A range that starts or ends where no token is, as at a space for BERT, goes by the next token.
    - Truncation and padding that are saved in the tokenizer are ignored.
    - No empty file follows when the last document takes a file past `max_tokens_per_file`.
    """

    name = "✍️ Writer"
    type = "🔢 - TOKENIZER"
    shuffle_documents: bool

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__()
        given = bind(arguments, keywords)
        given.output_folder = get_datafolder(_text(given.output_folder))
        given.tokenizer_name_or_path = _text(given.tokenizer_name_or_path)
        if given.local_working_dir:
            given.local_working_dir = get_datafolder(_text(given.local_working_dir))
            if not given.local_working_dir.is_local():
                raise UsageError("local_working_dir is not local", "name a folder on this machine")
        # As on the original, each is an attribute that can be read and changed.
        for name, value in vars(given).items():
            setattr(self, name, value)
        self.rand = np.random.default_rng(given.seed)

    @property
    def shuffle(self) -> bool:
        """The name that `shuffle_documents` has in version 0.4."""
        return self.shuffle_documents

    @shuffle.setter
    def shuffle(self, is_on: bool) -> None:
        self.shuffle_documents = is_on

    def run(self, data: Iterable[Any], rank: int = 0, world_size: int = 1) -> None:
        """Writes this rank's files. Other ranks may write to the same folder meanwhile."""
        given = Arguments(**{name: getattr(self, name) for name in vars(Arguments())})
        codec = _load(given.tokenizer_name_or_path)
        pieces, id_bytes = self._encode(data, codec), codec.id_bytes()

        def open_file(*parts: str, has_index: bool) -> contextlib.AbstractContextManager[Tokens]:
            name = "_".join(filter(None, [given.save_filename, f"{rank:05d}", *parts]))
            return _files.output(given, f"{name}.ds", id_bytes, has_index)

        if not given.shuffle_documents and given.shuffle_chunk_size is None:
            with open_file("unshuffled", has_index=given.save_index) as tokens:
                _fill(tokens, pieces)
            if not tokens.count:
                logger.warning("No data saved.")
            return

        with contextlib.ExitStack() as stack:

            def held(pieces: Iterable[Piece]) -> Tokens:
                files = _files.scratch(_work_folder(given), given.save_loss_metadata, id_bytes)
                return _fill(stack.enter_context(files), pieces)

            tokens = held(pieces)
            if not tokens.count:
                # The original leaves its unshuffled file behind.
                if not given.local_working_dir:
                    with open_file("unshuffled", has_index=not IS_OLD) as empty:
                        empty.ends = tokens.ends
                logger.warning("No data saved.")
                return
            if given.shuffle_chunk_size is None:
                kind, pieces = "shuffled" if IS_OLD else "doc_shuffled", tokens.documents(self.rand)
            else:
                tokens = held(tokens.documents(self.rand)) if given.shuffle_documents else tokens
                kind, pieces = "chunk_shuffled", tokens.chunks(given.shuffle_chunk_size, self.rand)
            # The original heeds `save_index` for the first file alone.
            _files.write_divided(
                pieces,
                given.max_tokens_per_file,
                lambda at: open_file(f"{at:05d}", kind, has_index=given.save_index or at > 0),
            )

    def _encode(self, data: Iterable[Any], codec: Codec) -> Iterator[Piece]:
        rest, frame, done = iter(data or ()), codec.frame(self.eos_token or None), 0
        while batch := list(itertools.islice(rest, self.batch_size)):
            with self.track_time(unit="batch"):
                encoded = encode_framed(codec, [document.text for document in batch], done, frame)
                for document, ids in zip(batch, encoded, strict=True):
                    mask = b""
                    if self.save_loss_metadata:
                        mask = loss_mask(codec, document, len(ids), len(frame[0])).tobytes()
                        ids = ids[: len(mask)]
                    self.stat_update("tokens", value=len(ids))
                    yield Piece(ids.tobytes(), mask, [len(ids)])
            done += len(batch)


def _text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _load(name: str) -> Codec:
    # The hub still answers to its old ids, which have no owner, such as t5-small.
    if name != "gpt2" and re.fullmatch(r"\w[\w-]*", name) and not Path(name).exists():
        name = importlib.import_module("huggingface_hub").hf_hub_download(name, "tokenizer.json")
    return Codec(name, None, [], "token", None)


def _fill(tokens: Tokens, pieces: Iterable[Piece]) -> Tokens:
    for piece in pieces:
        tokens.append(piece)
    return tokens


def _work_folder(given: Arguments) -> str | None:
    """The system's own is the last choice, since it may be small."""
    folder = given.local_working_dir or given.output_folder
    if not folder.is_local():
        return None
    Path(folder.path).mkdir(parents=True, exist_ok=True)
    return str(folder.path)
