"""`cargo install` gives a command that needs nothing from the checkout. Slow: it builds twice."""

import shutil
import subprocess

import pytest

from reference import ROOT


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
