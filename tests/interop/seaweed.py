"""Installs SeaweedFS from conda-forge, and runs it on the loopback address."""

import itertools
import json
import os
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import boto3
import botocore.config
import botocore.exceptions
import pytest

from reference import ROOT

KEY, SECRET = "made-up-key", "made-up-secret"


@dataclass
class Store:
    port: int
    client: object
    command: list
    folder: Path
    server: subprocess.Popen = None

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.server = subprocess.Popen(self.command, cwd=self.folder, stdout=log, stderr=log)
        deadline = time.monotonic() + 120
        while not has_started(self.client):
            is_starting = self.server.poll() is None and time.monotonic() < deadline
            assert is_starting, (self.folder / "log").read_text()
            time.sleep(0.5)

    def stop(self):
        self.server.kill()
        self.server.wait()

    def names(self, prefix):
        pages = self.client.get_paginator("list_objects_v2").paginate(
            Bucket="corpus", Prefix=prefix
        )
        return [found["Key"] for page in pages for found in page.get("Contents", [])]

    def files(self, prefix):
        """The content of each object below a prefix."""
        found = {
            key: self.client.get_object(Bucket="corpus", Key=key)["Body"].read()
            for key in self.names(prefix)
        }
        return {key.removeprefix(prefix): content for key, content in found.items()}

    def put(self, key, body):
        self.client.put_object(Bucket="corpus", Key=key, Body=body)

    def environment(self, port=None, secret=SECRET):
        """Always has keys: without them, the client would ask a cloud's metadata address."""
        return {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port or self.port}",
        }


def installed_weed():
    weed = (ROOT / "target").resolve() / "seaweedfs/bin/weed"
    if not weed.exists():
        create = ["micromamba", "create", "--quiet", "--yes", "--prefix", weed.parents[1]]
        subprocess.run([*create, "--channel", "conda-forge", "seaweedfs=4"], check=True)
    return weed


def free_ports():
    """Each server also takes the port 10,000 above its own."""
    for port in range(12_000 + os.getpid() % 5_000, 22_000):
        with socket.socket() as own, socket.socket() as above:
            try:
                own.bind(("127.0.0.1", port))
                above.bind(("127.0.0.1", port + 10_000))
            except OSError:
                continue
        yield port


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seaweedfs")
    credentials = [{"accessKey": KEY, "secretKey": SECRET}]
    identity = {"name": "tests", "credentials": credentials, "actions": ["Admin"]}
    anyone = {"name": "anonymous", "actions": ["Read:open", "List:open"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity, anyone]}))
    master, volume, filer, s3 = itertools.islice(free_ports(), 4)
    flags = (
        f"-dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.port={master} "
        f"-master.volumeSizeLimitMB=100 -volume.port={volume} -volume.max=100 "
        f"-volume.minFreeSpace=10MiB -filer.port={filer} -s3 -s3.port={s3} -s3.port.iceberg=0 "
        "-s3.config=s3.json -filer.localSocket=filer.sock -s3.localSocket=s3.sock"
    )
    client = boto3.client(
        "s3",
        endpoint_url=f"http://127.0.0.1:{s3}",
        aws_access_key_id=KEY,
        aws_secret_access_key=SECRET,
        region_name="us-east-1",
        config=botocore.config.Config(
            signature_version="s3v4", retries={"max_attempts": 0}, proxies={}
        ),
    )
    store = Store(s3, client, [installed_weed(), "server", *flags.split()], folder)
    try:
        store.start()
        yield store
    finally:
        store.stop()


def has_started(client):
    try:
        if not client.list_buckets()["Buckets"]:
            client.create_bucket(Bucket="corpus")
        client.put_object(Bucket="corpus", Key="started", Body=b"x" * 100_000)
    except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
        return False
    return True
