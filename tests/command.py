"""Runs the built command."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq

from bench.harness import MARQUET

# A child's peak RSS starts from its parent's, so a small process stands between it and pytest.
MEASURE = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); \
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == 'darwin' else 1024))"


def words(line):
    return [MARQUET, *shlex.split(line)]


def run(line, stdin=b"", **options):
    return subprocess.run(words(line), input=stdin, capture_output=True, timeout=120, **options)


def ok(line, stdin=b""):
    """The JSON summary of a run that must succeed."""
    result = run(f"{line} --json", stdin)
    assert result.returncode == 0, result.stderr.decode()
    return json.loads(result.stdout)


def fails(line, *expected, stdin=b"", code=1, **options):
    """Asserts one line that holds every expected phrase, and that no file came or went."""
    before = set(Path().rglob("*"))
    result = run(line, stdin, **options)
    message = result.stderr.decode()
    assert result.returncode == code, message
    assert code == 2 or message.count("\n") == 1, message
    assert all(phrase in message for phrase in expected), message
    assert set(Path().rglob("*")) == before
    return message


def peak_rss(line):
    command = [sys.executable, "-I", "-S", "-c", MEASURE, *words(line)]
    return int(subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=300).stdout)


def notes(summary):
    return {note["code"]: note for note in summary["notes"]}


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def converted(source, flags="", stdin=b""):
    """The table and the summary of a conversion to Parquet."""
    summary = ok(f"convert {source} out.parquet --overwrite {flags}", stdin)
    return pq.read_table("out.parquet"), summary


def column(source, name, flags=""):
    return converted(source, flags)[0][name].to_pylist()


def geo(path):
    return json.loads(pq.read_metadata(path).metadata[b"geo"])


def with_local_fault(faults, line, call, kills, stdin=b"", root="dataset"):
    """The exit code, or `None` if the run made fewer calls on paths that hold `root`."""
    Path("mark").unlink(missing_ok=True)
    settings = {"LD_PRELOAD": str(faults), "FAULT_ROOT": root, "FAULT_AT": str(call), "FAULT_MARK": "mark"}
    code = run(line, stdin, env=os.environ | settings | ({"FAULT_KILLS": "1"} if kills else {})).returncode
    return code if Path("mark").exists() else None
