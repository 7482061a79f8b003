"""One process of a distributed run. It goes on from `checkpoint.pt`, and stops at a given step.

Usage: resumable_run.py RANK WORLD_SIZE END_STEP
"""

import os
import sys
from pathlib import Path

import torch
from torch import distributed, nn
from torch.utils.data import DataLoader

import tokmill

rank, world_size, end = map(int, sys.argv[1:])
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
meeting = Path(f"meeting-{world_size}-{end}").absolute().as_uri()
distributed.init_process_group("gloo", meeting, rank=rank, world_size=world_size)
torch.manual_seed(0)
model, state = nn.Sequential(nn.Embedding(64, 8), nn.Linear(8, 64)), {"step": 0, "seen": []}
if Path("checkpoint.pt").exists():
    state = torch.load("checkpoint.pt")
    model.load_state_dict(state["model"])
shared = nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(shared.parameters(), 0.5)

windows = tokmill.open(os.environ["DATASET"]).windows(65)
batches = windows.batches(64, rank, world_size, seed=5, start=state["step"], epochs=2)
loader = DataLoader(batches, batch_size=None, num_workers=2 if world_size == 1 else 0)
for _, rows in zip(range(state["step"], end), loader, strict=False):
    logits = shared(rows[:, :-1] % 64).flatten(0, 1)
    optimizer.zero_grad()
    nn.functional.cross_entropy(logits, rows[:, 1:].flatten() % 64).backward()
    optimizer.step()
    of_ranks = [torch.empty_like(rows) for _ in range(world_size)]
    distributed.all_gather(of_ranks, rows)
    state["seen"].append(torch.cat(of_ranks))
distributed.barrier()
if rank == 0:
    torch.save({**state, "step": end, "model": model.state_dict()}, "checkpoint.pt")
distributed.destroy_process_group()
