"""Threads, workers, signals, and where progress shows."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from jupyter_client.manager import run_kernel

import tokmill
from runs import jsonl_of_size, wait_until

unix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such call")

SLOW_JOB = """
import time, tokmill
def slow():
    for _ in range({}):
        time.sleep(0.05)
        yield "some text"
summary = tokmill.build(slow(), "out", overwrite=True, quiet={})
"""


def in_worker(tokenizer, windows, number):
    tokmill.build("in.jsonl", f"own{number}")
    verified = tokmill.verify(f"own{number}", source=True).documents
    return tokenizer.encode_batch(["a b" * 50_000] * 4)[3][:2], windows[number].tolist(), verified


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_workers_do_what_their_parent_has_done_before(records, method):
    tokmill.build("in.jsonl", "data")
    tokenizer, windows = tokmill.Tokenizer(), tokmill.open("data").windows(16)
    calls = [(tokenizer, windows, number) for number in range(2)]
    expected = [in_worker(*call) for call in calls]
    for number in range(2):
        Path(f"own{number}").rename(f"old{number}")
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.starmap_async(in_worker, calls).get(timeout=120) == expected


def test_a_script_needs_no_main_guard(records):
    script = """
import multiprocessing, tokmill
multiprocessing.set_start_method("spawn")
print(tokmill.build("in.jsonl", "out", threads=4).manifest["documents"]["written"])
"""
    Path("prepare.py").write_text(script)
    assert subprocess.check_output([sys.executable, "prepare.py"]).split() == [b"400"]


@unix_only
def test_other_threads_run_during_a_job():
    os.mkfifo("pipe")
    # The job ends only once this thread has run.
    writer = threading.Timer(0.3, Path("pipe").write_text, ['{"text": "a"}'])
    writer.start()
    assert tokmill.build("pipe", "out").manifest["documents"]["written"] == 1


@unix_only
@pytest.mark.parametrize(
    "job",
    [
        'tokmill.build(["in.jsonl"] * 2000, "out")',
        'tokmill.build(itertools.repeat("a b"), "out")',
        'tokmill.build((time.sleep(600) for _ in "a"), "out")',
        'tokmill.build("-", "out")',
    ],
)
def test_ctrl_c_stops_a_job(job):
    Path("in.jsonl").write_bytes(jsonl_of_size(4))
    script = f"""
import itertools, signal, time, tokmill
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    {job}
except KeyboardInterrupt:
    print("stopped")
"""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        try:
            wait_until(Path("out/.tokmill/work").exists, process)
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=30) == 0
        finally:
            process.kill()
        assert process.stdout.read() == b"stopped\n"
        assert (b"work so far is kept" in process.stderr.read()) == ("in.jsonl" in job)
    assert not Path("out/manifest.json").exists()


@pytest.mark.parametrize("quiet", [False, True])
def test_a_log_gets_a_line_now_and_then(quiet):
    script = [sys.executable, "-c", SLOW_JOB.format(50, quiet)]
    result = subprocess.run(script, capture_output=True, check=True)
    assert (b"encoding: " in result.stderr, result.stdout) == (not quiet, b"")
    assert b"\x1b" not in result.stderr


@unix_only
def test_a_terminal_gets_a_bar():
    screen, terminal = os.openpty()
    script = [sys.executable, "-c", SLOW_JOB.format(10, False)]
    subprocess.run(script, stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True)
    shown = os.read(screen, 1 << 16)
    assert b"encoding" in shown and b"\x1b[2K" in shown


def test_a_notebook_gets_a_bar_that_is_cleared():
    messages = []
    with run_kernel(cwd=Path.cwd()) as kernel:
        code = SLOW_JOB.format(10, False) + "summary"
        kernel.execute_interactive(code, output_hook=messages.append, timeout=120)
    shown = [message["content"]["data"] for message in messages if "data" in message["content"]]
    assert "encoding <progress" in shown[0]["text/html"]
    assert shown[-2] == {"text/plain": ""}
    assert shown[-1]["text/plain"].startswith("Built out")
