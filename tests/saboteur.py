"""An HTTP proxy on loopback that mishandles some of the requests that it passes on."""

import collections
import contextlib
import http.client
import random
import re
import socket
import struct
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FAULTS = ["reset", "lost answer", "cut body", "stall", "500", "503"]


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def pass_on(self):
        body, fault = self.rfile.read(int(self.headers.get("Content-Length", 0))), self.server.draw(self)
        if fault == "reset":
            return self.reset()
        if fault in ("500", "503"):
            return self.send_error(int(fault))
        with contextlib.closing(http.client.HTTPConnection(self.server.upstream)) as upstream:
            upstream.request(self.command, self.path, body, dict(self.headers))
            answer = upstream.getresponse()
            content = answer.read()
        if fault == "lost answer":
            return self.reset()
        self.send_response_only(answer.status)
        headers = {name.lower(): value for name, value in answer.getheaders() if name != "Transfer-Encoding"}
        for name, value in ({"content-length": len(content)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content[: len(content) // 2])
        time.sleep(0.3 * (fault == "stall"))
        if fault == "silence" and content:
            # Until the client hangs up.
            return self.rfile.read()
        return self.reset() if fault == "cut body" else self.wfile.write(content[len(content) // 2 :])

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = pass_on

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True

    def log_message(self, *_):
        pass


class Saboteur(ThreadingHTTPServer):
    request_queue_size, block_on_close = 256, False

    def __init__(self, upstream, seed, share, first_lost=None, faults=FAULTS):
        """`first_lost` is a pattern. The first request that matches it gets no answer."""
        super().__init__(("127.0.0.1", 0), Handler)
        self.upstream, self.endpoint = upstream.removeprefix("http://"), f"http://127.0.0.1:{self.server_port}"
        self.random, self.share, self.injected, self.log = random.Random(seed), share, collections.Counter(), []
        self.first_lost, self.faults = first_lost, faults
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def draw(self, request):
        fault = self.random.choice(self.faults) if self.random.random() < self.share else None
        if self.first_lost and re.match(self.first_lost, request.requestline):
            fault, self.first_lost = "lost answer", None
        self.injected[fault] += bool(fault)
        self.log.append(f"{fault or ''} {request.command} {request.path[:110]}")
        return fault

    def handle_error(self, *_):
        """A client may leave without its answer."""

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)
