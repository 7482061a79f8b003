import subprocess
from pathlib import Path

import pytest

from runs import TOKMILL


def pytest_addoption(parser):
    parser.addoption("--corpus", nargs="+", type=Path, help="JSON Lines files to check as well")
    parser.addoption("--every-scalar", action="store_true", help="also those of empty planes")


@pytest.fixture
def start(tmp_path):
    """Starts the command in the test's folder. It is killed if it outlasts the test."""
    started = []

    def run(*arguments, **options):
        command = [TOKMILL, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, cwd=tmp_path, **pipes, **options))
        return started[-1]

    yield run
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def tokmill(tmp_path):
    """Runs the command in the test's folder, and checks its exit status."""

    def run(*arguments, status=0, **options):
        command = [TOKMILL, *map(str, arguments)]
        result = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, check=False, **options
        )
        assert result.returncode == status, result.stderr
        return result

    return run
