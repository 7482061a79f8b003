"""Feeds tokmill from a generator of your own, and reads the result back.

Usage: python examples/own_filter.py samples/stories.jsonl out
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import tokmill


def longer_stories(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8") as lines:
        for line in lines:
            text = json.loads(line)["text"]
            if len(text.split()) > 15:
                yield text


print(tokmill.build(longer_stories(Path(sys.argv[1])), sys.argv[2], format="megatron"))
dataset = tokmill.open(sys.argv[2])
print(dataset[0][:8], dataset.text(0), dataset.source(0), sep="\n")
