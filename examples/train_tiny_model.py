"""Builds a dataset, and trains a tiny transformer on it on the CPU. It needs PyTorch.

Usage: python examples/train_tiny_model.py samples/stories.jsonl out
"""

import itertools
import sys

import torch
from torch import nn
from torch.utils.data import DataLoader

import tokmill

CONTEXT, WIDTH, STEPS = 32, 64, 200

# One token for each character keeps the model small.
print(tokmill.build(sys.argv[1], sys.argv[2], tokenizer="char"))
dataset = tokmill.open(sys.argv[2])
vocab_size = dataset.manifest["tokenizer"]["vocab_size"]

torch.manual_seed(0)
loader = DataLoader(dataset.windows(CONTEXT + 1, stride=1), batch_size=32, shuffle=True)
tokens, positions = nn.Embedding(vocab_size, WIDTH), nn.Embedding(CONTEXT, WIDTH)
block = nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, dropout=0.0, batch_first=True)
head = nn.Linear(WIDTH, vocab_size)
optimizer = torch.optim.AdamW(nn.ModuleList([tokens, positions, block, head]).parameters(), 3e-3)
causal = nn.Transformer.generate_square_subsequent_mask(CONTEXT)

batches = itertools.chain.from_iterable(itertools.repeat(loader))
for step, batch in zip(range(STEPS + 1), batches, strict=False):
    logits = head(block(tokens(batch[:, :-1]) + positions.weight, causal))
    loss = nn.functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 50 == 0:
        print(f"step {step}: loss {loss.item():.3f}")
