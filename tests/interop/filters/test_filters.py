"""`--filter` against datatrove's filters, on pages made to be near each rule and on any corpus."""

import json
import random
from collections import Counter

import pytest

import corpus
import quality
from tokens import STORIES, write_jsonl

# tokmill's key for each of datatrove's rules.
KEYS = {
    "gopher-quality": {
        "gopher_short_doc": "gopher_few_words",
        "gopher_long_doc": "gopher_many_words",
        "gopher_below_avg_threshold": "gopher_short_words",
        "gopher_above_avg_threshold": "gopher_long_words",
        "gopher_too_many_hashes": "gopher_hashes",
        "gopher_too_many_ellipsis": "gopher_ellipses",
        "gopher_too_many_bullets": "gopher_bullet_lines",
        "gopher_too_many_end_ellipsis": "gopher_ellipsis_lines",
        "gopher_below_alpha_threshold": "gopher_few_letters",
        "gopher_enough_stop_words": "gopher_few_stop_words",
    },
    "gopher-repetition": {
        "dup_para_frac": "gopher_repeated_paragraphs",
        "dup_para_char_frac": "gopher_repeated_paragraph_text",
        "dup_line_frac": "gopher_repeated_lines",
        "dup_line_char_frac": "gopher_repeated_line_text",
        **{f"top_{n}_gram": f"gopher_top_{n}_gram" for n in range(2, 5)},
        **{f"duplicated_{n}_n_grams": f"gopher_repeated_{n}_grams" for n in range(5, 11)},
    },
    "c4": {
        "lorem_ipsum": "c4_lorem_ipsum",
        "curly_bracket": "c4_curly_bracket",
        "too_few_sentences": "c4_few_sentences",
    },
    "fineweb": {
        "line_punct_ratio": "fineweb_unfinished_lines",
        "short_line_ratio": "fineweb_short_lines",
        "char_dup_ratio": "fineweb_repeated_lines",
        "list_ratio": "fineweb_list",
    },
}
KEYS["c4-fineweb"] = KEYS["c4"]

WORDS = sorted({word for story in STORIES for word in story.split() if word.isalpha()})
KINDS_OF_WORD = [
    ["the", "be", "to", "of", "and", "that", "have", "with"],
    ["don't", "It’s", "cannot", "Mr.", "e.g.", "U.S.", "well-known", "(this)", '"so,"', "end.Next"],
    ["1984", "3.5%", "$20", "10km", "5pm", "1-2", "—", "★", ":)", "a.org/x-y", "中文。"],
    ["a", "I", "it"],
    ["antidisestablishmentarianism"],
    ["#tag"],
    ["so...", "well…"],
    ["[1]", "[edit]", "[citation needed]", "[x]", "Stop.", "Why?"],
]
NOTICES = ["Lorem ipsum dolor.", "Turn JavaScript on.", "It has { here.", "See our Terms of Use."]


def made_up_page(rng):
    weights = [rng.choice([0, 0, 0.03, 0.15, 2]) * rng.random() for _ in KINDS_OF_WORD]
    kinds = rng.choices([WORDS, *KINDS_OF_WORD], [1, *weights], k=50)
    starts = rng.choice([[""], [""], ["", " ", "- "], ["• "] * 12 + [""]])
    ends = rng.choice([["."], [".", "!", '"', "", "..."], [""] * 7 + ["."], [".", ".", "…"]])
    line_breaks = rng.choice([["\n"], ["\n\n"], ["\n", "\r\n", "\n \n\n\n", "\u2028"]])
    longest, phrase_words = rng.choice([4, 12, 40]), rng.randint(2, 12)
    phrase_share, repeat_share = (rng.choice([0, 0, 0.5]) * rng.random() for _ in range(2))
    phrase, lines = " ".join(rng.choices(WORDS, k=phrase_words)), []
    for _ in range(rng.randint(1, 25)):
        words = [rng.choice(rng.choice(kinds)) for _ in range(rng.randint(1, longest))]
        words += [phrase] * (rng.random() < 2 * phrase_share)
        line = rng.choice(starts) + " ".join(words) + rng.choice(ends)
        lines.append(rng.choice(lines) if lines and rng.random() < repeat_share else line)
    lines += rng.choices(NOTICES, k=rng.random() < 0.2)
    return "".join(line + rng.choice(line_breaks) for line in lines)[: rng.choice([None, -1])]


def compare(tokmill, tmp_path, name, texts):
    """The share of texts that fare otherwise than in datatrove, and both counts of rules."""
    step, kept, rules = quality.FILTERS[name](), Counter(), Counter()
    for text in texts:
        left, rule = quality.judge(step, text)
        (rules if rule else kept)[KEYS[name].get(rule, rule) or left] += 1
    write_jsonl(tmp_path / "in.jsonl", texts)
    tokmill("build", "in.jsonl", "-o", "out", "-f", "jsonl", "--filter", name)
    our_kept = Counter(corpus.texts([tmp_path / "out/train.jsonl"]))
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    different = (kept - our_kept).total() + (our_kept - kept).total()
    return different / len(texts), rules, Counter(manifest["documents"]["dropped"])


@pytest.mark.parametrize("name", quality.FILTERS)
def test_pages_near_every_rule_fare_as_in_datatrove(tokmill, tmp_path, name):
    rng = random.Random(17)
    texts = [made_up_page(rng) for _ in range(4000)] + ["word " * 100_001]
    different, rules, our_rules = compare(tokmill, tmp_path, name, texts)
    assert rules.keys() == set(KEYS[name].values())
    assert (different, our_rules) == (0, rules)


@pytest.mark.parametrize("name", quality.FILTERS)
def test_real_text_fares_as_in_datatrove(tokmill, tmp_path, request, name):
    given = request.config.getoption("--corpus") or []
    texts = ["\n".join(STORIES), *STORIES, *corpus.texts(given)]
    different, rules, our_rules = compare(tokmill, tmp_path, name, texts)
    other_rule = (rules - our_rules).total() / len(texts)
    print(f"{name}: of {len(texts):,}, {different:.4%} differ, and {other_rule:.4%} by their rule")
    assert max(different, other_rule) < 0.001
