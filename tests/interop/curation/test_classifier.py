"""`--classifier` against fastText itself, on its model of languages and on one of each kind."""

import random

import fasttext
import pytest

import language_model
from tokens import STORIES

AWKWARD = ["a\tb\vc\fd\0e\r\nf", "__label__0 __label__x word", "before </s> after", " ", "é" * 3000]
KINDS = {
    "softmax": ({"wordNgrams": 2}, None),
    "hierarchical": ({"loss": "hs", "minn": 1, "maxn": 4}, None),
    "one-vs-all": ({"loss": "ova", "wordNgrams": 3, "minn": 2, "maxn": 3}, None),
    "negative-sampling": ({"loss": "ns"}, None),
    "quantized": ({"wordNgrams": 2}, {"dsub": 4}),
    "pruned": ({"loss": "hs", "minn": 2, "maxn": 4}, {"cutoff": 2000, "qnorm": True, "qout": True}),
}


def compare(dropped, path, texts):
    """Has tokmill drop every text, so that its list shows the likeliest label and one more."""
    model = fasttext.load_model(str(path))
    asked, worst = model.labels[1], 0
    # A job must keep some text, and a label that is the likeliest for a few serves for that.
    found = dropped(texts, "--classifier", path, "--keep-label", asked)
    for place, text in enumerate(texts):
        line = text.replace("\n", " ") + "\n"
        scores = {label: score for score, label in model.f.predict(line, -1, 0.0, "strict")}
        highest = max(scores.values())
        if place not in found:
            assert scores[asked] > highest - 1e-5, text
            continue
        assert scores[f"__label__{found[place][0]['label']}"] > highest - 1e-5, text
        for match in found[place]:
            worst = max(worst, abs(match["score"] - scores.get(f"__label__{match['label']}", 0)))
    print(f"{path.name}: the same labels for {len(texts):,} texts, scores within {worst:.5f}")
    assert worst < 0.001 and len(found) > len(texts) / 2


def test_languages_are_scored_as_in_fasttext(texts, dropped):
    others = [
        "Это предложение написано на русском языке.",
        "Das ist ein Satz.",
        "これは日本語です。",
    ]
    compare(dropped, language_model.path(), [*texts, *STORIES, *others, *AWKWARD])


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_model_scores_as_in_fasttext(texts, dropped, tmp_path, kind):
    settings, quantizing = KINDS[kind]
    rng = random.Random(kind)
    # Quantizing the output takes at least 256 labels.
    labels = 300 if quantizing and "qout" in quantizing else 5
    topics = [text.split()[:300] for text in rng.sample(texts, labels)]

    def about(topic):
        return " ".join(rng.choices(topics[topic], k=12) + rng.choices(rng.choice(topics), k=6))

    chosen = [
        *range(labels),
        *rng.choices(range(labels), [1 / (1 + n) for n in range(labels)], k=6000),
    ]
    (tmp_path / "train.txt").write_text("".join(f"__label__{n} {about(n)[:400]}\n" for n in chosen))
    # Each thread gives a tenth of the weights their first values, and the rest would be garbage.
    usual = {"dim": 10, "bucket": 5000, "lr": 0.5, "thread": 11, "verbose": 0}
    model = fasttext.train_supervised(str(tmp_path / "train.txt"), **usual, **settings)
    if quantizing:
        model.quantize(**quantizing)
    model.save_model(str(tmp_path / f"{kind}.bin"))
    tried = [about(topic)[:400] for topic in chosen[-1000:]] + rng.sample(texts, 300) + AWKWARD
    compare(dropped, tmp_path / f"{kind}.bin", tried)
