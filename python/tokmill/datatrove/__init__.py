"""A faster `DocumentTokenizer` for datatrove pipelines, with the same files."""

from tokmill.datatrove._step import DocumentTokenizer

__all__ = ["DocumentTokenizer"]
