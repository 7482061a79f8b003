"""What the jobs return. Each prints as the command's own summary."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, repr=False, kw_only=True)
class _Result:
    _text: str = field(compare=False)

    def __repr__(self) -> str:
        return self._text.rstrip()


@dataclass(frozen=True, repr=False, kw_only=True)
class Summary(_Result):
    """What `build` or `convert` did.

    Attributes:
        manifest: The content of manifest.json.
        already_built: Whether the folder held this very dataset, so that nothing was written.
        resumed_documents: How many documents an earlier, unfinished run had encoded.
        slow_engine_reason: Why the tokenizer did not run on the fast path, if it did not.
        checked_samples: How many samples were compared with the reference tokenizer.
        notices: What you should know, such as files that were passed over.
        seconds: How long it took.
    """

    manifest: dict[str, Any]
    already_built: bool
    resumed_documents: int
    slow_engine_reason: str | None
    checked_samples: int
    notices: list[str]
    seconds: float


@dataclass(frozen=True, repr=False, kw_only=True)
class Estimate(_Result):
    """What `dry_run=True` expects of a job.

    Attributes:
        documents: In all splits.
        dropped: The records that are left out, by reason.
        tokens: In all splits.
        output_bytes: The size of the dataset.
        work_bytes: The most that temporary files take.
        seconds: The time, if the disks keep up.
        sampled: The share of the input that all this goes by.
    """

    documents: int
    dropped: dict[str, int]
    tokens: int
    output_bytes: int
    work_bytes: int
    seconds: float
    sampled: float


@dataclass(frozen=True, kw_only=True)
class Step:
    """Tasks that can run side by side.

    Attributes:
        name: As `run_task` takes it.
        phase: `encode`, `arrange` or `write`.
        tasks: How many it has.
        missing: The numbers of those that are not done.
    """

    name: str
    phase: str
    tasks: int
    missing: list[int]


@dataclass(frozen=True, repr=False, kw_only=True)
class Plan(_Result):
    """A job for a cluster, and how far it has got.

    Attributes:
        path: As `run_task` takes it; `None` once the dataset is built.
        steps: In the order that they must run in.
        jobs: The ids of the job arrays that this call has submitted to Slurm.
        script: With `print_scripts=True`, the shell script that would submit them.
    """

    path: str | None
    steps: list[Step]
    jobs: list[str] = field(default_factory=list)
    script: str | None = None


@dataclass(frozen=True, repr=False, kw_only=True)
class Verified(_Result):
    """What `verify` found whole.

    Attributes:
        files: Data files and side files.
        documents: In all splits.
        tokens: In all splits.
        compared_with_source: How many documents were encoded again, with `source=True`.
    """

    files: int
    documents: int
    tokens: int
    compared_with_source: int = 0
