"""Times whole builds with near-duplicate removal, decontamination and a classifier, beside peers
that each do only that one thing."""

import argparse
import json
import multiprocessing
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import corpus
import language_model
import reference
from contenders import HERE, Contender, plain_job

# As many items as MMLU's test split has, and about as long. One in a hundred is from the corpus.
ITEMS, ITEM_WORDS = 14_000, 75
HEADING = """| Job | Seconds | Time over plain | Dropped | MB/s | Peer | Its MB/s | Ratio |
|---|---:|---:|---:|---:|---|---:|---:|"""

# A peer gets some texts and the benchmark's file. Only the work that it returns is timed.
Peer = Callable[[list[str], Path], Callable[[], object]]


def datatrove_minhash(texts: list[str], benchmark: Path) -> Callable[[], object]:
    """The first of its four stages, with nothing written."""
    from datatrove.pipeline.dedup import MinhashDedupSignature

    step = MinhashDedupSignature(str(benchmark.parent))
    step.get_shingles("This sentence is long enough to load spaCy.")
    all_shingles = (step.get_shingles(text) for text in texts)
    return lambda: [step.get_signature(shingles) for shingles in all_shingles if shingles.size]


def rensa(texts: list[str], _benchmark: Path) -> Callable[[], object]:
    """Only the sketches, of shingles that are made already."""
    os.environ["RAYON_NUM_THREADS"] = "1"
    from rensa import RMinHash

    all_words = (text.lower().split() for text in texts)
    shingles = [
        [" ".join(words[at : at + 5]) for at in range(len(words) - 4)] for words in all_words
    ]
    return lambda: RMinHash.digest_matrix_from_token_sets(shingles, 128, 0)


def datatrove_ngrams(texts: list[str], benchmark: Path) -> Callable[[], object]:
    """Its indexer needs lighteval, so the index is made here, of words between spaces."""
    import numpy as np
    from datatrove.data import Document
    from datatrove.pipeline.decont import NGramsDecontFilter
    from datatrove.utils.text import ngrams, simplify_text

    with tempfile.TemporaryDirectory() as folder:
        step = NGramsDecontFilter(folder)
        questions = (json.loads(line)["question"] for line in benchmark.read_bytes().splitlines())
        all_words = (simplify_text(one, step.config.norm_config).split() for one in questions)
        runs = (" ".join(run) for words in all_words for run in ngrams(words, step.config.n_grams))
        np.fromiter(map(step.hash_func, runs), "<u8").tofile(Path(folder, "test.index.hashes"))
        step.filter(Document("This sentence loads spaCy and the index.", id=""))
    return lambda: [step.filter(Document(text, id="")) for text in texts]


def fasttext(texts: list[str], _benchmark: Path) -> Callable[[], object]:
    from fasttext import load_model

    model = load_model(str(language_model.path()))
    return lambda: [model.f.predict(text.replace("\n", " "), 1, 0.0, "strict") for text in texts]


# For each job, its peers. Each gets an even sample of about so many bytes.
PEERS: dict[str, list[tuple[Peer, int]]] = {
    "near": [(datatrove_minhash, 4_000_000), (rensa, 32_000_000)],
    "decontaminate": [(datatrove_ngrams, 4_000_000)],
    "classifier": [(fasttext, 32_000_000)],
}


def rate_of(peer: Peer, texts: list[str], benchmark: Path) -> float:
    """In bytes a second."""
    work = peer(texts, benchmark)
    start = time.perf_counter()
    work()
    return sum(len(text.encode()) for text in texts) / (time.perf_counter() - start)


def write_benchmark(texts: list[str], path: Path) -> None:
    """Most items are the words of a passage in another order. decon needs the further fields."""
    rng, lines = random.Random(0), []
    for number in range(ITEMS):
        words = rng.choice(texts)[:10_000].split()[-ITEM_WORDS:]
        question = " ".join(rng.sample(words, len(words)) if number % 100 else words)
        ids = {"doc_id": number + 1, "eval_instance_index": number, "fingerprint": str(number)}
        lines.append(json.dumps({"question": question, "eval_key": "test", "split": "test", **ids}))
    path.parent.mkdir()
    path.write_text("\n".join(lines) + "\n")


def compare_curation(args: argparse.Namespace) -> None:
    """`tests/interop/run curation --corpus` checks what these jobs drop."""
    texts = list(corpus.texts(args.corpus))
    one_copy_bytes = sum(len(text.encode()) for text in texts)
    with tempfile.TemporaryDirectory(dir=reference.ROOT / "target") as work:
        output, benchmark = Path(work, "output"), Path(work, "benchmark", "test.jsonl")
        write_benchmark(texts, benchmark)
        job = plain_job(args, Path(work))
        flags = {
            "plain": [],
            "near": ["--dedup", "near"],
            "decontaminate": ["--decontaminate", str(benchmark)],
            "classifier": ["--classifier", str(language_model.path()), "--keep-label", "en>=0.65"],
        }
        ours, dropped = [Contender(name, job + own) for name, own in flags.items()], {}
        for contender in ours * args.runs:
            contender.run(output)
            counts = json.loads((output / "manifest.json").read_text())["documents"]
            dropped[contender.name] = sum(counts["dropped"].values())

        peer_rates: dict[str, dict[str, float]] = {"plain": {"": 0}}
        with multiprocessing.Pool(args.threads) as processes:
            for name, peers in PEERS.items():
                for peer, sample_bytes in peers:
                    sample = texts[:: max(1, one_copy_bytes // sample_bytes)]
                    shares = [
                        (peer, sample[n :: args.threads], benchmark) for n in range(args.threads)
                    ]
                    rate = sum(processes.starmap(rate_of, shares))
                    peer_rates.setdefault(name, {})[peer.__name__] = rate
        folders = [str(Path(work, "input")), str(benchmark.parent), str(output)]
        script = [os.environ["DECON_PYTHON"], str(HERE / "run_decon.py")]
        decon = Contender("decon", [*script, *folders, str(args.threads)])
        decon.run(output)
        peer_rates["decontaminate"]["decon"] = one_copy_bytes * args.copies / decon.seconds[0]
        found = sum(len(path.read_bytes().splitlines()) for path in output.rglob("*.jsonl"))
        print(f"decon reports {found:,} matches", file=sys.stderr)

    print(HEADING)
    for contender in ours:
        seconds = statistics.median(contender.seconds)
        ratios = [
            own / plain for own, plain in zip(contender.seconds, ours[0].seconds, strict=True)
        ]
        over_plain = f"{statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})"
        rate = one_copy_bytes * args.copies / seconds
        cells = [contender.name, f"{seconds:.2f}", over_plain, f"{dropped[contender.name]:,}"]
        for name, theirs in peer_rates[contender.name].items():
            of_peer = [name, f"{theirs / 1e6:.2f}", f"{rate / theirs:.1f}"] if name else [""] * 3
            print(f"| {' | '.join([*cells, f'{rate / 1e6:.0f}', *of_peer])} |")
