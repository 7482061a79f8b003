"""Datasets that are written to a real S3 server, and read from there."""

import json
import signal
import subprocess
import sys
import time

import pytest

from runs import digests, digests_in, jsonl_of_size, wait_until

FORMATS = "bin npy llmc olmo megatron datatrove litpkds litdata arrayrecord tfrecord mds parquet"
# Uploads few parts at a time.
LARGE_JOB = ["build", "large.jsonl", "-f", "text", "--memory", "80M"]


@pytest.fixture
def run(tokmill, store, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(jsonl_of_size(1))
    return lambda *arguments, **options: tokmill(*arguments, env=store.environment(), **options)


def work_folders(tmp_path):
    return list(tmp_path.rglob("tokmill-work-*"))


@pytest.mark.parametrize("name", FORMATS.split())
def test_a_bucket_holds_and_gives_what_a_folder_does(run, store, tmp_path, name):
    url = f"s3://corpus/formats/{name} é+"
    flags = ["-f", name, "--val", 0.2, "--shard-tokens", "40K", "--seq-len", 500, "--loss-mask"]
    run("build", "a.jsonl", "-o", "local", *flags)
    run("build", "a.jsonl", "-o", url, *flags)
    assert digests(store.files(f"formats/{name} é+/")) == digests_in(tmp_path / "local")
    assert not work_folders(tmp_path)

    assert "is whole" in run("verify", url).stdout
    for place in [["--document", 300], ["--token", 30_000, "--split", "val"], []]:
        shown = [run("inspect", dataset, *place, "--json").stdout for dataset in [url, "local"]]
        assert shown[0] == shown[1]
    run("convert", url + "/", "-o", "there")
    run("convert", "local", "-o", "here")
    assert (tmp_path / "there/train.bin").read_bytes() == (tmp_path / "here/train.bin").read_bytes()


def test_a_second_phase_follows_one_in_a_bucket(run, store, tmp_path):
    first = ["build", "a.jsonl", "--max-documents", 200, "--val", 0.1]
    for earlier, output in [("s3://corpus/phase1", "there"), ("phase1", "here")]:
        run(*first, "-o", earlier)
        run("build", "a.jsonl", "--val", 0.1, "--after", earlier, "-o", output)
    assert (tmp_path / "there/train.bin").read_bytes() == (tmp_path / "here/train.bin").read_bytes()
    dropped = json.loads((tmp_path / "there/manifest.json").read_text())["documents"]["dropped"]
    assert 150 < dropped["used_before"] < 200


def test_only_overwrite_replaces_a_dataset_and_other_files_stay(run, store):
    build = ["build", "a.jsonl", "-o", "s3://corpus/again", "--work-dir", "scratch"]
    store.put("again/notes.txt", b"mine")
    store.put("again/train.bin", b"mine too")
    assert "exists, and no manifest names it" in run(*build, status=1).stderr
    run(*build, "--shard-tokens", "50K")
    assert "already built" in run(*build, "--shard-tokens", "50K").stdout
    assert "--overwrite" in run(*build, "-f", "jsonl", status=1).stderr
    run(*build, "-f", "jsonl", "--overwrite")
    shown = {path for path in store.files("again/") if not path.startswith(".tokmill")}
    assert shown == {"manifest.json", "notes.txt", "train.bin", "train.jsonl"}


def test_damage_and_mistakes_are_named(run, tokmill, store, tmp_path):
    url = "s3://corpus/damaged"
    run("build", "a.jsonl", "-o", url, "--shard-tokens", "50K")
    own = run("convert", url, "-o", url + "/", "--overwrite", status=1).stderr
    assert "is an input, and would be lost" in own
    shard = store.files("damaged/")["train_000001.bin"]
    store.put("damaged/train_000001.bin", bytes([shard[0] ^ 1]) + shard[1:])
    store.client.delete_object(Bucket="corpus", Key="damaged/train_000002.bin")
    error = run("verify", url, status=1).stderr
    assert "train_000001.bin: has changed" in error and "train_000002.bin" in error

    assert "has no manifest.json" in run("inspect", "s3://corpus/none", status=1).stderr
    wrong = store.environment(secret="made-up-wrong")
    error = tokmill("build", "a.jsonl", "-o", "s3://corpus/x", status=1, env=wrong).stderr
    assert "403" in error and "made-up" not in error
    assert not work_folders(tmp_path)


def test_a_dataset_within_an_input_folder_is_no_input(run, store):
    store.put("both/a.txt", b"The only document")
    run("build", "s3://corpus/both", "-o", "s3://corpus/both/tokens", "-f", "jsonl")
    run("build", "s3://corpus/both", "-o", "s3://corpus/both/tokens", "-f", "jsonl", "--overwrite")
    assert json.loads(store.files("both/tokens/")["manifest.json"])["documents"]["read"] == 1


@pytest.fixture
def uploading(run, start, store, tmp_path):
    """Starts a large job, and holds it still once some of its parts are uploaded."""
    (tmp_path / "large.jsonl").write_bytes(jsonl_of_size(150))
    run(*LARGE_JOB, "-o", "local")

    def has_parts():
        journals = tmp_path.glob("tokmill-work-*/.tokmill/uploaded")
        return any(journal.read_text().count('"Part"') >= 3 for journal in journals)

    def begin(folder, *flags):
        process = start(*LARGE_JOB, "-o", f"s3://corpus/{folder}", *flags, env=store.environment())
        wait_until(has_parts, process)
        process.send_signal(signal.SIGSTOP)
        assert "manifest.json" not in store.files(f"{folder}/")
        return process

    return begin


def assert_is_whole(store, folder, tmp_path):
    assert digests(store.files(f"{folder}/")) == digests_in(tmp_path / "local")
    assert not work_folders(tmp_path)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_a_stopped_upload_keeps_its_parts(run, uploading, store, tmp_path, stop):
    folder = f"stopped-{stop}"
    run("build", "a.jsonl", "-o", f"s3://corpus/{folder}")
    process = uploading(folder, "--overwrite")
    second = run(*LARGE_JOB, "-o", f"s3://corpus/{folder}", status=1).stderr
    assert "another run is writing" in second
    process.send_signal(stop)
    process.send_signal(signal.SIGCONT)
    assert process.wait() == -stop
    said = run(*LARGE_JOB, "-o", f"s3://corpus/{folder}").stderr
    assert "only the upload is left" in said
    assert int(said.split("had uploaded ")[1].split()[0].replace(",", "")) >= 3 * 2**23
    assert_is_whole(store, folder, tmp_path)


def test_a_run_with_another_work_folder_is_kept_out(run, start, store):
    output = ["-o", "s3://corpus/held", "--overwrite"]
    first = start("build", "-", *output, stdin=subprocess.PIPE, env=store.environment())
    wait_until(lambda: store.names("held/"), first)
    second = run("build", "a.jsonl", *output, "--work-dir", "other", status=1)
    assert "another run is writing" in second.stderr
    first.communicate('{"text": "first"}\n')
    assert first.returncode == 0
    assert json.loads(store.files("held/")["manifest.json"])["documents"]["read"] == 1


def test_parts_that_the_store_has_dropped_are_sent_again(run, uploading, store, tmp_path):
    process = uploading("dropped")
    process.kill()
    process.wait()
    [upload] = store.client.list_multipart_uploads(Bucket="corpus", Prefix="dropped")["Uploads"]
    store.client.abort_multipart_upload(
        Bucket="corpus", Key=upload["Key"], UploadId=upload["UploadId"]
    )
    run(*LARGE_JOB, "-o", "s3://corpus/dropped")
    assert_is_whole(store, "dropped", tmp_path)


def test_an_upload_outlasts_a_restart_of_the_server(uploading, store, tmp_path):
    process = uploading("restarted")
    store.stop()
    process.send_signal(signal.SIGCONT)
    time.sleep(2)
    store.start()
    assert process.wait() == 0, process.communicate()
    assert_is_whole(store, "restarted", tmp_path)


def test_an_upload_goes_on_after_the_server_was_down_for_long(run, uploading, store, tmp_path):
    process = uploading("down")
    store.stop()
    process.send_signal(signal.SIGCONT)
    _, said = process.communicate()
    store.start()
    assert process.returncode == 1 and "run the command again" in said, said
    assert "manifest.json" not in store.files("down/")
    assert "only the upload is left" in run(*LARGE_JOB, "-o", "s3://corpus/down").stderr
    assert_is_whole(store, "down", tmp_path)


def test_python_reads_a_bucket_in_forked_workers(store, tmp_path):
    script = """
import multiprocessing, tokmill
tokmill.build((f"text {n}" for n in range(50)), "s3://corpus/python", shuffle="none")
dataset = tokmill.open("s3://corpus/python")
def text(at):
    return dataset.text(at, frame=False)
assert text(7) == "text 7"
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(*pool.map_async(text, [3, 49]).get(timeout=60), sep=",")
"""
    python = [sys.executable, "-c", script]
    assert (
        subprocess.check_output(python, env=store.environment(), cwd=tmp_path)
        == b"text 3,text 49\n"
    )
