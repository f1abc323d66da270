"""Output appears whole or not at all."""

import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.command import fails, ok, run, words, write

ROWS = "a,b\n" + "".join(f"{row * 7919 % 1_000_003},text {row * row}\n" for row in range(300_000))


def test_a_missing_input_or_directory():
    fails("convert missing.csv out.parquet", "missing.csv", "no such file")
    fails("convert '*.csv' out.parquet", "no file matches")
    fails(f"convert {write('in.csv', 'a')} missing/out.parquet", "directory does not exist")


@pytest.mark.parametrize(
    "flags", ["--bbox 1,2,3", "--memory lots", "--threads 0", "--to xls", "--xy a", "--encoding klingon"]
)
def test_usage_errors_exit_with_2(flags):
    fails(f"convert {write('in.csv', 'a')} out.parquet {flags}", code=2)


def test_an_existing_file_is_replaced_only_when_asked_and_stays_private():
    write("in.csv", "a\n1\n")
    os.chmod(write("out.parquet", "old"), 0o600)
    fails("convert in.csv out.parquet", "--overwrite")
    fails(f"convert {write('none.csv', 'a')} out.parquet --overwrite", "--allow-empty")
    fails(f"convert {write('bad.csv', ROWS + 'x')} out.parquet --overwrite", "line 300002")
    assert Path("out.parquet").read_text() == "old"
    ok("convert in.csv out.parquet --overwrite")
    assert (pq.read_table("out.parquet").num_rows, os.stat("out.parquet").st_mode & 0o777) == (1, 0o600)


def test_the_output_may_be_the_input_or_lie_among_the_inputs():
    ok(f"convert {write('in.csv', ROWS)} a.parquet")
    ok("convert a.parquet a.parquet --overwrite")
    for _ in range(2):
        assert ok("convert '*.parquet' all.parquet --overwrite")["rows_written"] == 300_000


def test_rejects_cannot_replace_an_input():
    fails(f"convert {write('in.csv', 'a')} out.parquet --rejects ./in.csv --overwrite", "--rejects", code=2)


@pytest.mark.parametrize("output", ["out.parquet", "out.csv", "out.arrow"])
def test_a_write_that_fails_half_way_leaves_nothing(output):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    fails(f"convert {write('in.csv', ROWS)} {output}", output, "too large", preexec_fn=limit)


@pytest.mark.parametrize("format", ["parquet", "csv", "arrow"])
def test_a_full_disk(format):
    fails(f"convert {write('in.csv', ROWS)} /dev/full --to {format}", "the disk is full")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_job_that_waits_for_input_and_leaves_nothing(number):
    with subprocess.Popen(words("convert - out.parquet"), stdin=subprocess.PIPE, stderr=subprocess.PIPE) as job:
        job.stdin.write(ROWS.encode())
        job.stdin.flush()
        deadline = time.monotonic() + 30
        while not os.listdir():
            assert time.monotonic() < deadline
        job.send_signal(number)
        assert job.wait(30) == 130
    assert os.listdir() == os.listdir(os.environ["TMPDIR"]) == []


def test_a_closed_pipe_is_quiet():
    write("in.csv", ROWS)
    with subprocess.Popen(words("convert in.csv -"), stdout=subprocess.PIPE, stderr=subprocess.PIPE) as job:
        assert job.stdout.readline() == b"a,b\n"
        job.stdout.close()
        assert (job.wait(30), job.stderr.read()) == (0, b"")


def test_parquet_passes_through_pipes_and_the_summary_stays_out_of_the_data():
    parquet = run("convert - - --to parquet", ROWS.encode())
    assert b"300,000 rows" in parquet.stderr
    assert run("convert - -", parquet.stdout).stdout == ROWS.encode()
    fails("convert - - --json", "--json", code=2)
