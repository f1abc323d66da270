"""Boxes out of a dataset on MinIO, behind a relay that adds 30 ms to each request."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from bench import servers
from bench.harness import DATA, MB, PEERS_PYTHON, ROOT, Call, Comparison, compare, made, marquet, verdict

DELAY = 0.03
COLUMNS = ["asset_id", "technology", "capacity_mw"]
COUNTY = (-122.5, 37.6, -121.9, 38.1)
REGION = (-112.0, 31.0, -82.0, 43.5)


def national() -> Path:
    return made("national", "makers.national.dataset", 4_000_000)


@contextlib.contextmanager
def store(fill: Callable[[], Call]) -> Iterator[dict[str, str]]:
    """Yields the environment in which a freshly filled store is reached through the relay."""
    with tempfile.TemporaryDirectory(dir=DATA) as directory, servers.minio(Path(directory)) as endpoint:
        fill().run(servers.s3_environment(endpoint))
        with contextlib.closing(servers.Relay(endpoint, DELAY)) as relay:
            yield servers.s3_environment(relay.endpoint)


def extract(title: str, box: tuple[float, ...], most_rss: int, most_share: float, rounds: int) -> bool:
    source, verdicts = national(), []

    def ours(url: str, output: Path) -> list[str]:
        return ["extract", url, str(output), "--bbox", ",".join(map(str, box)), "--columns", ",".join(COLUMNS)]

    def peer(function: str, python: Path | None, url: str, output: Path) -> Call:
        return Call(f"peers.{function}", [url, output, box, COLUMNS], python)

    with store(lambda: Call("makers.upload.folder", [source, "national"])) as environment:
        for writer in ["marquet", "pyarrow", "duckdb"]:
            url, size = f"s3://national/{writer}/", sum(path.stat().st_size for path in (source / writer).iterdir())
            job = Comparison(
                title=f"{title} from 48 files written by {writer} ({size / MB:.0f} MB)",
                ours=partial(ours, url),
                peers={
                    "DuckDB 1.5": partial(peer, "duckdb_spatial.extract", PEERS_PYTHON, url),
                    "SedonaDB": partial(peer, "sedona.extract", PEERS_PYTHON, url),
                    "Polars": partial(peer, "polars.extract", None, url),
                },
                ratio=2,
                most_rss=most_rss,
                agree=lambda ours, theirs: Call("agreement.same_rows", [ours, theirs, [*COLUMNS, "geometry"]]),
                environment=environment,
            )
            holds, run = compare(job, rounds)
            moved, rows, requests = (run.printed[name] for name in ["bytes_read", "rows_written", "requests"])
            claim = f"under {most_share:.0%} of the bytes: {moved / size:.2%}, {requests} requests, {rows:,} rows out"
            verdicts += [holds, verdict(claim, moved < most_share * size)]
    return all(verdicts)


def county(rounds: int) -> bool:
    return extract("A county", COUNTY, 64 * MB, 0.01, rounds)


def region(rounds: int) -> bool:
    return extract("A region", REGION, 256 * MB, 0.2, rounds)


def many_files(_: int) -> bool:
    small = DATA / "small.parquet"
    marquet(["convert", ROOT / "examples/sites.tsv", small, "--encoding", "latin-1", "--xy", "lon,lat", "--overwrite"])
    limits = ["--memory", "128MB", "--max-requests", "64"]
    print(f"\nPlanning a box over many small files, with {' '.join(limits)}")
    with store(lambda: Call("makers.upload.copies", [small, "many", 10_000])) as environment:
        plan = ["-", "--explain", "--bbox", "-100,30,-90,40", *limits]
        tenth, whole = (
            marquet(["extract", url, *plan], environment) for url in ["s3://many/thousand=0/", "s3://many/"]
        )
    for run in (tenth, whole):
        files, requests = run.printed["files_total"], run.printed["requests"]
        print(f"  {files:>7,} files{run.seconds:8.2f} s{run.peak_rss / MB:6.0f} MB{requests:>8,} requests")
    linear = verdict("ten times the files in at most 12 times as long", whole.seconds <= 12 * tenth.seconds)
    return verdict("within --memory", whole.peak_rss < 128 * MB) and linear


JOBS = {"county": county, "region": region, "many-files": many_files}
