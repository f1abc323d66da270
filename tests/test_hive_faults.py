"""Every write mode under failures, kills and other writers, locally and on S3."""

import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from bench import servers
from tests.command import fails, notes, ok, run, with_local_fault, words, write

OLD = [(1, "a", "old"), (2, "b", "old"), (3, "b", "old"), (4, "c", "old")]
NEW = [(3, "b", "new"), (5, "d", "new")]
KEPT = {"--append": OLD, "--replace-partitions": [OLD[0], OLD[3]], "--upsert id": [OLD[0], OLD[1], OLD[3]]}
TEMPLATE = "--basename-template {i}.parquet"
MODES = ["", "--overwrite", *KEPT, f"--overwrite {TEMPLATE}"]
JOURNAL = ".marquet-journal"


def csv(rows):
    return "id,k,v\n" + "".join(f"{number},{key},{value}\n" for number, key, value in rows)


class Case:
    """One write to one dataset, which starts as OLD unless the write has no mode."""

    def __init__(self, root, mode, bucket=None):
        self.root, self.mode, self.bucket = root, mode, bucket
        self.old, self.new = OLD if mode else None, sorted(KEPT.get(mode, []) + NEW)
        self.line = f"convert new.csv {root}/ --partition-by k --lease-seconds 0.5 {mode}"
        if mode:
            ok(f"convert old.csv {root}/ --partition-by k {TEMPLATE}")

    def rows(self):
        result = run(f"convert {self.root}/ - --columns id,k,v --sort id,k,v")
        if result.returncode:
            return None if b"no " in result.stderr else result.stderr.decode()
        fields = (line.split(",") for line in result.stdout.decode().splitlines()[1:])
        return [(int(number), key, value) for number, key, value in fields]

    def files(self):
        if self.bucket:
            prefix = self.root.removeprefix(self.bucket.url + "/") + "/"
            return [key for key in self.bucket.names() if key.startswith(prefix)]
        return [str(path) for path in Path(self.root).rglob("*") if path.is_file()]

    def judge(self, code):
        """Reads what a run that ended with `code` left, reruns it unless it was complete, and reads again."""
        seen = self.rows()
        if self.bucket and TEMPLATE in self.mode and "names" in str(seen):
            seen = self.old
        assert seen in ([self.new] if code == 0 else [self.old, self.new]), (self.line, code, seen)
        has_journal = any(name.endswith(JOURNAL) for name in self.files())
        # Only a kill can come between the last step and the exit.
        assert code <= 0 or has_journal or seen == self.old
        if seen != self.new or has_journal:
            ok(self.line)
            assert all(name.endswith(".parquet") for name in self.files()), self.files()
        assert self.rows() == self.new, (self.line, code)


@pytest.fixture(autouse=True)
def inputs(isolated):
    write("old.csv", csv(OLD))
    write("new.csv", csv(NEW))


@pytest.mark.parametrize("kills", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_a_fault_at_each_local_call(faults, mode, kills):
    for call in itertools.count(1):
        shutil.rmtree("dataset", ignore_errors=True)
        case = Case("dataset", mode)
        if (code := with_local_fault(faults, case.line, call, kills)) is None:
            break
        assert code in ([-signal.SIGKILL] if kills else [0, 1])
        case.judge(code)
    assert call > 25


def with_remote_fault(minio, line, call, kills):
    """A refused request does not reach the store; one at which the process is killed does."""
    relay, numbers, started = servers.Relay(minio), itertools.count(1), threading.Event()

    def at_request(_):
        started.wait()
        if next(numbers) != call:
            return False
        return process.kill() if kills else True

    relay.on_request = at_request
    process = subprocess.Popen(
        words(line), env=os.environ | {"AWS_ENDPOINT_URL": relay.endpoint}, stderr=subprocess.PIPE
    )
    started.set()
    process.communicate(timeout=60)
    # Requests that were sent may still be on their way.
    time.sleep(0.1 * kills)
    relay.close()
    return process.returncode if len(relay.requests) >= call else None


@pytest.mark.parametrize("kills", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_a_fault_at_each_request(minio, bucket, mode, kills):
    def attempt(call):
        case = Case(f"{bucket.url}/{call}", mode, bucket)
        if (code := with_remote_fault(minio, case.line, call, kills)) is not None:
            case.judge(code)
        return code

    with ThreadPoolExecutor(4) as pool:
        for first in itertools.count(1, 4):
            if None in list(pool.map(attempt, range(first, first + 4))):
                break
    assert first > 8


@pytest.fixture(params=["local", "s3"])
def place(request):
    """The root of all datasets, and their bucket."""
    bucket = request.getfixturevalue("bucket") if request.param == "s3" else None
    return (bucket.url if bucket else "datasets"), bucket


@pytest.mark.parametrize("mode", MODES)
def test_kills_at_random_moments(place, mode):
    moments, case = random.Random(mode), Case(f"{place[0]}/timed", mode, place[1])
    seconds = ok(case.line)["seconds"]
    for attempt in range(6):
        case = Case(f"{place[0]}/{attempt}", mode, place[1])
        process = subprocess.Popen(words(case.line), stderr=subprocess.DEVNULL)
        time.sleep(moments.uniform(0, seconds + 0.005))
        process.kill()
        code = process.wait()
        time.sleep(0.1 * bool(place[1]))
        case.judge(code)


@pytest.mark.parametrize("mode", ["", "--append"])
def test_a_rerun_on_a_pipe_is_known_by_its_rows(faults, mode):
    other, committed = [(9, "a", "new")], 0
    for call, again in itertools.product(range(15, 70), [NEW, other][: 1 + bool(mode)]):
        shutil.rmtree("dataset", ignore_errors=True)
        case = Case("dataset", mode)
        line = case.line.replace("new.csv", "-")
        with_local_fault(faults, line, call, True, csv(NEW).encode())
        if Path("dataset", JOURNAL).exists():
            committed += 1
            summary = ok(line, csv(again).encode())
            assert case.rows() == (case.new if again is NEW else case.new + other)
            assert ("already_written" in notes(summary)) == (again is NEW)
    assert committed > 5


def test_writers_at_once_lose_nothing_and_readers_see_no_mix(place):
    root, writers, keys = f"{place[0]}/shared/", 6, 20
    for writer in range(writers + 1):
        write(f"{writer}.csv", csv((writer * keys + key, f"k{key}", f"w{writer}") for key in range(keys)))

    def race(mode):
        lines = [f"convert {writer}.csv {root} --partition-by k {mode} -q" for writer in range(writers)]
        processes = [subprocess.Popen(words(line)) for line in lines]
        while any(process.poll() is None for process in processes):
            read = run(f"convert {root} - --columns v")
            values = read.stdout.split()[1:]
            assert read.returncode or all(values.count(value) == keys for value in values)
            assert read.returncode or mode != "--overwrite" or len(set(values)) in (1, writers + 1)
        assert [process.returncode for process in processes] == [0] * writers
        return ok(f"convert {root} all.parquet --overwrite")["rows_written"]

    ok(f"convert {writers}.csv {root} --partition-by k")
    assert race("--append") == race("--upsert id") == (writers + 1) * keys
    assert race("--overwrite") == keys


def stalled_writer(bucket, flags=""):
    """A writer that holds the lease and has an upload under way, and waits for more input."""
    table = pa.table({"id": range(2_000_000), "noise": pc.random(2_000_000, initializer=1)})
    line = f"convert - {bucket.url}/d/ --append --lease-seconds 1 {flags}"
    process = subprocess.Popen(words(line), stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    stream = pa.ipc.new_stream(process.stdin, table.schema)
    stream.write_table(table, 50_000)
    process.stdin.flush()
    for _ in range(200):
        if bucket.names() and (uploads := json.loads(bucket.get(f"d/{JOURNAL}"))["uploads"]):
            return process, stream, f"d/{uploads[0][0]}"
        time.sleep(0.05)
    raise AssertionError("no upload was recorded")


def test_a_live_lease_is_awaited_and_a_lost_one_cannot_commit(bucket):
    pq.write_table(pa.table({"id": [-1], "noise": [0.5]}), "one.parquet")
    first, stream, key = stalled_writer(bucket)
    second = subprocess.Popen(words(f"convert one.parquet {bucket.url}/d/ --append --json"), stdout=subprocess.PIPE)
    time.sleep(2.5)
    assert second.poll() is None and bucket.uploads(key)
    first.send_signal(signal.SIGSTOP)
    assert "waited" in notes(json.loads(second.communicate(timeout=30)[0]))
    assert not bucket.uploads(key)
    first.send_signal(signal.SIGCONT)
    stream.close()
    first.communicate(timeout=30)
    assert first.returncode == 1
    assert ok(f"convert {bucket.url}/d/ out.parquet")["rows_written"] == len(bucket.names()) == 1


def test_ctrl_c_leaves_no_upload_and_no_lease(bucket):
    process, _, key = stalled_writer(bucket)
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=30) == 130
    assert not bucket.uploads(key) and not bucket.names()


def journal(adds, removes):
    adds = [{"path": path, "size": 1, "staged": "gone", "parts": []} for path in adds]
    job = {"request": "", "content": ""}
    switch = {"job": job, "adds": adds, "removes": removes, "is_added": False}
    return json.dumps({"version": 1, "run": "", "beat": 0, "lease_seconds": 0, "uploads": [], "switch": switch})


def test_a_switch_whose_staged_files_were_deleted_is_undone():
    case = Case("dataset", "--append")
    shutil.copy("dataset/k=a/0.parquet", "dataset/k=a/added.parquet")
    write(f"dataset/{JOURNAL}", journal(["k=a/added.parquet", "k=a/lost.parquet"], ["k=b/0.parquet"]))
    assert "given up" in notes(ok(case.line))["recovered"]["message"]
    assert case.rows() == case.new


def test_a_journal_binds_readers_of_a_part_and_cannot_reach_outside():
    Case("all/dataset", "--append")
    write(f"all/dataset/{JOURNAL}", journal([], ["k=b/0.parquet"]))
    assert ok("convert all/ a.parquet")["rows_written"] == 2
    fails("convert all/dataset/k=b/ b.parquet", "no files")
    write(f"all/dataset/{JOURNAL}", journal([], ["../../new.csv"]))
    fails("convert new.csv all/dataset/ --partition-by k --append", "damaged")
