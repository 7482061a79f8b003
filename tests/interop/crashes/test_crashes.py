"""Real signals and a real full disk, and the whole sweep of failpoints. Slow, and for Linux."""

import gzip
import json
import os
import random
import shutil
import signal
import subprocess
import time
from collections import Counter

import pytest

from reference import ROOT
from runs import TOKMILL, digests_in, jsonl_of_size, wait_until

# With this little memory, all of them spill.
SMALL = ["--memory", "70M"]
JOBS = {
    "one file": "build in --val 0.01",
    "shards": "build in -f megatron --shard-tokens 2M --seq-len 512 --pack best-fit "
    "--shuffle both --loss-mask",
    "curation": "build in in/b.jsonl.gz --dedup near --decontaminate test.jsonl --max-words 500",
    "conversion": "convert source -f mds --shard-tokens 3M --shuffle documents --work-dir work",
}


@pytest.fixture
def inputs(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.jsonl").write_bytes(jsonl_of_size(40, seed=1))
    (tmp_path / "test.jsonl").write_bytes(jsonl_of_size(1, seed=1).partition(b"\n")[0])
    (tmp_path / "in/b.jsonl.gz").write_bytes(gzip.compress(jsonl_of_size(20, seed=2), 1))


def test_every_change_to_the_disk_can_be_the_last():
    command = ["cargo", "test", "--locked", "--test", "cli", "crashes::", "--", "--nocapture"]
    subprocess.run(command, cwd=ROOT, env={**os.environ, "SWEEP_STEP": "1"}, check=True)


@pytest.mark.parametrize("job", JOBS)
def test_a_hundred_kills_at_random_moments(tokmill, start, tmp_path, inputs, job):
    job, chance, out = JOBS[job].split(), random.Random(job), tmp_path / "out"
    tokmill("build", "in", "-o", "source")
    tokmill(*job, "-o", "whole")
    whole, began = digests_in(tmp_path / "whole"), time.monotonic()
    tokmill(*job, "-o", "out", *SMALL)
    seconds, counts = time.monotonic() - began, Counter()
    while counts["kills"] < 100:
        shutil.rmtree(out)
        replaces = chance.random() < 0.3
        if replaces:
            tokmill("build", "in", "--max-documents", 100, "-f", "olmo", "-o", "out")
        # Runs that take up a killed one are killed too.
        while True:
            flags = ["-j", chance.randint(1, 3), "--memory", chance.choice(["70M", "70M", "90M"])]
            process = start(*job, "-o", "out", "--json", *flags, *["--overwrite"] * replaces)
            try:
                summary, said = process.communicate(timeout=chance.uniform(0, 1.2 * seconds))
                break
            except subprocess.TimeoutExpired:
                process.kill()
                process.communicate()
                counts["kills"] += process.returncode == -signal.SIGKILL
            if (out / "manifest.json").exists():
                tokmill("verify", "out")
        assert process.returncode == 0, said
        assert digests_in(out) == whole
        assert not list(tmp_path.glob("work/*"))
        counts["finished"] += 1
        counts["resumed"] += json.loads(summary)["run"]["resumed_documents"] > 0
    print(dict(counts))
    assert counts["resumed"] > counts["finished"] / 3


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(
    ("sign", "memory"),
    [("key", "2G"), ("2.ids", "70M"), ("spread.json", "70M"), ("../staging/*.journal", "70M")],
)
def test_a_signal_stops_any_phase_and_its_work_is_kept(
    tokmill, start, tmp_path, inputs, stop, sign, memory
):
    job = ["build", *["in"] * 8, "--shard-tokens", "5M"]
    process = start(*job, "-o", "out", "--memory", memory)
    wait_until(lambda: any(tmp_path.glob(f"out/.tokmill/work/{sign}")), process)
    time.sleep(0.3 if sign == "key" else 0)
    process.send_signal(stop)
    _, said = process.communicate()
    # The run itself says this, and so has not been ended for being slow to stop.
    assert process.returncode == -stop and "the work so far is kept" in said
    assert json.loads(tokmill(*job, "-o", "out", "--json").stdout)["run"]["resumed_documents"] > 0
    tokmill(*job, "-o", "whole")
    assert digests_in(tmp_path / "out") == digests_in(tmp_path / "whole")


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9, 1.05, 1.3])
def test_a_disk_that_is_too_small_and_then_has_room(tokmill, tmp_path, inputs, share):
    tokmill("build", "in", "-o", "whole")
    size = int(share * (tmp_path / "whole/train.bin").stat().st_size)
    build = f"'{TOKMILL}' build in -o disk/out {' '.join(SMALL)}"
    script = f"""
        mkdir disk && mount -t tmpfs -o size={size} none disk || exit
        {build} 2> first; echo $? >> first; ls disk/out > shown
        mount -o remount,size=1G disk && {build} 2> second && cp -r disk/out out
    """
    subprocess.run(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", script], cwd=tmp_path, check=True
    )
    first, second = ((tmp_path / name).read_text() for name in ["first", "second"])
    assert "No space left" in first and "make room" in first and first.endswith("\n1\n"), first
    assert "looks too small" in first or share > 0.5, first
    assert (tmp_path / "shown").read_text() == ""
    assert "resuming: kept" in second or share < 0.5
    assert digests_in(tmp_path / "out") == digests_in(tmp_path / "whole")
