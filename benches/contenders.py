"""The programs that are timed, and a row of the table for each."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import converted
import forms
import reference
from encoders import APART, ENCODERS
from peers import PEERS_BY_FORM

HERE = Path(__file__).resolve().parent
TOKMILL = reference.ROOT / "target" / "release" / "tokmill"
GIGATOKEN_PATTERNS = {"cl100k_base": "cl100k", "o200k_base": "o200k", "qwen": "qwen2"}
# gigatoken cannot load these rank files, so both programs get a tokenizer.json.
CONVERTED = ("llama3", "llama4")
HEADING = """| Input | Program | Seconds | MB/s | Time over the first | Peak MB |
|---|---|---:|---:|---:|---:|"""


@dataclass
class Contender:
    name: str
    command: list[str]
    seconds: list[float] = field(default_factory=list)
    peak_bytes: int = 0
    # For a peer that only encodes, the command that saves its ids for one copy of the corpus.
    ids_command: list[str] | None = None

    def wrong_ids(self, output: Path, expected: Counter[bytes]) -> str | None:
        """Why the peer is no match for tokmill on this job, if it is none."""
        if not self.ids_command:
            return None
        output.mkdir(exist_ok=True)
        result = subprocess.run(self.ids_command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            return f"fails: {result.stderr.strip().splitlines()[-1][:200]}"
        found = Counter(map(bytes.fromhex, (output / "digests").read_text().split()))
        wrong = (expected - found).total()
        return f"gives wrong ids for {wrong:,} documents" if wrong else None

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
    found[0].command += ["--memory", args.memory] if args.memory else []
    for peer in (peer for peer in PEERS_BY_FORM[form] if peer in args.peers):
        if not (tokenizer := peer_tokenizer(peer, args.tokenizer)):
            print(f"{peer} cannot use {args.tokenizer}, and is left out", file=sys.stderr)
            continue
        job = [peer, tokenizer, threads, str(output)]
        if peer not in ENCODERS:
            found.append(Contender(peer, [sys.executable, str(HERE / "peers.py"), *job, *paths]))
            continue
        python = os.environ["ENCODERS_PYTHON"] if peer in APART else sys.executable
        script, one_copy = [python, str(HERE / "encoders.py")], paths[: len(args.corpus)]
        ids_command = [*script, "ids", *job, *one_copy]
        found.append(Contender(peer, [*script, "time", *job, *paths], ids_command=ids_command))
    return found


def plain_job(args: argparse.Namespace, work: Path, form: str = "plain") -> list[str]:
    """Writes the corpus in this form, and returns tokmill's command for it."""
    return contenders(argparse.Namespace(**{**vars(args), "peers": []}), form, work)[0].command


def report_fastest(results: list[Contender]) -> None:
    """The ratio to the fastest peer that only encodes."""
    report_ratio(results[0], [result for result in results if result.ids_command])


def report_ratio(ours: Contender, peers: list[Contender]) -> None:
    """The ratio to the fastest of these peers, with the range of the single rounds."""
    if peers:
        peer = min(peers, key=lambda one: statistics.median(one.seconds))
        ratios = [theirs / own for theirs, own in zip(peer.seconds, ours.seconds, strict=True)]
        median, spread = statistics.median(ratios), f"{min(ratios):.2f}-{max(ratios):.2f}"
        print(f"| | over {peer.name}, the fastest | | | {median:.2f} ({spread}) | |", flush=True)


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
