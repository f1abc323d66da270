"""Runs the command on damaged inputs, and prints each trial that did not end in a result or a clear error.

    python -m tests.damage SAMPLES TARGET FIRST_SEED TRIALS

It imports no data library, since a child's peak RSS starts from its parent's.
"""

import collections
import json
import os
import random
import re
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from bench.harness import MARQUET

CODES = collections.Counter()
MEMORY, SECONDS = 256_000_000, 20
BYTES = [b"\0", b"\xff" * 4, b"\xff\xff\xff\x7f", b"\0\0\0\x80", b"\0\0\0\x01", b"\xff" * 8, b"\0" * 6 + b"\xf0\x7f"]
MARKS = [bytes([mark]) for mark in b"\"',;\t\n\r\\()[]{}:=%-.e "] + [b"9" * 30, b"1e308", b"\\ud800", b"\xef\xbb\xbf"]
VALUES = [None, True, 0, -1, 1e308, 2**64, "", "x", "Point", [], [[]], [0], [1, 2, 3], [None] * 4, {}, {"type": 1}]
EXPRESSIONS = [
    "id * 5 + -id // 4 % 3 between 1 and 2.5e3 or not name like '%a_' escape '\\'",
    "case when id in (1, 2, null) then substr(name, -2, 5) else lpad(name, 9, 'é') end is not null",
    "cast(round(height, 2) as decimal(5, 2)) > coalesce(try_cast(name as int), abs(id))",
    "year(date '2024-02-29' + interval '1 day') = length(replace(upper(name), 'A', '')) and bbox.xmin < 1",
]
TABLE_JOBS = [
    "convert {} out.parquet",
    "convert {} out.geojson --rejects out.csv",
    "convert {} out.csv --bbox 1,1,6,6",
    "prepare {} out.parquet --dst-crs EPSG:3857",
    "tiles {} out.pmtiles --max-zoom 3",
    "inspect {} --head 5",
]
FILES = [
    *["in.csv", "in.tsv.gz", "in.geojson", "items.ndjson", "in.arrow", "in.arrows", "in.zip", "in.gpkg", "in.fgb"],
    *["in.parquet", "plain.parquet", "nested.parquet", "items.parquet", "in.shp", "in.shx", "in.dbf", "in.prj"],
]
TARGETS = [*FILES, "in.pmtiles", "json values", "geo key", "wkb", "expression", "hive path"]


def damaged(rng, content, keeps_length=False):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4])):
        # The zeros that pad a page are rarely read.
        at = next(at for at in iter(lambda: rng.randrange(len(content)), None) if any(content[max(at - 4, 0) : at + 4]))
        start = rng.randrange(len(content))
        new = rng.choice([rng.choice(BYTES + MARKS), rng.randbytes(1), content[start : start + rng.randrange(1, 20)]])
        content[at : at + (len(new) if keeps_length else rng.choice([0, 1, 5]))] = new
    return bytes(content)


def with_odd_value(rng, value):
    if not value or not isinstance(value, dict | list) or rng.random() < 0.1:
        return rng.choice(VALUES)
    place, value = rng.choice(list(value) if isinstance(value, dict) else range(len(value))), value.copy()
    value[place] = with_odd_value(rng, value[place])
    return value


def as_text(content):
    return content.replace(b"\0", b"").decode(errors="ignore")


def prepare(rng, samples, target):
    """Writes the input, and returns the command's arguments."""
    name, more = target, []
    if target == "json values":
        name, lines = "in.ndjson", (samples / "items.ndjson").read_text().splitlines()
        Path(name).write_text(
            "\n".join(
                json.dumps(with_odd_value(rng, json.loads(line)) if rng.random() < 0.3 else json.loads(line))
                for line in lines
            )
        )
    elif target == "geo key":
        name, key = "in.parquet", json.loads((samples / "geo.json").read_text())
        key["columns"] = with_odd_value(rng, key["columns"])
        Path(name).write_bytes(
            (samples / "geo.parquet").read_bytes().replace(b"@" * 9000, json.dumps(key).ljust(9000).encode())
        )
    elif target == "wkb":
        name, more = "in.csv", ["--wkt", "shape"]
        Path(name).write_text(f"id,shape\n1,{damaged(rng, (samples / 'shape.wkb').read_bytes(), True).hex()}\n")
    elif target == "expression":
        words = rng.choice(EXPRESSIONS).split(" ")
        for _ in range(rng.choice([0, 0, 1])):
            words[rng.randrange(len(words))] = rng.choice(
                [*" ".join(EXPRESSIONS).split(" "), as_text(rng.choice(MARKS))]
            )
        numbers = ["0", "-1", "99", "2147483648", "9" * 18, "-9223372036854775808"]
        text = re.sub(r"\b\d\b", lambda old: rng.choice(numbers) if rng.random() < 0.3 else old[0], " ".join(words))
        return ["convert", samples / "in.parquet", "out.csv", rng.choice(["--where=", "--add=v=", "--sort="]) + text]
    elif target == "hive path":
        name, more = "in/", rng.choice([[], ["--where", "k > '1'"]])
        for directory in [b"k=1/day=2024-01-01", damaged(rng, b"k=%2F7/day=2024-01-02").replace(b"\0", b"")]:
            folder = Path("in", os.fsdecode(directory).replace("..", "").lstrip("/"))
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(samples / "in.parquet", folder)
    else:
        is_text = target.endswith(("csv", "json", "prj"))
        if target.endswith(("shp", "shx", "dbf", "prj")):
            name = "in.shp"
            for part in ["shp", "shx", "dbf", "prj", "cpg"]:
                shutil.copy(samples / f"in.{part}", ".")
        Path(target).write_bytes(damaged(rng, (samples / target).read_bytes(), not is_text))
    jobs = ["inspect {}"] if name.endswith("pmtiles") else TABLE_JOBS + ["check {} --deep"] * name.endswith("parquet")
    return rng.choice(jobs).format(name).split() + more


def limit():
    resource.setrlimit(resource.RLIMIT_AS, (16 * MEMORY, 16 * MEMORY))
    signal.alarm(SECONDS)


def fault_of(arguments):
    before = set(os.listdir())
    command = [MARQUET, *arguments, "--json", f"--memory={MEMORY}", "--threads=2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, preexec_fn=limit) as child:
        printed = child.stdout.read().decode(errors="replace")
        _, status, usage = os.wait4(child.pid, 0)
    code = os.waitstatus_to_exitcode(status)
    CODES[code] += 1
    if code not in (0, 1, 2) or '"internal"' in printed or "panicked" in printed:
        return f"exit {code}: {printed[:400]}"
    if usage.ru_maxrss * 1024 > MEMORY:
        return f"{usage.ru_maxrss} KiB"
    return "a failed run left a file" if code and set(os.listdir()) != before else None


if __name__ == "__main__":
    samples, target, first, trials = Path(sys.argv[1]).absolute(), sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
    for seed in range(first, first + trials):
        os.mkdir(str(seed))
        os.chdir(str(seed))
        arguments = prepare(random.Random(seed), samples, target)
        fault = fault_of(arguments)
        os.chdir("..")
        print(f"{target}, seed {seed}: {arguments}: {fault}", flush=True) if fault else shutil.rmtree(str(seed))
    print(f"{target}: exit codes {dict(CODES)}", file=sys.stderr)
    if len(CODES) < 2:
        print("every trial ended alike, so the damage says nothing")
