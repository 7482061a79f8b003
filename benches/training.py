"""Times the training of a vocabulary beside other trainers, and compares the merges."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import corpus
import forms
import reference
from contenders import HERE, TOKMILL, Contender, report, report_ratio
from trainers import TRAINERS


def compare_training(args: argparse.Namespace, text_bytes: int) -> None:
    """tokmill's time is that of the whole process, with its files written and synced."""
    with tempfile.TemporaryDirectory(dir=reference.ROOT / "target") as work:
        files, output = forms.write("plain", args.corpus, Path(work, "input")), Path(work, "output")
        for file in files:
            Path(f"{file}.txt").write_bytes("\n".join(corpus.texts([file])).encode())
        paths, size, threads = list(map(str, files)), str(args.vocab_size), str(args.threads)
        flags = ["-o", str(output), "--vocab-size", size, "-j", threads]
        flags += ["--memory", args.memory] if args.memory else []
        ours = Contender("tokmill", [str(TOKMILL), "train-tokenizer", *paths, *flags])
        script = [os.environ["TRAINERS_PYTHON"], str(HERE / "trainers.py")]
        peers = [
            Contender(peer, [*script, peer, size, threads, str(output), *paths])
            for peer in TRAINERS
            if peer in args.peers
        ]
        merges = set()
        for contender in [ours, *peers] * args.runs:
            contender.run(output)
            if (file := output / "tokenizer.json").exists():
                merges.add(json.dumps(json.loads(file.read_bytes())["model"]["merges"]))
        if len(merges) != 1:
            sys.exit("tokmill's merges are not the reference's, or differ from run to run")
    report("plain", [ours, *peers], text_bytes)
    report_ratio(ours, peers)
