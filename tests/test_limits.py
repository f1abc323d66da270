"""Past a limit the refusal is quick and clear, under a cap on memory and time."""

import gzip
import json
import struct
import subprocess
import sys
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bench.harness import ROOT
from tests.command import fails, ok, write

DEEP, HUGE = 100_000, 300_000_000
CAPPED = f"import sys; sys.path.append({str(ROOT)!r}); from tests.damage import fault_of; print(fault_of(sys.argv[1:]))"


def bomb(name, start):
    return write(name, gzip.compress(start) + gzip.compress(b"a" * 10_000_000) * 1000)


def zip_bomb():
    with zipfile.ZipFile("in.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("in.csv", b"v\n" + b"a" * HUGE)
    return "in.zip"


def huge_value(name):
    table = pa.table({"v": [b"a" * HUGE]})
    if name.endswith("parquet"):
        pq.write_table(table, name, compression="zstd", use_dictionary=False, write_statistics=False)
    else:
        with pa.ipc.new_file(name, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
            writer.write(table)
    return name


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def deep_parquet(depth):
    """No library writes one, so its footer is spelled out in Thrift's compact form."""
    group, leaf = b"\x35\x02\x18\x01a\x15\x02\x00", b"\x15\x02\x25\x02\x18\x01a\x00"
    footer = b"\x15\x02\x19\xfc" + varint(depth + 1) + group * depth + leaf + b"\x16\x00\x19\x0c\x00"
    return write("in.parquet", b"PAR1" + footer + struct.pack("<I", len(footer)) + b"PAR1")


def many_keys():
    pq.write_table(pa.table({"k": np.arange(3_000_000), "v": np.zeros(3_000_000)}), "in.parquet")
    return "in.parquet --partition-by=k"


CASES = {
    "a record of text": (lambda: bomb("in.csv.gz", b"v\n"), "--memory"),
    "a record of JSON": (lambda: bomb("in.ndjson.gz", b'{"v": "'), "--memory"),
    "a record in a zip": (zip_bomb, "--memory"),
    "a Parquet page": (lambda: huge_value("in.parquet"), "--memory"),
    "an Arrow batch": (lambda: huge_value("in.arrow"), "--memory"),
    "columns of text": (lambda: write("in.csv", "a," * 100_000 + "b\n"), "100000"),
    "columns of JSON": (lambda: write("in.json", json.dumps({str(key): 1 for key in range(30_000)})), "20000"),
    "nested JSON": (lambda: write("in.json", '{"a":' * DEEP + "1" + "}" * DEEP), "nest"),
    "nested WKT": (lambda: write("in.csv", "g\n" + "GEOMETRYCOLLECTION(" * DEEP) + " --wkt=g", "nest"),
    "nested WKB": (lambda: write("in.csv", "g\n" + "010700000001000000" * DEEP) + " --wkt=g", "nest"),
    "nested Parquet": (lambda: deep_parquet(DEEP), "nest"),
    "nested SQL": (lambda: write("in.csv", "v\n1") + f" --where={'(' * 5000}v=1{')' * 5000}", "2000"),
    "partitions": (many_keys, "partitions"),
}


@pytest.mark.parametrize("case", CASES)
def test_past_a_limit(case):
    make, phrase = CASES[case]
    source, *flags = make().split()
    arguments = ["convert", source, "out" if case == "partitions" else "out.parquet", *flags]
    assert subprocess.check_output([sys.executable, "-I", "-c", CAPPED, *arguments], text=True) == "None\n"
    line = " ".join(f"'{word}'" for word in arguments)
    fails(f"{line} --memory 256MB", phrase, code=2 if "SQL" in case else 1)


def test_parquet_that_is_nested_up_to_the_limit_is_read():
    assert ok(f"convert {deep_parquet(100)} out.parquet")["rows_written"] == 0
