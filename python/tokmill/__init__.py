"""Turns raw text corpora into token files that language-model trainers load directly.

>>> tokmill.build("corpus/", "data", val=0.005)
>>> windows = tokmill.open("data").windows(1025)
"""

from typing import TYPE_CHECKING

from tokmill._errors import (
    DatasetError,
    EmptyError,
    Error,
    FileError,
    InputError,
    MemoryLimitError,
    OutputError,
    TokenizerError,
    UsageError,
)
from tokmill._jobs import build, convert, plan, report, run_task, verify
from tokmill._native import VERSION as _VERSION
from tokmill._results import Estimate, Plan, Step, Summary, Verified
from tokmill._training import TrainedTokenizer, train_tokenizer

__version__ = _VERSION
__all__ = [
    "Batches",
    "Dataset",
    "DatasetError",
    "EmptyError",
    "Error",
    "Estimate",
    "FileError",
    "InputError",
    "MemoryLimitError",
    "OutputError",
    "Plan",
    "Source",
    "Step",
    "Summary",
    "Tokenizer",
    "TokenizerError",
    "TrainedTokenizer",
    "UsageError",
    "Verified",
    "Windows",
    "build",
    "convert",
    "open",
    "plan",
    "report",
    "run_task",
    "train_tokenizer",
    "verify",
]

if TYPE_CHECKING:
    from tokmill._batches import Batches
    from tokmill._dataset import Dataset, Source, open
    from tokmill._tokenizer import Tokenizer
    from tokmill._windows import Windows
else:
    # Importing NumPy takes longer than a small job, and the command has no use for it.
    _NEED_NUMPY = {
        "Batches": "_batches",
        "Dataset": "_dataset",
        "Source": "_dataset",
        "open": "_dataset",
        "Tokenizer": "_tokenizer",
        "Windows": "_windows",
    }

    def __getattr__(name: str) -> object:
        if name not in _NEED_NUMPY:
            raise AttributeError(f"module 'tokmill' has no attribute {name!r}")
        return getattr(__import__(f"tokmill.{_NEED_NUMPY[name]}", fromlist=[name]), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
