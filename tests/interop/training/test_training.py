"""The package's datasets in real data loaders."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import grain
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, DistributedSampler

import tokmill
from tokens import TEXTS, cut, encoded, joined

ROWS = cut(joined(encoded(TEXTS[:200])), 65)


@pytest.fixture(params=["bin", "mds"])
def dataset(request, tmp_path):
    tokmill.build(
        iter(TEXTS[:200]), tmp_path, format=request.param, shuffle="none", shard_tokens=9000
    )
    return tokmill.open(tmp_path)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_pytorchs_ranks_share_out_the_windows(dataset, method):
    windows, seen = dataset.windows(65, loss_mask=True, position_ids=True), {}
    assert windows[0]["input_ids"].tolist() == ROWS[0]
    for rank in range(2):
        sampler = DistributedSampler(windows, num_replicas=2, rank=rank, seed=1)
        workers = {"num_workers": 2 - rank, "multiprocessing_context": method}
        batches = list(DataLoader(windows, batch_size=8, sampler=sampler, **workers))
        assert [tensor.dtype for tensor in batches[0].values()] == [
            torch.long,
            torch.bool,
            torch.long,
        ]
        rows = torch.cat([batch["input_ids"] for batch in batches]).tolist()
        seen |= zip(sampler, rows, strict=True)
    assert seen == dict(enumerate(ROWS))


def test_a_run_goes_on_with_other_ranks_and_sees_the_batches_of_an_unbroken_one(tmp_path):
    tokmill.build(iter(TEXTS[:200]), tmp_path / "data", shuffle="none")
    script, steps = Path(__file__).with_name("resumable_run.py"), len(ROWS) // 64

    def run(name, *legs):
        (tmp_path / name).mkdir()
        options = {"cwd": tmp_path / name, "env": {**os.environ, "DATASET": str(tmp_path / "data")}}
        for ranks, end in legs:
            commands = [[sys.executable, script, *map(str, (n, ranks, end))] for n in range(ranks)]
            processes = [subprocess.Popen(command, **options) for command in commands]
            assert [process.wait(timeout=300) for process in processes] == [0] * ranks
        return torch.load(tmp_path / name / "checkpoint.pt")

    unbroken = run("unbroken", (2, 2 * steps))
    resumed = run("resumed", (2, 3), (1, steps + 1), (4, 2 * steps))
    assert len(unbroken["seen"]) == 2 * steps > 8
    assert torch.equal(torch.stack(resumed["seen"]), torch.stack(unbroken["seen"]))
    torch.testing.assert_close(resumed["model"], unbroken["model"])
    epoch = Counter(map(tuple, torch.cat(unbroken["seen"][:steps]).tolist()))
    assert epoch <= Counter(map(tuple, ROWS)) and len(ROWS) - epoch.total() < 64


def test_grain_shuffles_in_workers_and_goes_on_from_a_checkpoint(dataset, tmp_path):
    def loader(source, workers):
        sampler = grain.samplers.IndexSampler(len(source), shuffle=True, num_epochs=1, seed=0)
        return iter(grain.DataLoader(data_source=source, sampler=sampler, worker_count=workers))

    assert sorted(row.tolist() for row in loader(dataset.windows(65), 1)) == sorted(ROWS)
    first, second = loader(dataset.windows(65), 0), loader(tokmill.open(tmp_path).windows(65), 0)
    next(first)
    second.set_state(first.get_state())
    assert np.array_equal(next(first), next(second))
    documents = grain.MapDataset.source(dataset).shuffle(seed=0).to_iter_dataset()
    assert sorted(ids.tolist() for ids in documents) == sorted(encoded(TEXTS[:200]))


def test_neither_is_imported(dataset, tmp_path):
    script = "import sys, tokmill; tokmill.open('.').windows(8)[0]; print(*sys.modules)"
    modules = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, text=True
    ).split()
    assert not {"torch", "grain", "datasets", "pyarrow", "datatrove"} & set(modules)
