"""Plants copies and benchmark items in text, and counts how many are found."""

import json
import random
import textwrap
import unicodedata

import pytest
import regex

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
WORD = regex.compile(rf"(?V1)[{UNSPACED}]|[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}]]+")
HAN_OR_KANA = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]")
INSTRUCTION = (
    "The following is a question from an examination. Read it with care, think step by step, and "
    "end your reply with the letter of the right answer."
)


def shingles(text):
    words = WORD.findall(unicodedata.normalize("NFKC", text).casefold())
    return set(zip(*(words[start:] for start in range(5)), strict=False))


def jaccard(one, other):
    one, other = shingles(one), shingles(other)
    return len(one & other) / len(one | other) if one or other else 1


def sample(texts, script, count, rng):
    """Texts of at least 60 words that are mostly in Han and kana, or mostly not."""
    chosen = []
    for text in rng.sample(texts, len(texts)):
        is_unspaced = 2 * len(HAN_OR_KANA.findall(text[:1000])) > len(text[:1000])
        if is_unspaced == (script == "unspaced") and len(shingles(text[:2000])) >= 60:
            chosen.append(text)
        if len(chosen) == count:
            break
    return chosen


def edited(text, share, rng):
    """With about this share of its words replaced, left out or followed by another."""
    own = WORD.findall(text)

    def edit(match):
        other = rng.choice(own)
        return rng.choice([other, "", f"{match[0]} {other}"]) if rng.random() < share else match[0]

    return WORD.sub(edit, text)


def restyled(text, rng):
    styles = [
        str.upper,
        lambda text: textwrap.fill(text, 40, break_long_words=bool(HAN_OR_KANA.search(text))),
        lambda text: regex.sub(r"\p{P}", " ", text).lower(),
        lambda text: regex.sub(r"\p{P}", "", text),
        lambda text: unicodedata.normalize("NFD", text).replace("'", "’"),
    ]
    return rng.choice(styles)(text)


@pytest.mark.parametrize("script", ["spaced", "unspaced"])
def test_copies_are_caught_and_other_texts_stay(texts, dropped, script):
    rng = random.Random(script)
    originals = sample(texts, script, 2000, rng)
    copies = [edited(text, rng.uniform(0, 0.02), rng) for text in originals]
    copies += [edited(text, rng.uniform(0.03, 0.08), rng) for text in originals]
    excerpts = [text[: int(len(text) * rng.uniform(0.2, 0.65))] for text in originals]
    restyled_copies = [restyled(text, rng) for text in originals]
    for planted, kind in [(copies, "edited"), (excerpts, "cut"), (restyled_copies, "restyled")]:
        everything = texts + planted
        found = dropped(everything, "--dedup", "near")
        matched = [
            jaccard(everything[place], everything[matches[0]["line"] - 1])
            for place, matches in found.items()
            if kind != "restyled" or place < len(texts)
        ]
        assert all(matches[0]["line"] - 1 not in found for matches in found.values())
        assert min(matched, default=1) >= 0.65

        pairs = zip(planted, originals * 2, strict=False)
        similarities = [1 if kind == "restyled" else jaccard(*pair) for pair in pairs]
        for least, below in [(0.9, 2), (0.8, 0.9), (0.65, 0.8), (0, 0.65)]:
            within = [at for at, one in enumerate(similarities, len(texts)) if least <= one < below]
            caught = sum(place in found for place in within)
            print(f"{script}, {kind}, from {least}: {caught} of {len(within)} dropped")
            assert least < 0.9 or kind == "cut" or caught >= 0.99 * len(within) > 500


@pytest.mark.parametrize("script", ["spaced", "unspaced"])
def test_pages_of_one_template_stay_and_their_copies_go(texts, dropped, script):
    rng = random.Random(script)
    template, *bodies = sample([text for text in texts if len(text) > 1500], script, 301, rng)
    pages = [f"{template[:600]}\n{body[100:600]}\n{template[600:1500]}" for body in bodies]
    copies = [edited(page, 0.005, rng) for page in pages]
    found = dropped(pages + copies, "--dedup", "near")
    assert jaccard(pages[0], pages[1]) > 0.5
    assert all(place >= len(pages) for place in found)
    close = [at for at, page in enumerate(pages) if jaccard(page, copies[at]) >= 0.9]
    caught = sum(len(pages) + at in found for at in close)
    print(f"{script}: {caught} of {len(close)} copies of a template's pages dropped")
    assert caught >= 0.99 * len(close) > 200


@pytest.mark.parametrize("script", ["spaced", "unspaced"])
def test_planted_items_are_found_and_their_instruction_is_no_match(
    texts, dropped, tmp_path, script
):
    rng = random.Random(script)
    sources = sample(texts, script, 1000, rng)
    taken = set(sources)
    pages = [text for text in texts if text not in taken]

    def question(text):
        words, count = list(WORD.finditer(text)), rng.randint(12, 50)
        first = rng.randrange(len(words) - count)
        return text[words[first].start() : words[first + count].end()]

    questions = [question(text) for text in sources]
    items = ({"prompt": f"{INSTRUCTION}\n{one}", "answer": "B"} for one in questions)
    (tmp_path / "test.jsonl").write_text("".join(json.dumps(item) + "\n" for item in items))
    unplanted = dropped(pages, "--decontaminate", "test.jsonl")
    clean = [page for place, page in enumerate(pages) if place not in unplanted]

    def around(inside):
        page = rng.choice(clean)
        return f"{page[: len(page) // 2]}\n{inside}\n{page[len(page) // 2 :]}"

    planted = [
        around(restyled(rng.choice(["", f"{INSTRUCTION} "]) + one, rng)) for one in questions
    ]
    found = dropped(
        planted + [around(INSTRUCTION) for _ in range(1000)], "--decontaminate", "test.jsonl"
    )
    caught = sum(
        any(one["line"] == at + 1 for one in found.get(at, [])) for at in range(len(planted))
    )
    print(f"{script}: {caught} of {len(planted)} found; {len(unplanted)} of {len(pages)} others")
    assert caught >= 0.99 * len(planted) > 500
    assert max(found) < len(planted)
    assert len(unplanted) < 0.01 * len(pages)
