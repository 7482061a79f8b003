"""Trains a tiny transformer on a dataset on the CPU, and lets it write. It needs PyTorch.

Usage: python examples/train_tiny_model.py DATASET [STEPS]
Build the dataset with -t char, since a token for each character keeps the model small.
"""

import itertools
import sys
from collections.abc import Iterator

import torch
from torch import nn

import tokmill

CONTEXT, WIDTH, BATCH = 48, 96, 32


class Model(nn.Module):  # type: ignore[misc]
    def __init__(self, vocab_size: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocab_size, WIDTH)
        self.positions = nn.Embedding(CONTEXT, WIDTH)
        block = nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, dropout=0.0, batch_first=True)
        self.blocks = nn.TransformerEncoder(block, 2)
        self.head = nn.Linear(WIDTH, vocab_size)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        """The logits of the token after each of `ids`."""
        causal = nn.Transformer.generate_square_subsequent_mask(ids.shape[1])
        embedded = self.tokens(ids) + self.positions.weight[: ids.shape[1]]
        return self.head(self.blocks(embedded, causal))

    def loss(self, rows: torch.Tensor) -> torch.Tensor:
        return nn.functional.cross_entropy(self(rows[:, :-1]).flatten(0, 1), rows[:, 1:].flatten())


def batches(dataset: tokmill.Dataset, count: int) -> Iterator[torch.Tensor]:
    # A window has one token more than the context, which is the last label. With several
    # processes, also pass rank and world_size; and to resume, the step as start.
    all_batches = dataset.windows(CONTEXT + 1, stride=1).batches(BATCH, epochs=count)
    return map(torch.from_numpy, itertools.islice(all_batches, count))


folder, steps = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 1000
train = tokmill.open(folder)
torch.manual_seed(0)
model = Model(train.manifest["tokenizer"]["vocab_size"])
optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
for step, batch in enumerate(batches(train, steps + 1)):
    loss = model.loss(batch)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 100 == 0:
        print(f"step {step}: loss {loss.item():.2f}", flush=True)

with torch.no_grad():
    if "val" in train.manifest["splits"]:
        losses = [model.loss(batch) for batch in batches(tokmill.open(folder, "val"), 20)]
        print(f"validation: loss {sum(losses) / len(losses):.2f}")
    ids = train[0][:1].tolist()
    for _ in range(400):
        logits = model(torch.tensor([ids[-CONTEXT:]]))[0, -1]
        ids.append(torch.multinomial((logits / 0.7).softmax(0), 1).item())
print("\n" + train.decode(ids))
