"""gs:// against SeaweedFS, which answers reads as Google's XML API does. It refuses the writes."""

import json

from runs import jsonl_of_size


def test_a_public_bucket_gives_inputs_and_datasets(tokmill, store, tmp_path):
    # With no such account, the client might ask a cloud's metadata address.
    account = dict.fromkeys(["private_key", "private_key_id", "client_email"], "made-up")
    account |= {"disable_oauth": True, "gcs_base_url": f"http://127.0.0.1:{store.port}"}
    settings = {"GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps(account), "GOOGLE_SKIP_SIGNATURE": "true"}
    store.client.create_bucket(Bucket="open")
    (tmp_path / "a.jsonl").write_bytes(jsonl_of_size(20))
    tokmill("build", "a.jsonl", "-o", "s3://open/data", "-f", "jsonl", env=store.environment())

    assert "is whole" in tokmill("verify", "gs://open/data", env=settings).stdout
    tokmill("build", "gs://open/data/*.jsonl", "-o", "there", env=settings)
    tokmill("build", "s3://open/data/*.jsonl", "-o", "here", env=store.environment())
    assert (tmp_path / "there/train.bin").read_bytes() == (tmp_path / "here/train.bin").read_bytes()
