"""Credentials, the other clouds, HTTP, and how many requests a read makes."""

import contextlib
import functools
import hashlib
import http.server
import io
import json
import os
import threading
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from azure.storage import blob

from bench import servers
from tests.command import column, converted, fails, ok, run, write
from tests.conftest import Bucket

LARGE = pa.table({"x": np.random.default_rng(0).random(1_500_000)})


def parquet(table):
    pq.write_table(table, buffer := io.BytesIO(), row_group_size=100_000)
    return buffer.getvalue()


def make_public(bucket):
    everything = [f"arn:aws:s3:::{bucket.name}", f"arn:aws:s3:::{bucket.name}/*"]
    statement = {"Effect": "Allow", "Principal": "*", "Action": "s3:*", "Resource": everything}
    bucket.client.put_bucket_policy(
        Bucket=bucket.name, Policy=json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    )


@contextlib.contextmanager
def serving(handler):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def answering(answer):
    """A server whose `answer` turns a request into a status and a body."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = answer(self)
            self.send_response(status)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

        do_PUT = do_GET

    return serving(Handler)


@pytest.fixture
def private(bucket, monkeypatch):
    """A file's URL, with no keys left in the environment."""
    url = bucket.put("in.csv", "n\n1\n")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    return url


def aws_config(text):
    write(f"{os.environ['HOME']}/.aws/config", text)


KEYS = f"aws_access_key_id = {servers.KEY}\naws_secret_access_key = {servers.SECRET}\n"


def test_a_profile_gives_keys_and_its_endpoint(private, minio, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT", f"http://127.0.0.1:{servers.free_port()}")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    aws_config(f"[profile work]\n{KEYS}endpoint_url = {minio}\n")
    assert column(private, "n", "--storage-option profile=work") == [1]
    fails(f"convert {private} x.parquet --storage-option profile=play", '"play"', code=1)
    monkeypatch.setenv("AWS_PROFILE", "work")
    assert column(private, "n") == [1]


def test_a_credential_process_and_an_assumed_role(private, minio):
    write("keys.json", json.dumps({"Version": 1, "AccessKeyId": servers.KEY, "SecretAccessKey": servers.SECRET}))
    role = "role_arn = arn:aws:iam::123456789012:role/reader\nsource_profile = base\n"
    aws_config(f"[default]\ncredential_process = cat keys.json\n[profile base]\n{KEYS}[profile role]\n{role}")
    assert column(private, "n") == [1]
    assert column(private, "n", "--storage-option profile=role") == [1]


def test_single_sign_on(private, monkeypatch):
    start, expires = "https://example.invalid/start", datetime.now(UTC) + timedelta(hours=1)
    aws_config(
        f"[default]\nsso_start_url = {start}\nsso_region = us-east-1\nsso_account_id = 1\nsso_role_name = reader\n"
    )
    granted = {
        "accessKeyId": servers.KEY,
        "secretAccessKey": servers.SECRET,
        "expiration": int(expires.timestamp() * 1000),
    }
    with answering(
        lambda request: (
            200 if request.headers["x-amz-sso_bearer_token"] == "dummy" else 401,
            json.dumps({"roleCredentials": granted}).encode(),
        )
    ) as portal:
        monkeypatch.setenv("AWS_ENDPOINT_URL_SSO", portal)
        fails(f"convert {private} out.parquet", "aws sso login")
        token = {"accessToken": "dummy", "expiresAt": expires.strftime("%Y-%m-%dT%H:%M:%SZ")}
        write(f"{os.environ['HOME']}/.aws/sso/cache/{hashlib.sha1(start.encode()).hexdigest()}.json", json.dumps(token))
        assert column(private, "n") == [1]


def test_a_public_bucket_needs_no_set_up_and_a_private_one_says_what_is_missing(bucket, private):
    aws_config("[default]\nregion = us-east-1\n")
    fails(f"convert {private} out.parquet", "denied access", "No credentials were sent")
    make_public(bucket)
    assert ok(f"convert {private} out.parquet")["requests"] == 1


def test_the_bucket_s_own_region_is_found(tmp_path, monkeypatch):
    with servers.minio(tmp_path / "far", region="eu-north-1") as endpoint:
        for name, value in (
            servers.s3_environment(endpoint) | {"AWS_DEFAULT_REGION": "eu-north-1", "AWS_REGION": "eu-north-1"}
        ).items():
            monkeypatch.setenv(name, value)
        url = Bucket(endpoint).put("in.csv", "n\n1\n")
        assert column(url, "n", "--storage-option region=us-east-1") == [1]


@pytest.fixture
def other(bucket, minio):
    return Bucket(minio)


def test_the_output_may_have_other_credentials(bucket, other, private):
    make_public(bucket)
    keys = f"--output-storage-option key={servers.KEY} --output-storage-option secret={servers.SECRET}"
    ok(f"convert {private} {other.url}/out.csv --storage-option anon=true {keys}")
    assert other.get("out.csv") == b"n\n1\n"


def test_a_pruned_read_lists_once_and_keeps_to_max_requests(bucket, relay):
    for number in range(30):
        bucket.put(f"data/{number:02}.parquet", parquet(pa.table({"n": [number]})))
    relay.delay = 0.02
    table, summary = converted(f"{bucket.url}/data/", "--where 'n = 7' --max-requests 4")
    assert (table["n"].to_pylist(), summary["files_read"], summary["files_total"]) == ([7], 1, 30)
    assert summary["requests"] == len(relay.requests) <= 2 + 30 + 1
    assert relay.most_waiting == 4


def test_directories_that_keys_rule_out_are_not_listed(bucket, relay):
    for year in (2023, 2024):
        for month in (1, 2):
            for day in (1, 2):
                bucket.put(f"data/year={year}/month={month}/day={day}/part.parquet", parquet(pa.table({"n": [day]})))
    table, summary = converted(f"{bucket.url}/data/", "--where 'year = 2024 AND month * 2 = 4 AND n > 0'")
    assert table.to_pydict() == {"n": [1, 2], "year": [2024] * 2, "month": [2] * 2, "day": [1, 2]}
    listed = {
        unquote(head.decode()).split("prefix=")[1].split()[0].split("&")[0]
        for head in relay.requests
        if b"prefix=" in head
    }
    assert (listed, summary["files_total"]) == ({"data/", "data/year=2024/", "data/year=2024/month=2/"}, 2)


def test_a_parquet_file_that_is_replaced_after_its_footer_was_read_is_an_error(bucket, relay):
    url = bucket.put("in.parquet", parquet(LARGE))
    relay.on_request = lambda _: len(relay.requests) == 2 and bucket.put("in.parquet", parquet(LARGE[::-1]))
    fails(f"convert {url} out.parquet", "changed while")


def test_a_remote_row_group_that_is_large_beside_memory_is_read_by_page(bucket):
    pq.write_table(LARGE, buffer := io.BytesIO(), row_group_size=10**9)
    table, summary = converted(bucket.put("in.parquet", buffer.getvalue()), "--memory 64MB")
    assert table.equals(LARGE) and summary["bytes_read"] < 1.02 * len(buffer.getvalue())


def test_a_presigned_url_is_read_by_ranges_and_its_signature_is_never_shown(bucket):
    bucket.put("in.parquet", parquet(LARGE.append_column("n", pa.array(range(LARGE.num_rows)))))
    url = bucket.client.generate_presigned_url("get_object", {"Bucket": bucket.name, "Key": "in.parquet"})
    table, summary = converted(f"'{url}'", "--where 'n = 5'")
    assert table["x"].to_pylist() == [LARGE["x"][5].as_py()] and summary["bytes_read"] < 2_000_000
    shown = [
        fails(f"convert '{url}x' x.parquet"),
        str(ok(f"convert '{url}' x.parquet --explain")),
        str(run(f"check '{url}' --min-rows 9999999")),
    ]
    assert not any("Signature=" in text.replace(url, "") for text in shown)


def test_a_server_without_ranges_streams_text_and_says_why_not_parquet():
    write("served/in.csv", "n\n" + "1\n" * 700_000 + "0.5\n")
    write("served/in.parquet", parquet(LARGE[:5]))
    with serving(functools.partial(http.server.SimpleHTTPRequestHandler, directory=Path("served").resolve())) as site:
        assert column(f"{site}/in.csv", "n")[-2:] == [1.0, 0.5]
        fails(f"convert {site}/in.parquet x.parquet", "byte ranges")
        fails(f"convert {site}/missing.csv x.parquet", "no such file")


def test_a_login_in_a_url_is_sent_and_busy_answers_are_retried():
    statuses = [503, 429, 500]

    def answer(request):
        is_known = request.headers["Authorization"] == "Basic bWU6cEBzcw=="
        return statuses.pop() if statuses else 200 if is_known else 401, b"n\n1\n"

    with answering(answer) as site:
        assert column(site.replace("//", "//me:p%40ss@") + "/in.csv", "n") == [1]
        assert "wrong" not in fails(f"convert {site.replace('//', '//me:wrong@')}/in.csv x.parquet", "credentials")


def test_google_cloud_storage_through_its_xml_api(bucket, relay, monkeypatch):
    make_public(bucket)
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", relay.endpoint)
    pq.write_table(LARGE, "in.parquet")
    ok(f"convert in.parquet gs://{bucket.name}/data/k=1/large.parquet")
    ok(f"convert in.parquet gs://{bucket.name}/data/k=2/small.parquet --limit 3")
    assert converted(f"gs://{bucket.name}/data/", "--where 'k = 1' --columns x")[0].equals(LARGE)
    assert not any(b"authorization" in head.lower() for head in relay.requests)
    ok(f"convert gs://{bucket.name}/data/k=2/small.parquet x.parquet --storage-option token=dummy-token")
    assert b"Bearer dummy-token" in relay.requests[-1]


@pytest.fixture(scope="module")
def azurite():
    with servers.azurite() as connection_string:
        yield connection_string


def test_azure_with_a_key_a_signature_and_neither(azurite, monkeypatch):
    service = blob.BlobServiceClient.from_connection_string(azurite)
    container = service.create_container(uuid.uuid4().hex)
    url, account = (
        f"az://{container.container_name}",
        f"--storage-option account_name=dummy --storage-option endpoint={service.url}",
    )
    pq.write_table(LARGE, "in.parquet")
    fails(f"convert {url}/data/ x.parquet {account}", "denied access", "No credentials")

    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", azurite)
    ok(f"convert in.parquet {url}/data/k=1/large.parquet")
    ok(f"convert in.parquet {url}/data/k=2/small.parquet --limit 3")
    assert pq.read_table(io.BytesIO(container.download_blob("data/k=1/large.parquet").readall())).equals(LARGE)
    assert converted(f"{url}/data/", "--where 'k = 1' --columns x")[0].equals(LARGE)
    fails(f"convert in.parquet {url}/data/k=2/small.parquet", "--overwrite")
    fails("convert az://missing/in.csv x.parquet", "does not exist")

    expiry = datetime.now(UTC) + timedelta(hours=1)
    token = blob.generate_container_sas(
        "dummy", container.container_name, service.credential.account_key, permission="rl", expiry=expiry
    )
    assert converted(f"{url}/data/k=2/small.parquet", f"{account} --storage-option 'sas_token={token}'")[0].equals(
        LARGE[:3]
    )
    assert converted(f"'{container.url}/data/k=2/small.parquet?{token}'")[0].equals(LARGE[:3])
