import subprocess
from pathlib import Path

import pytest

from reference import ROOT


def pytest_addoption(parser):
    parser.addoption("--corpus", nargs="+", type=Path, help="JSON Lines files to check as well")


@pytest.fixture
def tokmill(tmp_path):
    """Runs the command in the test's folder, and checks its exit status."""

    def run(*arguments, status=0, **options):
        command = [ROOT / "target/release/tokmill", *map(str, arguments)]
        result = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, check=False, **options
        )
        assert result.returncode == status, result.stderr
        return result

    return run
