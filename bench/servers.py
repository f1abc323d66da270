"""Servers on loopback, for the benchmarks and the tests."""

import base64
import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

TOOLS = Path(__file__).resolve().parent.parent / ".tools"
KEY, SECRET = "dummy-key", "dummy-secret"


def s3_environment(endpoint: str) -> dict[str, str]:
    return {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def running(command: Sequence[object], is_ready: Callable[[], object], environment: dict[str, str]) -> Iterator[None]:
    """Runs a server from when `is_ready` stops raising until the block ends."""
    words = [str(word) for word in command]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(words, env=os.environ | environment, stdout=log, stderr=log) as server,
    ):
        try:
            deadline = time.monotonic() + 60
            while True:
                with contextlib.suppress(OSError):
                    is_ready()
                    break
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"{words[0]} did not start: {log.read().decode()}")
                time.sleep(0.05)
            yield
        finally:
            server.kill()


@contextlib.contextmanager
def minio(directory: Path, region: str = "") -> Iterator[str]:
    """Yields the endpoint of an S3 server that keeps its data in `directory`."""
    address = f"127.0.0.1:{free_port()}"
    settings = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    settings["MINIO_SITE_REGION"] = region
    command = [TOOLS / "servers/bin/minio", "server", "--quiet", "--address", address, directory]
    with running(command, lambda: urllib.request.urlopen(f"http://{address}/minio/health/cluster").close(), settings):
        yield f"http://{address}"


@contextlib.contextmanager
def azurite() -> Iterator[str]:
    """Yields the connection string of an account on Microsoft's emulator."""
    port, key = free_port(), base64.b64encode(SECRET.encode()).decode()
    flags = ["--disableTelemetry", "--inMemoryPersistence", "--skipApiVersionCheck", "--silent"]
    command = [TOOLS / "servers/bin/node", TOOLS / "servers/bin/azurite-blob", "--blobPort", port, *flags]
    with running(
        command, lambda: socket.create_connection(("127.0.0.1", port)).close(), {"AZURITE_ACCOUNTS": f"dummy:{key}"}
    ):
        yield f"AccountName=dummy;AccountKey={key};BlobEndpoint=http://127.0.0.1:{port}/dummy"


class Relay:
    """Stands before an HTTP server: it delays and counts requests, and can break connections."""

    METHODS = (b"GET /", b"HEAD /", b"PUT /", b"POST /", b"DELETE /")

    def __init__(self, upstream: str, delay: float = 0) -> None:
        self.upstream = ("127.0.0.1", int(upstream.rsplit(":", 1)[1]))
        self.delay = delay
        # Called with each request's head before it is passed on. If it returns True, the signature is spoiled.
        self.on_request: Callable[[bytes], object] = lambda _: None
        # A connection is broken when it has carried this many bytes of responses.
        self.break_after: int | None = None
        self.lock = threading.Lock()
        self.requests: list[bytes] = []
        self.bytes_sent = self.breaks = self.waiting = self.most_waiting = 0
        self.listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.endpoint = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def close(self) -> None:
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self.serve, args=self.listener.accept()[:1], daemon=True).start()

    def serve(self, client: socket.socket) -> None:
        with contextlib.suppress(OSError), client, socket.create_connection(self.upstream) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self.pass_requests, args=(client, server), daemon=True).start()
            try:
                self.pass_responses(server, client)
            finally:
                client.shutdown(socket.SHUT_RDWR)

    def pass_requests(self, client: socket.socket, server: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := client.recv(1 << 16):
                if data.startswith(self.METHODS) and self.hold(data.partition(b"\r\n\r\n")[0]):
                    data = data.replace(b"Signature=", b"Signature=00", 1)
                server.sendall(data)
            server.shutdown(socket.SHUT_RDWR)

    def hold(self, head: bytes) -> bool:
        with self.lock:
            self.requests.append(head)
            self.waiting += 1
            self.most_waiting = max(self.most_waiting, self.waiting)
        is_refused = self.on_request(head) is True
        time.sleep(self.delay)
        with self.lock:
            self.waiting -= 1
        return is_refused

    def pass_responses(self, server: socket.socket, client: socket.socket) -> None:
        buffer, carried = memoryview(bytearray(1 << 18)), 0
        while length := server.recv_into(buffer):
            allowed = length if self.break_after is None else min(length, self.break_after - carried)
            with self.lock:
                self.bytes_sent += allowed
                self.breaks += allowed < length
            client.sendall(buffer[:allowed])
            carried += allowed
            if allowed < length:
                return


@contextlib.contextmanager
def dask(workers: int, environment: dict[str, str]) -> Iterator[str]:
    """Yields the address of a scheduler whose workers are processes of one thread, which restart when they die."""
    address, command = f"tcp://127.0.0.1:{free_port()}", Path(sys.executable).with_name("dask")
    quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    wait = f"import distributed; distributed.Client({address!r}).wait_for_workers({workers}, timeout=60)"
    with contextlib.ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory())
        stack.enter_context(running([command, "scheduler", "--port", address.rsplit(":")[-1], *quiet], str, {}))
        for _ in range(workers):
            flags = ["--nthreads", 1, "--memory-limit", "3GB", "--local-directory", scratch, *quiet]
            stack.enter_context(running([command, "worker", address, *flags], str, environment))
        subprocess.run([sys.executable, "-c", wait], check=True)
        yield address
