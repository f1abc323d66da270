"""A loopback server that speaks EarthScope's protocol, as far as GNSS observations need it."""

import contextlib
import datetime as dt
import json
import threading
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.makers.gnss import DAY, FIRST_DAY

SYSTEMS = pa.array(["", "G", "R", "S", "E", "C", "J", "I"])
FIELDS = ["range", "phase", "snr", "slip", "flags", "fcn"]


def on_the_wire(table: pa.Table, fields: list[str]) -> pa.Table:
    codes = table["obs_code"].cast(pa.binary(2)).combine_chunks()
    columns = {
        "time": table["timestamp"].cast(pa.int64()),
        "sys": pc.index_in(table["system"], SYSTEMS).cast(pa.uint8()),
        "sat": table["satellite"],
        "obs": np.frombuffer(codes.buffers()[1], ">u2", len(codes), 2 * codes.offset).astype(np.uint16),
    }
    return pa.table(columns | {name: table[name] for name in fields})


class Server(ThreadingHTTPServer):
    """Stations are named by their number, such as AC03. `rows` gives a station's day, or None."""

    request_queue_size = 128

    def __init__(self, rows: Callable[[int, int], pa.Table | None]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.rows, self.url = rows, f"http://127.0.0.1:{self.server_port}/"
        self.asked: list[tuple[int, int, int]] = []

    def observations(self, query: dict[str, list[str]]) -> bytes | None:
        times = (dt.datetime.fromisoformat(query[name][0]) for name in ["start_datetime", "end_datetime"])
        station, (start, end) = int(query["session_id"][0]), (round(time.timestamp() * 1000) for time in times)
        self.asked.append((station, start, end))
        days = (self.rows(station, day) for day in range((start - FIRST_DAY) // DAY, (end - 1 - FIRST_DAY) // DAY + 1))
        if not (tables := [on_the_wire(table, query.get("field", FIELDS)) for table in days if table]):
            return None
        table, body = pa.concat_tables(tables), pa.BufferOutputStream()
        with pa.ipc.new_stream(body, table.schema) as writer:
            writer.write_table(table.filter((pc.field("time") >= start) & (pc.field("time") < end)))
        return bytes(body.getvalue())

    def handle_error(self, *_: object) -> None:
        """Clients are killed, and `rows` raises, on purpose."""


def sessions(query: dict[str, list[str]]) -> bytes:
    items = [
        {
            "edid": name[2:],
            "names": {"DATAFLOW": "A"},
            "sample_interval": 15_000,
            "roll": 86_400,
            "station": {"edid": name, "names": {"IGS": f"{name}00USA", "4CHARID": name}},
        }
        for name in query["station_name"]
    ]
    return json.dumps({"has_next": False, "offset": 0, "limit": 100, "items": items}).encode()


class Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        body = (sessions if url.path.endswith("/session") else self.server.observations)(parse_qs(url.query))
        self.send_response(404 if body is None else 200)
        self.send_header("content-length", str(len(body or b"")))
        self.end_headers()
        self.wfile.write(body or b"")

    def log_message(self, *_: object) -> None:
        pass


@contextlib.contextmanager
def serving(rows: Callable[[int, int], pa.Table | None]) -> Iterator[Server]:
    with Server(rows) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def asking(stations: int, days: int, first_day: float = 0) -> dict[str, object]:
    """The arguments of a plan."""
    start = dt.datetime.fromtimestamp(FIRST_DAY / 1000, dt.UTC) + dt.timedelta(days=first_day)
    names = [f"AC{station:02}" for station in range(stations)]
    return {"start_datetime": start, "end_datetime": start + dt.timedelta(days=days), "station_name": names}
