"""`build`, `convert`, `verify` and `report`; and `plan` and `run_task`, for clusters."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Literal, cast, overload

from tokmill import _inputs, _native
from tokmill._display import Display
from tokmill._errors import UsageError
from tokmill._held import TokenizerLike
from tokmill._options import (
    BuildOptions,
    ConvertOptions,
    Inputs,
    Path,
    SpecialTokens,
    keywords,
    path_text,
)
from tokmill._results import Estimate, Plan, Step, Summary, Verified

if TYPE_CHECKING:
    from typing_extensions import Unpack

_FED_NAMES = {"inputs": "<iterable>", "val_input": "<val iterable>"}


@overload
def build(
    inputs: Inputs = (),
    output: Path | None = None,
    *,
    dry_run: Literal[False] = False,
    wait: Literal[True] = True,
    print_scripts: Literal[False] = False,
    **options: Unpack[BuildOptions],
) -> Summary: ...
@overload
def build(
    inputs: Inputs = (),
    output: Path | None = None,
    *,
    dry_run: Literal[True],
    **options: Unpack[BuildOptions],
) -> Estimate: ...
@overload
def build(
    inputs: Inputs = (),
    output: Path | None = None,
    *,
    wait: bool = True,
    print_scripts: bool = False,
    **options: Unpack[BuildOptions],
) -> Summary | Plan: ...
def build(
    inputs: Inputs = (),
    output: Path | None = None,
    *,
    dry_run: bool | None = None,
    wait: bool = True,
    print_scripts: bool | None = None,
    **options: Unpack[BuildOptions],
) -> Summary | Estimate | Plan:
    """Tokenizes, splits and shuffles text into a dataset, with the same bytes as `tokmill build`.

    Args:
        inputs: A file, folder, glob or URL, or a list of them. Or the documents themselves: an
            iterable of strings, dicts or Arrow batches, a table, or a `datasets` dataset. A list
            of strings names files, unless one has a line break inside it; `iter(texts)` is texts.
        output: A folder, or a URL that begins with s3://, gs:// or az://. With `recipe`, this and
            `inputs` may be left out.
        dry_run: Only estimate the tokens, disk and time.
        wait: With `engine="slurm"`, whether to return only once the job has ended.
        print_scripts: With `engine="slurm"`, submit nothing, and return a plan that has the script.
        **options: The flags of `tokmill build --help`, with underscores: `tokenizer="gpt2"`,
            `val=0.005`, `format="megatron"`, `seq_len=2049`, `max_tokens="1B"`, `overwrite=True`.
            One that can be repeated takes a list, and `None` stands for the default.

    Raises:
        Error: Or rather one of its subclasses. An exception of `inputs` comes through as it is.
    """
    text_field, lone_field = _inputs.text_fields(options)
    own = {"dry_run": dry_run, "wait": wait, "print_scripts": print_scripts}
    with Display(bool(options.get("quiet"))) as display:
        return _write(
            "build",
            {**options, **own, "inputs": inputs, "output": output},
            lambda _, items: _inputs.documents(items, text_field, lone_field),
            display,
            lone_field,
        )


@overload
def convert(
    inputs: Inputs,
    output: Path,
    *,
    vocab_size: int | None = None,
    dry_run: Literal[False] = False,
    **options: Unpack[ConvertOptions],
) -> Summary: ...
@overload
def convert(
    inputs: Inputs,
    output: Path,
    *,
    vocab_size: int | None = None,
    dry_run: Literal[True],
    **options: Unpack[ConvertOptions],
) -> Estimate: ...
def convert(
    inputs: Inputs,
    output: Path,
    *,
    vocab_size: int | None = None,
    dry_run: bool = False,
    **options: Unpack[ConvertOptions],
) -> Summary | Estimate:
    """Writes token ids in another format, split, order or packing, as `tokmill convert` does.

    Args:
        inputs: A dataset's folder or files, or a list of them. Or an iterable of documents, each a
            row of ids, or a dict with `input_ids` and perhaps `loss_mask`. No BOS or EOS is added.
        output: A folder, or a URL that begins with s3://, gs:// or az://.
        vocab_size: The highest id plus one, for ids whose tokenizer tokmill cannot load. For any
            other, give `tokenizer`, so that the dataset can be decoded.
        dry_run: Only estimate the tokens, disk and time.
        **options: The flags of `tokmill convert --help`, as for `build`.
    """
    if vocab_size is not None:
        if options.get("tokenizer") is not None:
            raise UsageError("vocab_size and tokenizer are both given", "use one of them")
        if not hasattr(vocab_size, "__index__") or not 0 < vocab_size <= 1 << 21:
            raise UsageError(f"vocab_size is {vocab_size!r}", "give a count from 1 to 2,097,152")
        options["tokenizer"] = f"ids:{int(vocab_size)}"

    def arrays(key: str, items: Any) -> Iterator[object]:
        from tokmill._arrays import id_arrays

        return id_arrays(items, _FED_NAMES[key], bool(options.get("loss_mask")), display.notice)

    with Display(bool(options.get("quiet"))) as display:
        given = {**options, "inputs": inputs, "output": output, "dry_run": dry_run}
        return cast("Summary | Estimate", _write("convert", given, arrays, display))


def plan(inputs: Inputs = (), output: Path | None = None, **options: Unpack[BuildOptions]) -> Plan:
    """Saves the plan of a build for a scheduler of your own, as `tokmill plan` does.

    The same call again tells which tasks are missing. Once the dataset is built there are none,
    and the plan's files are removed.
    """

    def refuse(key: str, _: object) -> Iterator[object]:
        raise UsageError(f"{key} cannot be read on a cluster", "save the documents as files")

    with Display(bool(options.get("quiet"))) as display:
        result = _write("plan", {**options, "inputs": inputs, "output": output}, refuse, display)
    return result if isinstance(result, Plan) else Plan(_text=repr(result), path=None, steps=[])


def run_task(
    plan: Path,
    step: str,
    task: int,
    *,
    threads: int | None = None,
    memory: int | str | None = None,
    quiet: bool = False,
) -> bool:
    """Runs one task of a plan, as `tokmill task` does. Returns false if it was done already.

    All tasks of the steps before it must be done. Several attempts may run at once.
    """
    arguments = [path_text("plan", plan), path_text("step", step), str(task)]
    options = keywords({"threads": threads, "memory": memory})
    with Display(quiet) as display:
        return bool(json.loads(_native.read("task", arguments, options, display)[1]))


def _write(
    subcommand: str,
    options: dict[str, Any],
    feed: Callable[[str, Any], Iterator[object]],
    display: Display,
    lone_field: object = None,
) -> Summary | Estimate | Plan:
    val_input = options.pop("val_input", None)
    given = {"inputs": options.pop("inputs"), "val_input": [] if val_input is None else val_input}
    named = {key: _inputs.names(key, inputs) for key, inputs in given.items()}
    inputs = [feed(key, given[key]) if names is None else names for key, names in named.items()]
    if val_input is not None and named["val_input"] == []:
        options["val_input"] = []  # This overrides a recipe's.
    if options["output"] is None and options.get("recipe") is None:
        raise UsageError("output is missing", "give the folder to write to")
    with _inputs.hint_for_texts([name for names in named.values() for name in names or ()]):
        text, fields = _native.write(subcommand, inputs, keywords(options), lone_field, display)
    manifest = json.loads(fields)
    if "plan" in manifest:
        steps = [Step(**step) for step in manifest.pop("steps")]
        return Plan(_text=text, path=manifest.pop("plan"), steps=steps, **manifest)
    if "run" not in manifest:
        return Estimate(_text=text, **manifest)
    run = manifest.pop("run")
    del run["instruction_set"]
    return Summary(_text=text, manifest=manifest, **run)


def verify(
    path: Path,
    *,
    source: bool = False,
    tokenizer: TokenizerLike | None = None,
    pattern: str | None = None,
    special_token: SpecialTokens = None,
    dtype: object = None,
    quiet: bool = False,
) -> Verified:
    """Checks every file of a dataset against its manifest, as `tokmill verify` does.

    Args:
        path: The dataset's folder or URL; or token files that another program wrote.
        source: Also read a sample of the documents from the inputs again, and compare their ids.
        tokenizer: For files with no manifest.
        pattern: Its split pattern, if it is a rank file that tokmill does not know.
        special_token: The special tokens of such a file.
        dtype: The type of the ids, if nothing records it.
        quiet: Show no progress.

    Raises:
        DatasetError: It names every damaged file.
    """
    options = {
        "source": source,
        "tokenizer": tokenizer,
        "pattern": pattern,
        "special_token": special_token,
        "dtype": dtype,
    }
    with Display(quiet) as display:
        text, fields = _native.read("verify", [path_text("path", path)], keywords(options), display)
    return Verified(_text=text, **json.loads(fields))


def report(
    path: Path,
    output: Path = "report.html",
    *,
    tokenizer: TokenizerLike | None = None,
    pattern: str | None = None,
    special_token: SpecialTokens = None,
    dtype: object = None,
) -> None:
    """Writes an HTML page that shows what a dataset holds, as `tokmill report` does.

    The other arguments are for files with no manifest, as for `verify`.
    """
    options = {
        "output": output,
        "tokenizer": tokenizer,
        "pattern": pattern,
        "special_token": special_token,
        "dtype": dtype,
    }
    _native.read("report", [path_text("path", path)], keywords(options), Display(quiet=True))
