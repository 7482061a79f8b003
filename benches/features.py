"""Times tokmill's other features: beside the plain job, or beside what they replace."""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from huggingface_hub import hf_hub_download

import exactness
import forms
import reference
from contenders import HERE, TOKMILL, Contender, contenders, plain_job, report

FORMATS = [
    *["bin", "npy", "llmc", "olmo", "megatron", "datatrove", "litpkds", "litdata"],
    *["arrayrecord", "tfrecord", "mds", "parquet"],
]
CAP = ["--memory", "256M"]
COPIES = 10
TINY_DOCUMENTS = 50_000_000


def format_contenders(args: argparse.Namespace, work: Path) -> list[Contender]:
    """The plain job in each output format, with `bin` first."""
    job = plain_job(args, work)
    flags = {name: ["-f", name] for name in FORMATS}
    flags["litpkds"] += ["--tail", "pad"]
    flags["bin, best-fit 2048"] = ["--seq-len", "2048", "--pack", "best-fit"]
    return [Contender(name, [*job, *own]) for name, own in flags.items()]


def compare_formats(args: argparse.Namespace, expected: Counter[bytes], text_bytes: int) -> None:
    with tempfile.TemporaryDirectory(dir=reference.ROOT / "target") as work:
        output, results = Path(work, "output"), format_contenders(args, Path(work))
        for run in range(args.runs):
            for contender in results:
                contender.run(output)
                if run == 0 and contender.name in FORMATS:
                    back = Path(work, "back")
                    convert = [str(TOKMILL), "convert", str(output), "-o", str(back), "--overwrite"]
                    subprocess.run(convert, check=True, capture_output=True)
                    if exactness.written_documents(back) != expected:
                        sys.exit(f"the ids in format {contender.name} are not the reference's")
        report("plain", results, text_bytes)
        tokens = json.loads((output / "manifest.json").read_text())["tokens"]
        print(f"\nBest-fit pads {tokens['padding'] / tokens['written']:.3%} of its tokens.")


def compare_python(args: argparse.Namespace, expected: Counter[bytes], text_bytes: int) -> None:
    """The Python package, in three pairs: ours, and then what it stands beside."""
    with tempfile.TemporaryDirectory(dir=reference.ROOT / "target") as work:
        output, peers = Path(work, "output"), ["nanogpt", "datatrove"]
        job = argparse.Namespace(**{**vars(args), "peers": peers})
        command, nanogpt, datatrove = contenders(job, "plain", Path(work))

        def ours(name: str, tokenizer: str) -> Contender:
            script, rest = datatrove.command[:2], datatrove.command[4:]
            return Contender(name, [*script, name, tokenizer, *rest])

        files, generator = (ours(name, args.tokenizer) for name in ("package", "generator"))
        step = ours("step", datatrove.command[3])
        pairs = [[generator, nanogpt], [step, datatrove]]
        for pair in [[files, command], *(pair for pair in pairs if pair[1].name in args.peers)]:
            written = set()
            for contender in pair * (args.runs if command in pair else min(args.runs, 3)):
                contender.run(output)
                written.add(exactness.digest_of_files(output / "tokens"))
                is_dataset = contender in (files, generator)
                if is_dataset and exactness.written_documents(output) != expected:
                    sys.exit(f"the ids of {contender.name} are not the reference's")
            if len(written) > 1:
                sys.exit("the step's files are not datatrove's")
            report("plain", pair, text_bytes)


def compare_mixing(args: argparse.Namespace, expected: Counter[bytes], text_bytes: int) -> None:
    """The plain job; with dedup; as a mix of its files that has as many tokens; and a report."""
    with tempfile.TemporaryDirectory(dir=reference.ROOT / "target") as work:
        output, kept, recipe = (Path(work, name) for name in ("output", "kept", "mix.toml"))
        job = plain_job(args, Path(work))
        built = subprocess.run([*job, "-o", kept, "--json"], check=True, capture_output=True)
        total = json.loads(built.stdout)["splits"]["train"]["tokens"]
        files, flags = job[2 : job.index("-o")], job[job.index("-o") :]
        sources = (
            f"[[source]]\ninputs = '{file}'\nweight = {n}" for n, file in enumerate(files, 1)
        )
        recipe.write_text("\n".join([f"total-tokens = {total}", *sources]))
        results = [
            Contender("plain", job),
            Contender("dedup", [*job, "--dedup", "exact"]),
            Contender("report", [job[0], "report", str(kept), "-o", str(output / "report.html")]),
            Contender("mix", [*job[:2], "--recipe", str(recipe), *flags]),
        ]
        for contender in results * args.runs:
            contender.run(output)
            if contender.name != "report" and exactness.written_documents(output).keys() - expected:
                sys.exit(f"the ids of {contender.name} are not the reference's")
        report("plain", results, text_bytes)
        shares = [
            one["share"] for one in json.loads((output / "manifest.json").read_text())["sources"]
        ]
        whole = sum(range(len(files) + 1))
        worst = max(abs(share * whole / weight - 1) for weight, share in enumerate(shares, 1))
        print(f"\nNo source's share differs from its weight by more than {worst:.4%} of that.")


def compare_chat(args: argparse.Namespace) -> None:
    """`tests/interop/run chat --corpus` checks these ids."""
    hf_hub_download(args.tokenizer, "tokenizer_config.json")
    folder = str(reference.tokenizer_json(args.tokenizer).parent)
    with tempfile.TemporaryDirectory(dir=reference.ROOT / "target") as work:
        output, threads = Path(work, "output"), str(args.threads)
        files = [str(file) for file in forms.write("plain", args.corpus, Path(work, "input"))]
        files *= args.copies
        ours = [
            str(TOKMILL),
            "build",
            *files,
            "--chat",
            "--loss-mask",
            "-t",
            folder,
            "-j",
            threads,
            "-o",
            str(output),
        ]
        peer = [sys.executable, str(HERE / "peers.py"), "chat_template", folder, threads]
        results = [
            Contender("tokmill", ours),
            Contender("transformers", [*peer, str(output), *files]),
        ]
        for contender in results * args.runs:
            contender.run(output)
        report("plain", results, sum(Path(file).stat().st_size for file in files))


def compare_scale(args: argparse.Namespace, expected: Counter[bytes], text_bytes: int) -> None:
    """The plain job under a cap on memory: on one copy, on many, and on very many documents."""
    with tempfile.TemporaryDirectory(dir=reference.ROOT / "target") as work:
        output, tiny = Path(work, "output"), Path(work, "tiny.txt")
        one = plain_job(args, Path(work))
        copies = [
            shutil.copytree(Path(work, "input"), Path(work, f"copy{n}")) for n in range(1, COPIES)
        ]
        many = [*one, *map(str, copies)]
        results = [
            Contender(f"{COPIES} copies, {CAP[1]}", many + CAP),
            Contender(f"{COPIES} copies", many),
        ]
        single = [Contender(f"one copy, {CAP[1]}", one + CAP), Contender("one copy", one)]
        for _ in range(args.runs):
            manifests = set()
            for contender in results + single:
                contender.run(output)
                manifests.add((output / "manifest.json").read_text())
            if len(manifests) != 2 or exactness.written_documents(output) != expected:
                sys.exit("the cap changes the files, or the ids are not the reference's")
        report("plain", results, COPIES * text_bytes)
        report("plain", single, text_bytes)

        tiny.write_bytes(b"a\n" * TINY_DOCUMENTS)
        job = [str(TOKMILL), "build", str(tiny), "--input-format", "lines", "-o", str(output)]
        lines = Contender(f"{TINY_DOCUMENTS:,} documents, {CAP[1]}", job + CAP)
        lines.run(output)
        report("lines", [lines], TINY_DOCUMENTS)

        capped, free, capped_one, free_one = (
            statistics.median(c.seconds) for c in results + single
        )
        print(f"\nWith the cap, {COPIES} copies take {capped / free:.2f} times as long as without,")
        print(f"and {capped / capped_one:.1f} times one copy ({capped / free_one:.1f} uncapped).")
        report_estimate(one, output)


def report_estimate(job: list[str], output: Path) -> None:
    estimate, built = (
        json.loads(subprocess.run([*job, "--json", flag], check=True, capture_output=True).stdout)
        for flag in ["--dry-run", "--overwrite"]
    )
    size = sum(path.stat().st_size for path in output.rglob("*") if path.is_file())
    errors = (
        estimate["tokens"] / built["tokens"]["written"] - 1,
        estimate["output_bytes"] / size - 1,
    )
    print(f"--dry-run is off by {errors[0]:+.2%} on tokens, and by {errors[1]:+.2%} on size.")
