"""A datatrove pipeline in which only the import of DocumentTokenizer differs.

Usage: python examples/datatrove_pipeline.py samples out
"""

import sys

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.readers import JsonlReader

from tokmill.datatrove import DocumentTokenizer

# datatrove starts processes, so it needs this guard.
if __name__ == "__main__":
    steps = [
        JsonlReader(sys.argv[1], glob_pattern="*.jsonl"),
        DocumentTokenizer(sys.argv[2], tokenizer_name_or_path="gpt2", eos_token="<|endoftext|>"),
    ]
    LocalPipelineExecutor(steps, tasks=1, logging_dir=f"{sys.argv[2]}-logs").run()
