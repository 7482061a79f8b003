"""What cargo and pip install needs nothing from the checkout. Slow: each test builds it."""

import os
import shutil
import subprocess
import sys

import pytest

from reference import ROOT
from runs import digests_in


@pytest.mark.parametrize("source", [["--path", ROOT], ["--git", ROOT.as_uri(), "tokmill"]])
def test_an_installed_command_runs_the_job_in_another_folder(tokmill, tmp_path, source):
    install = ["cargo", "install", "--locked", "--root", tmp_path / "root", *source]
    # Dependencies are kept between runs, but our own crates must compile from this source.
    target = ["--target-dir", ROOT / "target/install"]
    clean = ["cargo", "clean", "--release", "--package", "tokmill", "--package", "tokmill-encode"]
    subprocess.run([*clean, *target], check=True, cwd=ROOT)
    subprocess.run([*install, *target], check=True, cwd=tmp_path)
    shutil.copy(ROOT / "samples/stories.jsonl", tmp_path)
    job = ["build", "stories.jsonl", "--val", "0.1", "-o"]
    subprocess.run([tmp_path / "root/bin/tokmill", *job, "installed"], check=True, cwd=tmp_path)
    tokmill(*job, "built")
    for name in ["train.bin", "val.bin", "manifest.json"]:
        installed, built = (tmp_path / folder / name for folder in ("installed", "built"))
        assert installed.read_bytes() == built.read_bytes()


def sdist(folder):
    programs = subprocess.check_output(
        [ROOT / "scripts/venv", "maturin", ROOT / "crates/python/requirements.txt"], text=True
    )
    subprocess.run([f"{programs.strip()}/maturin", "sdist", "--out", folder], check=True, cwd=ROOT)
    return next(folder.glob("*.tar.gz"))


@pytest.mark.parametrize("source", [sdist, lambda _: f"git+{ROOT.as_uri()}"], ids=["sdist", "git"])
def test_pip_builds_a_package_that_runs_the_job(tokmill, tmp_path, source):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    programs = tmp_path / "env/bin"
    # Dependencies are shared with other builds; our own crates compile from the source given.
    environment = os.environ | {"CARGO_TARGET_DIR": str(ROOT / "target"), "PYTHONPATH": ""}
    install = [programs / "pip", "install", "--no-cache-dir", source(tmp_path)]
    subprocess.run(install, check=True, cwd=tmp_path, env=environment)
    shutil.copy(ROOT / "samples/stories.jsonl", tmp_path)
    job = ["build", "stories.jsonl", "--val", "0.1", "-o"]
    script = "from tokmill import *; build('stories.jsonl', 'called', val=0.1); open('called')[0]"
    for line in [[programs / "tokmill", *job, "installed"], [programs / "python", "-c", script]]:
        subprocess.run(line, check=True, cwd=tmp_path, env=environment)
    tokmill(*job, "built")
    built = digests_in(tmp_path / "built")
    assert digests_in(tmp_path / "installed") == digests_in(tmp_path / "called") == built
