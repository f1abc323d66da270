import os
import subprocess
import uuid
from pathlib import Path

import boto3
import pytest

from bench import servers
from tests.samples import make


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test runs in an empty directory, with none of the machine's cloud settings."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "GCE_", "CLOUDSDK_"))]:
        monkeypatch.delenv(name)
    for directory in ["work", "home", "temp"]:
        (tmp_path / directory).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temp"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.chdir(tmp_path / "work")


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with servers.minio(tmp_path_factory.mktemp("minio")) as endpoint:
        yield endpoint


class Bucket:
    def __init__(self, endpoint):
        self.name = f"b{uuid.uuid4().hex}"
        self.url = f"s3://{self.name}"
        self.client = boto3.Session().client("s3", endpoint_url=endpoint)
        self.client.create_bucket(Bucket=self.name)

    def put(self, key, body):
        self.client.put_object(Bucket=self.name, Key=key, Body=body)
        return f"{self.url}/{key}"

    def get(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def names(self):
        return [entry["Key"] for entry in self.client.list_objects_v2(Bucket=self.name).get("Contents", [])]

    def uploads(self, key):
        return self.client.list_multipart_uploads(Bucket=self.name, Prefix=key).get("Uploads", [])


@pytest.fixture
def bucket(minio, monkeypatch):
    for name, value in servers.s3_environment(minio).items():
        monkeypatch.setenv(name, value)
    return Bucket(minio)


@pytest.fixture
def relay(bucket, minio, monkeypatch):
    """Puts a relay between marquet and the bucket."""
    relay = servers.Relay(minio)
    monkeypatch.setenv("AWS_ENDPOINT_URL", relay.endpoint)
    yield relay
    relay.close()


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    return make(tmp_path_factory.mktemp("samples"))


@pytest.fixture(scope="session")
def faults(tmp_path_factory):
    library = tmp_path_factory.mktemp("faults") / "faults.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("faults.c"), "-ldl"], check=True)
    return library
