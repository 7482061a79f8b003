"""`Windows.batches`, indexing by a list, labels, and one source of a mix."""

import pickle

import numpy as np
import pytest

import tokmill
from tokens import TEXTS, cut, encoded, joined, write_jsonl
from tokmill._batches import permuted

ROWS = cut(joined(encoded(TEXTS[:200])), 33)


@pytest.fixture(params=[{}, {"shard_tokens": 9000}, {"format": "mds"}], ids=str)
def windows(request, tmp_path):
    tokmill.build(iter(TEXTS[:200]), tmp_path / "data", shuffle="none", **request.param)
    return tokmill.open(tmp_path / "data").windows(33)


def test_the_global_batches_are_the_same_for_any_ranks_and_start(windows):
    whole = windows.batches(12, seed=3, epochs=2)
    steps = len(ROWS) // 12
    assert (len(whole), whole.steps_per_epoch) == (2 * steps, steps)
    indices = np.array([whole.indices(step) for step in range(len(whole))])
    assert [batch.tolist() for batch in whole] == [[ROWS[at] for at in row] for row in indices]
    for epoch in indices.reshape(2, -1):
        assert len(set(epoch)) == len(epoch) > len(ROWS) - 12
    assert (indices[:steps] != indices[steps:]).mean() > 0.9
    assert (windows.batches(12, seed=4).indices(0) != indices[0]).any()

    for ranks, start in [(1, 5), (3, steps - 1), (12, 2 * steps - 2)]:
        parts = [windows.batches(12, rank, ranks, 3, start, 2) for rank in range(ranks)]
        parts = pickle.loads(pickle.dumps(parts))
        assert {len(part) for part in parts} == {2 * steps - start}
        for at in [1, 0, -1]:
            step = range(start, 2 * steps)[at]
            assert np.array_equal(np.concatenate([part[at] for part in parts]), whole[step])
    assert list(windows.batches(12, start=steps)) == []


def test_the_order_is_a_permutation_that_looks_random_and_never_changes():
    for count in [*range(1, 70), 1000, 4097]:
        assert sorted(permuted(np.arange(count), count, count, 0)) == list(range(count))
    order = permuted(np.arange(100_000), 100_000, 0, 0)
    assert abs(np.corrcoef(order, np.arange(100_000))[0, 1]) < 0.01
    assert abs(np.corrcoef(order[1:], order[:-1])[0, 1]) < 0.01
    firsts = np.bincount([permuted(np.arange(1), 10, seed, 0)[0] for seed in range(2000)])
    assert firsts.min() > 150 and firsts.max() < 250
    assert permuted(np.array([0, 1, 10**13]), 10**13 + 1, 7, 2).tolist() == [
        7065604039747,
        5720674296763,
        9103544225660,
    ]


def test_a_list_of_indices_gives_a_batch(windows):
    assert windows[[4, -1, 4]].tolist() == [ROWS[4], ROWS[-1], ROWS[4]]
    assert windows[np.array([2])].tolist() == [ROWS[2]]
    assert windows[[]].shape == (0, 33) and windows[[0]].dtype == np.int64
    with pytest.raises(IndexError, match="out of range"):
        windows[[0, len(ROWS)]]
    assert TEXTS[0].startswith(windows.text(0)[:20])
    assert [source.line for source in windows.sources(len(encoded(TEXTS[:1])[0]) // 33)] == [1, 2]


def test_labels_are_ignored_where_a_token_is_masked_or_padding(tmp_path):
    write_jsonl(tmp_path / "in.jsonl", ["One two three", "four"])
    tokmill.build("in.jsonl", "data", shuffle="none", seq_len=4, tail="pad", loss_mask=True)
    one, other = encoded(["One two three", "four"])
    rows = tokmill.open("data").windows(labels=True)
    assert rows[[0, 1]]["labels"].tolist() == [[-100, *one[1:]], [-100, other[1], -100, -100]]
    assert rows[0]["input_ids"].tolist() == one and rows[0].keys() == {"input_ids", "labels"}
    assert rows.batches(2, 1, 2)[0]["labels"].shape == (1, 4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"batch_size": 10, "world_size": 4}, "cannot be divided among 4 ranks"),
        ({"batch_size": 4, "rank": 2, "world_size": 2}, "rank is 2"),
        ({"batch_size": 10**6}, "there are only"),
        ({"batch_size": 4, "start": 10**6}, "start is 1,000,000"),
        ({"batch_size": 4, "seed": None}, "seed is None"),
        ({"batch_size": 0}, "batch_size is 0"),
    ],
)
def test_wrong_arguments_are_named(windows, arguments, message):
    with pytest.raises(tokmill.UsageError, match=message):
        windows.batches(**arguments)


@pytest.mark.parametrize("options", [{}, {"seq_len": 64, "pack": "best-fit"}, {"format": "jsonl"}])
def test_one_source_of_a_mix_is_a_dataset_of_its_own(tmp_path, options):
    texts = {"web": [f"web {n}" for n in range(300)], "books": [f"A book {n}" for n in range(200)]}
    for name, own in texts.items():
        write_jsonl(tmp_path / f"{name}.jsonl", own)
    sources = (f'[[source]]\nname = "{name}"\ninputs = "{name}.jsonl"\n' for name in texts)
    (tmp_path / "mix.toml").write_text("".join(sources))
    tokmill.build(recipe="mix.toml", output="data", val=0.3, **options)
    for name, own in texts.items():
        train, val = (tokmill.open("data", split, source=name) for split in ["train", "val"])
        val = pickle.loads(pickle.dumps(val))
        found = [part.text(at, frame=False) for part in (train, val) for at in range(len(part))]
        assert sorted(found) == sorted(own)
        assert val.source(-1) == (f"{name}.jsonl", own.index(found[-1]) + 1)
        if "format" not in options:
            stream = joined(encoded(found[len(train) :]))
            windows = val.windows(7, stride=5, position_ids=True)
            expected = [stream[at : at + 7] for at in range(0, len(stream) - 6, 5)]
            assert [window["input_ids"].tolist() for window in windows] == expected
            assert (val.tokens, windows.sources(0)[0]) == (len(stream), val.source(0))
            assert windows[0]["position_ids"][len(val[0])] == 0
    with pytest.raises(tokmill.UsageError, match='has no source "wiki"') as error:
        tokmill.open("data", source="wiki")
    assert error.value.hint == 'its sources are "web", "books"'


def test_a_source_of_conversations_has_a_row_for_each_and_the_others_have_windows(tmp_path):
    write_jsonl(tmp_path / "web.jsonl", ["One two three four five six"])
    (tmp_path / "qa.jsonl").write_text('{"q": "Why?", "text": " So"}\n' * 3)
    web, qa = (f'[[source]]\nname = "{name}"\ninputs = "{name}.jsonl"\n' for name in ["web", "qa"])
    (tmp_path / "mix.toml").write_text(f'loss-mask = true\n{web}{qa}prompt-field = "q"')
    tokmill.build(recipe="mix.toml", output="data", seq_len=9, pack="best-fit")
    assert tokmill.open("data", source="web").windows(3).text(1) == " four five six"
    rows, [ids] = tokmill.open("data", source="qa").windows(labels=True), encoded(["Why? So"])
    assert [row["labels"].tolist() for row in rows] == [[-100] * 2 + ids[2:] + [-100] * 5] * 3
    assert rows[2]["input_ids"].tolist() == ids + ids[-1:] * 5
