"""Runs AI2's decon once, and saves how long it took. It needs Python 3.12, so it runs apart.

Usage: run_decon.py INPUT_FOLDER BENCHMARK_FOLDER OUTPUT_FOLDER THREADS
"""

import sys
import time
from pathlib import Path

import decon

if __name__ == "__main__":
    inputs, benchmarks, output, threads = sys.argv[1:]
    start = time.perf_counter()
    decon.detect(decon.Config(inputs, benchmarks, output, worker_threads=int(threads)))
    Path(output, "seconds").write_text(str(time.perf_counter() - start))
