"""Every source and sink under a failing disk, kills, a bad network and few descriptors. $MARQUET_TRIALS tries more."""

import itertools
import os
import random
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from bench.makers import shapes
from bench.peers import gdal
from tests.command import ok, run, with_local_fault, words, write
from tests.saboteur import Saboteur
from tests.samples import SOURCES

SINKS = ["parquet", "csv", "tsv.gz", "geojson", "ndjson", "arrow", "arrows", "pmtiles"]
SEEDS = range(int(os.environ.get("MARQUET_TRIALS", "100")) // 100)


def job(source, output):
    return f"{'tiles --max-zoom 3' if output.endswith('pmtiles') else 'convert'} {source} {output} --overwrite"


def fail_each_call(faults, line, output, root, kills, step=1, stdin=b""):
    """The output must be the old one or, if the run says so, the whole new one. Returns how many calls were tried."""
    ok(line, stdin)
    new = Path(output).read_bytes()
    for tried, call in enumerate(itertools.count(1, step)):
        write(output, "old")
        before = set(Path("..").rglob("*")) | {Path("../work/mark")}
        if (code := with_local_fault(faults, line, call, kills, stdin, root)) is None:
            return tried
        assert code in ([-signal.SIGKILL] if kills else [0, 1]), (line, call)
        assert Path(output).read_bytes() in ([new] if code == 0 else [b"old", new]), (line, call)
        left = set(Path("..").rglob("*")) - before
        assert all(kills and path.name.startswith(".") for path in left), (line, call, left)


@pytest.mark.parametrize("kills", [False, True])
@pytest.mark.parametrize("source", SOURCES)
def test_a_fault_at_each_call_on_a_source(faults, samples, source, kills, record_property):
    shutil.copytree(samples, "sources")
    tried = fail_each_call(faults, job(f"sources/{source}", "out.parquet"), "out.parquet", "sources/", kills)
    record_property("faults", tried)
    assert tried > 1


@pytest.mark.parametrize("kills", [False, True])
@pytest.mark.parametrize("sink", SINKS)
def test_a_fault_at_each_call_on_a_sink(faults, samples, sink, kills, record_property):
    output = write(f"outputs/out.{sink}", "")
    tried = fail_each_call(faults, job(samples / "in.parquet", output), output, "outputs", kills)
    record_property("faults", tried)
    assert tried > 3


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    shapes.layer(folder / "in.parquet", "footprints", 200_000)
    ok(f"convert {folder}/in.parquet {folder}/in.geojsonl --dst-crs EPSG:4326 --limit 100000")
    for extension in ["csv", "arrow"]:
        ok(f"convert {folder}/in.geojsonl {folder}/in.{extension}")
    for extension in ["shp", "gpkg", "fgb"]:
        gdal.write(f"{folder}/in.arrow", f"{folder}/in.{extension}")
    return folder


@pytest.mark.parametrize(
    ("source", "sink"),
    [
        *((source, "parquet") for source in ["csv", "geojsonl", "arrow", "shp", "gpkg", "fgb"]),
        *(("parquet", sink) for sink in SINKS),
    ],
)
def test_a_kill_at_a_random_moment_of_a_job_that_spills(large, source, sink, record_property):
    line, output = job(large / f"in.{source}", f"out.{sink}") + " --sort hilbert --memory 80MB", Path(f"out.{sink}")
    line = line.replace("--max-zoom 3", "--min-zoom 10 --max-zoom 10")
    seconds, new, moments, kills = ok(line)["seconds"], output.read_bytes(), random.Random(source + sink), 0
    for _ in range(3 * len(SEEDS)):
        write(output, "old")
        with subprocess.Popen(words(f"{line} --quiet")) as process:
            time.sleep(moments.uniform(0, seconds) / (1 if kills else 4))
            process.kill()
        kills += process.returncode == -signal.SIGKILL
        assert output.read_bytes() in [b"old", new] and not os.listdir(os.environ["TMPDIR"])
    record_property("faults", kills)
    ok(line)
    assert kills > 0 and output.read_bytes() == new


@pytest.mark.parametrize(
    ("line", "step"),
    [
        ("prepare {}/in.parquet out.parquet", 120),
        ("convert {}/in.geojsonl out.parquet", 40),
        ("convert - out.parquet", 100),
        ("tiles {}/in.parquet out.pmtiles --max-zoom 9", 900),
    ],
)
def test_a_failure_among_the_calls_on_temporary_files(faults, large, line, step, record_property):
    line = line.format(large) + " --overwrite --memory 80MB"
    output, stdin = line.split()[2], (large / "in.parquet").read_bytes() if " - " in line else b""
    tried = fail_each_call(faults, line, output, os.environ["TMPDIR"], False, step // len(SEEDS) + 1, stdin)
    record_property("faults", tried)
    assert tried > 0


def test_few_descriptors_are_enough_for_many_files(large):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))

    for line in [
        f"convert {large}/in.parquet many/ --add 'k=id % 300' --partition-by k --memory 80MB",
        "convert many/ many/ --partition-by k --upsert id --where 'id < 1000' --add levels=0",
        "prepare many/ one.parquet --memory 80MB",
        "check many/k=1 many/k=2 --deep",
        "tiles many/ out.pmtiles --min-zoom 11 --max-zoom 11 --memory 96MB --threads 32",
    ]:
        result = run(line, preexec_fn=limit)
        assert result.returncode == 0, (line, result.stderr)
    assert sorted(pq.read_table("one.parquet")["id"].to_pylist()) == list(range(200_000))


@pytest.fixture
def stored(samples, large, bucket):
    for path in samples.iterdir():
        bucket.put(f"in/{path.name}", path.read_bytes())
    bucket.put("in/large.parquet", (large / "in.parquet").read_bytes())
    return f"{bucket.url}/in"


def through_saboteur(minio, seed, lines, **options):
    """Returns how many faults were injected."""
    with Saboteur(minio, seed, share=0.2, **options) as saboteur:
        for line in lines:
            saboteur.log.clear()
            result = run(line, env=os.environ | {"AWS_ENDPOINT_URL": saboteur.endpoint})
            assert result.returncode == 0, "\n".join([line, result.stderr.decode(), *saboteur.log[-12:]])
    return saboteur.injected.total()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_bad_network_changes_no_file(stored, bucket, minio, seed, record_property):
    jobs = [(source, f"{source}.parquet") for source in [*SOURCES, "large.parquet"]]
    jobs += [("in.parquet", f"out.{sink}") for sink in SINKS] + [("large.parquet", "large.csv")]
    lines = [
        f"{job(f'{stored}/{source}', f'{bucket.url}/@/{name}')}".removesuffix("--overwrite") for source, name in jobs
    ]
    for line in lines:
        ok(line.replace("@", "good"))
    injected = through_saboteur(minio, seed, [line.replace("@", "bad") for line in lines])
    record_property("faults", injected)
    assert injected > 5 and all(bucket.get(f"bad/{name}") == bucket.get(f"good/{name}") for _, name in jobs)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_bad_network_changes_no_dataset(stored, bucket, minio, seed, record_property):
    modes = ["", "--append --add id=id+100", "--upsert id --add height=1", "--replace-partitions --where k=1"]
    lines = [f"convert {stored}/in.parquet {bucket.url}/@/ --add 'k=id % 3' --partition-by k {mode}" for mode in modes]
    for line in lines:
        ok(line.replace("@", "good"))
    injected = through_saboteur(minio, seed, [line.replace("@", "bad") for line in lines])
    record_property("faults", injected)
    good, bad = (run(f"convert {bucket.url}/{name}/ - --sort id").stdout for name in ["good", "bad"])
    assert injected > 5 and good == bad and good.count(b"\n") == 51
    assert all(name.endswith(".parquet") for name in bucket.names() if name.startswith("bad/"))


@pytest.mark.parametrize(("source", "request_"), [("in.parquet", "PUT"), ("large.parquet", "POST .*uploadId")])
@pytest.mark.parametrize("flag", ["", "--overwrite"])
def test_a_file_is_published_although_the_answer_is_lost(stored, bucket, minio, source, request_, flag):
    with Saboteur(minio, 0, share=0, first_lost=request_) as saboteur:
        line = f"convert {stored}/{source} {bucket.url}/out.parquet {flag}"
        result = run(line, env=os.environ | {"AWS_ENDPOINT_URL": saboteur.endpoint})
    assert (result.returncode, saboteur.injected.total()) == (0, 1), result.stderr
    assert ok(f"inspect {bucket.url}/out.parquet")["rows"] == ok(f"inspect {stored}/{source}")["rows"]


@pytest.mark.parametrize("source", ["in.csv", "large.parquet"])
def test_a_request_that_falls_silent_is_made_again(stored, bucket, minio, source):
    lines = [
        f"convert {stored}/{source} {bucket.url}/@{copy}.parquet --storage-option read_timeout=1s" for copy in range(3)
    ]
    ok(lines[0].replace("@", "good"))
    assert through_saboteur(minio, 1, [line.replace("@", "bad") for line in lines], faults=["silence"]) > 0
    assert all(bucket.get(f"bad{copy}.parquet") == bucket.get("good0.parquet") for copy in range(3))
