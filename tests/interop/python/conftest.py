import json
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from runs import digests_in

STORIES = Path(__file__).resolve().parents[3] / "samples/stories.jsonl"


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def records():
    """They are in in.jsonl too."""
    stories = [json.loads(line)["text"] for line in STORIES.read_text("utf-8").splitlines()]
    records = [
        {"text": f"{n} é中 " + stories[n % 30] * (1 + n % 40), "score": n % 5} for n in range(400)
    ]
    Path("in.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return records


@pytest.fixture
def texts(records):
    return [record["text"] for record in records]


@pytest.fixture
def command():
    """Runs the command that the wheel installs."""

    def run(*arguments, status=0):
        program = shutil.which("tokmill", path=sysconfig.get_path("scripts"))
        line = [program, *map(str, arguments)]
        result = subprocess.run(line, capture_output=True, encoding="utf-8", check=False)
        assert result.returncode == status, result.stderr
        return result

    return run


@pytest.fixture
def data_of():
    """The digests of a dataset's data files."""

    def digests(folder):
        all_files = digests_in(Path(folder)).items()
        found = {path: sha for path, sha in all_files if not path.startswith((".tok", "manifest"))}
        assert found
        return found

    return digests
