"""The exceptions. Each has the command's message and hint."""

import re

from tokmill._native import printable

_FLAG = re.compile(r"(?<![\w-])--([a-z][a-z-]*)")
_SHORT_FLAG = re.compile(r"(?<![\w-])-([fjot])\b(?!-)")
_LONG_NAMES = {"f": "format", "j": "threads", "o": "output", "t": "tokenizer"}


class Error(Exception):
    """Why a call failed. All of tokmill's exceptions derive from this.

    Attributes:
        message: Where and what, as the command says it.
        hint: What to do about it.
        path: The file or folder that it is about, if any.
        line: The line of that file, or the item of an iterable, from 1; if any.
    """

    def __init__(
        self, message: str, hint: str, path: str | None = None, line: int | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.path = path
        self.line = line

    def __str__(self) -> str:
        said = f"{self.message} {self.hint}"
        flags = _FLAG.findall(said) + [_LONG_NAMES[flag] for flag in _SHORT_FLAG.findall(said)]
        keywords = [f"{flag.replace('-', '_')}=" for flag in flags if flag != "help"]
        lines = [self.message, f"hint: {self.hint}"]
        if keywords:
            lines.append(f"in Python: {', '.join(dict.fromkeys(keywords))}")
        return "\n".join(map(printable, lines))

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.message, self.hint, self.path, self.line)


class UsageError(Error, ValueError, TypeError):
    """An argument has a wrong value or type, or the arguments do not fit together."""


class InputError(Error):
    """An input, or a record or item of it, cannot be read."""


class TokenizerError(Error):
    """A tokenizer cannot be found, loaded or applied."""


class EmptyError(Error):
    """The dataset, or a split that was asked for, would be empty."""


class OutputError(Error):
    """The output folder holds something else, or another run is using it."""


class DatasetError(Error):
    """A dataset is missing or damaged."""


class MemoryLimitError(Error):
    """Something that must be held whole needs more than `memory`."""


class FileError(Error, OSError):
    """The operating system refused to read or write a file."""

    def __reduce__(self) -> tuple[object, ...]:
        return (*super().__reduce__(), {"errno": self.errno})


def wrong_type(name: str, value: object, wanted: str) -> UsageError:
    return UsageError(f"{name} cannot be of type {type(value).__name__}", f"give {wanted}")
