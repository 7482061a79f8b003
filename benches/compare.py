"""Times tokmill and its peers on one corpus, as fresh processes, in alternation."""

import argparse
import os
import platform
import sys
import tempfile
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import corpus
import exactness
import forms
import reference
import source_code
from cluster import compare_cluster
from contenders import HEADING, contenders, report, report_fastest
from cores import estimate_cores
from curation import compare_curation
from encoders import ENCODERS
from features import compare_chat, compare_formats, compare_mixing, compare_python, compare_scale
from filters import compare_filters
from peers import PEERS
from serving import compare_serving
from trainers import TRAINERS
from training import compare_training


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)

    def add_list(flag: str, known: Collection[str], default: str) -> None:
        def words(text: str) -> list[str]:
            if unknown := set(text.split(",")) - set(known):
                raise argparse.ArgumentTypeError(f"{unknown} is not among {', '.join(known)}")
            return text.split(",")

        parser.add_argument(flag, type=words, default=default, help=f"of {', '.join(known)}")

    parser.add_argument("corpus", nargs="*", type=Path, help="JSON Lines: plain, .gz or .zst")
    parser.add_argument("--code", action="store_true", help="take source code for the corpus")
    packaged = ", ".join(reference.PACKAGED)
    parser.add_argument("-t", "--tokenizer", default="gpt2", help=f"as tokmill's, or {packaged}")
    parser.add_argument("--copies", type=int, default=1, help="repeat the corpus, for a warm cache")
    parser.add_argument("-j", "--threads", type=int, default=os.cpu_count())
    parser.add_argument("--val", default="0.005", help="raise it for a tiny corpus")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--formats", action="store_true", help="time output formats, not peers")
    parser.add_argument("--scale", action="store_true", help="time --memory, not peers")
    parser.add_argument("--mixing", action="store_true", help="time dedup, a mix and a report")
    parser.add_argument("--filters", action="store_true", help="time the quality filters")
    parser.add_argument("--curation", action="store_true", help="time the other ways to curate")
    parser.add_argument("--serving", action="store_true", help="time --after, search and batches")
    parser.add_argument("--training", action="store_true", help="time training a vocabulary")
    parser.add_argument("--vocab-size", type=int, default=32_768, help="for --training")
    parser.add_argument("--chat", action="store_true", help="time conversations; -t is a hub id")
    parser.add_argument("--python", action="store_true", help="time the Python package")
    parser.add_argument("--cluster", action="store_true", help="time Ray, on the first form")
    parser.add_argument("--cores", type=int, help="estimate the speed-up on so many; Linux only")
    parser.add_argument("--memory", help="as tokmill's")
    add_list("--forms", forms.FORMS, ",".join(forms.FORMS))
    peers = dict.fromkeys([*ENCODERS, *PEERS, *TRAINERS])
    add_list("--peers", peers, ",".join(peers))
    args = parser.parse_args()
    if args.code == bool(args.corpus):
        parser.error("give either a corpus or --code")
    args.corpus = args.corpus or source_code.corpus_files()
    return args


def processor() -> str:
    if sys.platform != "linux":
        return platform.processor()
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def main() -> None:
    args = parse_arguments()
    if sys.platform == "linux":
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    if args.cores:
        return estimate_cores(args)
    if args.filters:
        return compare_filters(args)
    if args.curation:
        return compare_curation(args)
    if args.chat:
        print(HEADING)
        return compare_chat(args)
    text_bytes = sum(len(text.encode()) for text in corpus.texts(args.corpus))
    if args.training:
        print(f"{text_bytes / 1e6:.0f} MB of text, {args.vocab_size:,} entries, GPT-2's pattern,")
        print(f"{args.threads} threads of {processor()}, median (range) of {args.runs} runs\n")
        print(HEADING)
        return compare_training(args, text_bytes)
    if args.serving:
        print(HEADING)
        return compare_serving(args, text_bytes * args.copies)
    one_copy = exactness.expected_documents(corpus.texts(args.corpus), args.tokenizer)
    text_bytes *= args.copies
    expected = Counter({digest: count * args.copies for digest, count in one_copy.items()})
    print(f"{expected.total():,} documents, {text_bytes / 1e6:.0f} MB of text, {args.tokenizer},")
    print(f"{args.threads} threads of {processor()}, median (range) of {args.runs} runs\n")
    print(HEADING, flush=True)
    if args.formats:
        return compare_formats(args, expected, text_bytes)
    if args.mixing:
        return compare_mixing(args, expected, text_bytes)
    if args.python:
        return compare_python(args, expected, text_bytes)
    if args.cluster:
        return compare_cluster(args, expected, text_bytes)
    if args.scale:
        return compare_scale(args, expected, text_bytes)
    for form in args.forms:
        # Not in the system's temporary folder, which may be memory and not a disk.
        with tempfile.TemporaryDirectory(dir=reference.ROOT / "target") as work:
            output = Path(work, "output")
            results = contenders(args, form, Path(work))
            for peer in results[1:]:
                if reason := peer.wrong_ids(output, one_copy):
                    print(f"{peer.name} {reason}, and is left out", file=sys.stderr)
                    results.remove(peer)
            for _ in range(args.runs):
                for contender in results:
                    contender.run(output)
                    if contender is results[0] and exactness.written_documents(output) != expected:
                        sys.exit(f"tokmill's ids from {form} input are not the reference's")
            report(form, results, text_bytes)
            report_fastest(results)


if __name__ == "__main__":
    main()
