"""Times tokmill and its peers on one corpus, as fresh processes, in alternation."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from huggingface_hub import snapshot_download

import converted
import corpus
import exactness
import forms
import reference
from peers import PEERS, PEERS_BY_FORM

HERE = Path(__file__).resolve().parent
TOKMILL = reference.ROOT / "target" / "release" / "tokmill"
FORMATS = [
    *["bin", "npy", "llmc", "olmo", "megatron", "datatrove", "litpkds", "litdata"],
    *["arrayrecord", "tfrecord", "mds", "parquet"],
]
GIGATOKEN_PATTERNS = {"cl100k_base": "cl100k", "o200k_base": "o200k", "qwen": "qwen2"}
# gigatoken cannot load these rank files, so both programs get a tokenizer.json.
CONVERTED = ("llama3", "llama4")
HEADING = """| Input | Program | Seconds | MB/s | Time over the first | Peak MB |
|---|---|---:|---:|---:|---:|"""
CAP = ["--memory", "256M"]
COPIES = 10
TINY_DOCUMENTS = 50_000_000


@dataclass
class Contender:
    name: str
    command: list[str]
    seconds: list[float] = field(default_factory=list)
    peak_bytes: int = 0

    def run(self, output: Path) -> None:
        shutil.rmtree(output, ignore_errors=True)
        output.mkdir()
        # What the last contender left unsynced is not this one's to wait for.
        os.sync()
        measure = [sys.executable, "-S", str(HERE / "measure.py"), *self.command]
        result = subprocess.run(measure, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            sys.exit(f"{result.stderr[-4000:]}\n{self.name} failed; leave it out with --peers")
        whole_process, peak_bytes = result.stdout.split()
        own_time = output / "seconds"
        self.seconds.append(float(own_time.read_text() if own_time.exists() else whole_process))
        self.peak_bytes = max(self.peak_bytes, int(peak_bytes))


def peer_tokenizer(peer: str, name: str) -> str | None:
    """The tokenizer as this peer takes it, already on disk; None if it cannot use it."""
    if peer == "xz":
        return name
    if peer == "nanogpt":
        return reference.tiktoken_name(name) if name in reference.BUILT_IN else None
    if reference.is_sentencepiece(name):
        path = reference.argument(name)
        return {"gigatoken": f"sentencepiece={path}", "sentencepiece": path}.get(peer)
    if name in GIGATOKEN_PATTERNS:
        built_in = reference.rank_files() / f"{name}.tiktoken"
        ranks = built_in if name in reference.BUILT_IN else reference.argument(name)
        return f"{GIGATOKEN_PATTERNS[name]}={ranks}" if peer == "gigatoken" else None
    if peer == "sentencepiece" or name == "tekken":
        return None
    return ("json=" if peer == "gigatoken" else "") + own_tokenizer(
        "openai-community/gpt2" if name == "gpt2" else name
    )


def own_tokenizer(name: str) -> str:
    """As for the peers, a hub's file is on disk already."""
    if name in CONVERTED:
        return str(converted.tokenizer_json(name))
    is_named = name in reference.BUILT_IN or name in reference.PACKAGED or Path(name).exists()
    return reference.argument(name) if is_named else str(reference.tokenizer_json(name))


def contenders(args: argparse.Namespace, form: str, work: Path) -> list[Contender]:
    files, output = forms.write(form, args.corpus, work / "input"), work / "output"
    for copy in range(1, args.copies):
        files += [
            Path(shutil.copy(file, file.with_name(f"{copy}-{file.name}")))
            for file in files[: len(args.corpus)]
        ]
    paths, threads = [str(file) for file in files], str(args.threads)
    flags = [
        "-o",
        str(output),
        "-t",
        own_tokenizer(args.tokenizer),
        "--val",
        args.val,
        "-j",
        threads,
    ]
    # The reference sees each text as it is, so text files must keep their carriage returns too.
    found = [Contender("tokmill", [str(TOKMILL), "build", *paths, *flags, "--keep-cr"])]
    for peer in (peer for peer in PEERS_BY_FORM[form] if peer in args.peers):
        if tokenizer := peer_tokenizer(peer, args.tokenizer):
            script = [sys.executable, str(HERE / "peers.py")]
            found.append(Contender(peer, [*script, peer, tokenizer, threads, str(output), *paths]))
        else:
            print(f"{peer} cannot use {args.tokenizer}, and is left out", file=sys.stderr)
    return found


def format_contenders(args: argparse.Namespace, work: Path) -> list[Contender]:
    """The plain job in each output format, with `bin` first."""
    job = contenders(argparse.Namespace(**{**vars(args), "peers": []}), "plain", work)[0].command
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
        for pair in [[files, command], [generator, nanogpt], [step, datatrove]]:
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
        alone = argparse.Namespace(**{**vars(args), "peers": []})
        job = contenders(alone, "plain", Path(work))[0].command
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
    folder = snapshot_download(args.tokenizer, allow_patterns=["tokenizer*.json", "*.jinja"])
    with tempfile.TemporaryDirectory(dir=reference.ROOT / "target") as work:
        output, threads = Path(work, "output"), str(args.threads)
        files = [str(file) for file in forms.write("plain", args.corpus, Path(work, "input"))]
        files *= args.copies
        ours = [
            str(TOKMILL),
            "build",
            *files,
            "--chat",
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
        one = contenders(argparse.Namespace(**{**vars(args), "peers": []}), "plain", Path(work))[
            0
        ].command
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


def report(form: str, results: list[Contender], text_bytes: int) -> None:
    ours = statistics.median(results[0].seconds)
    for result in results:
        median = statistics.median(result.seconds)
        cells = [
            form,
            result.name,
            f"{median:.2f} ({min(result.seconds):.2f}-{max(result.seconds):.2f})",
            f"{text_bytes / median / 1e6:.0f}",
            f"{median / ours:.2f}",
            f"{result.peak_bytes / 1e6:.0f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)

    def add_list(flag: str, known: Collection[str], default: str) -> None:
        def words(text: str) -> list[str]:
            if unknown := set(text.split(",")) - set(known):
                raise argparse.ArgumentTypeError(f"{unknown} is not among {', '.join(known)}")
            return text.split(",")

        parser.add_argument(flag, type=words, default=default, help=f"of {', '.join(known)}")

    parser.add_argument("corpus", nargs="+", type=Path, help="JSON Lines: plain, .gz or .zst")
    packaged = ", ".join(reference.PACKAGED)
    parser.add_argument("-t", "--tokenizer", default="gpt2", help=f"as tokmill's, or {packaged}")
    parser.add_argument("--copies", type=int, default=1, help="repeat the corpus, for a warm cache")
    parser.add_argument("-j", "--threads", type=int, default=os.cpu_count())
    parser.add_argument("--val", default="0.005", help="raise it for a tiny corpus")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--formats", action="store_true", help="time output formats, not peers")
    parser.add_argument("--scale", action="store_true", help="time --memory, not peers")
    parser.add_argument("--mixing", action="store_true", help="time dedup, a mix and a report")
    parser.add_argument("--chat", action="store_true", help="time conversations; -t is a hub id")
    parser.add_argument("--python", action="store_true", help="time the Python package")
    add_list("--forms", forms.FORMS, ",".join(forms.FORMS))
    add_list("--peers", PEERS, ",".join(PEERS))
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    if sys.platform == "linux":
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    if args.chat:
        print(HEADING)
        return compare_chat(args)
    text_bytes = sum(len(text.encode()) for text in corpus.texts(args.corpus))
    expected = exactness.expected_documents(corpus.texts(args.corpus), args.tokenizer)
    text_bytes *= args.copies
    expected = Counter({digest: count * args.copies for digest, count in expected.items()})
    print(f"{expected.total():,} documents, {text_bytes / 1e6:.0f} MB of text, {args.tokenizer},")
    print(f"{args.threads} threads, median (range) of {args.runs} runs\n")
    print(HEADING, flush=True)
    if args.formats:
        return compare_formats(args, expected, text_bytes)
    if args.mixing:
        return compare_mixing(args, expected, text_bytes)
    if args.python:
        return compare_python(args, expected, text_bytes)
    if args.scale:
        return compare_scale(args, expected, text_bytes)
    for form in args.forms:
        # Not in the system's temporary folder, which may be memory and not a disk.
        with tempfile.TemporaryDirectory(dir=reference.ROOT / "target") as work:
            output = Path(work, "output")
            results = contenders(args, form, Path(work))
            for _ in range(args.runs):
                for contender in results:
                    contender.run(output)
                    if contender is results[0] and exactness.written_documents(output) != expected:
                        sys.exit(f"tokmill's ids from {form} input are not the reference's")
            report(form, results, text_bytes)


if __name__ == "__main__":
    main()
