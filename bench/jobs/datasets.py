"""Writing and compacting hive datasets. Every contestant writes zstd and leaves the keys out of its files."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench.harness import MB, Call, Comparison, compare, made

ORDER = ["igs", "system", "satellite", "obs_code", "timestamp"]
BY_DAY = ["--partition-by", "year(timestamp),month(timestamp),day(timestamp)", "--sort", ",".join(ORDER)]
PEERS = {"Polars": "polars", "DuckDB": "duckdb", "pyarrow": "pyarrow"}


def peers(function: str, source: Path, *arguments: object) -> dict[str, Callable[[Path], Call]]:
    def call(module: str, output: Path) -> Call:
        return Call(f"peers.{module}.{function}", [source, output, *arguments])

    return {name: partial(call, module) for name, module in PEERS.items()}


def observations(is_shuffled: bool = False) -> Path:
    return made(f"gnss{'-shuffled' * is_shuffled}.arrow", "makers.gnss.stream", 10_000_000, is_shuffled)


def small_files() -> Path:
    return made("gnss-small", "makers.gnss.small_files", 10_000, 500)


def sorted_by_day(is_shuffled: bool, rounds: int) -> bool:
    source = observations(is_shuffled)
    job = Comparison(
        title=f"Sorted hive write: 10M GNSS rows{', shuffled' * is_shuffled}",
        ours=lambda output: ["convert", str(source), str(output), *BY_DAY],
        peers=peers("write_days", source, ORDER),
        ratio=2.5,
        most_rss=1000 * MB,
        agree=lambda ours, theirs: Call("agreement.same_dataset", [ours, theirs, ORDER]),
    )
    return compare(job, rounds)[0]


def many_keys(rounds: int) -> bool:
    source = made("gnss-cells.parquet", "makers.gnss.scattered", 5_000_000, 5000)
    job = Comparison(
        title="Hive write: 5M rows with 5,000 keys in random order",
        ours=lambda output: ["convert", str(source), str(output), "--partition-by", "cell"],
        peers=peers("write_by", source, "cell"),
        ratio=1,
        most_rss=1000 * MB,
        agree=lambda ours, theirs: Call("agreement.same_dataset", [ours, theirs, ORDER]),
    )
    return compare(job, rounds)[0]


def compaction(rounds: int) -> bool:
    source = small_files()
    job = Comparison(
        title="Compacting 10,000 files of 500 rows, whose schemas differ",
        ours=lambda output: ["convert", str(source), str(output)],
        peers=peers("compact", source),
        ratio=1,
        most_rss=256 * MB,
        agree=lambda ours, theirs: Call("agreement.same_dataset", [ours, theirs, ORDER]),
    )
    return compare(job, rounds)[0]


JOBS: dict[str, Callable[[int], bool]] = {
    "hive": partial(sorted_by_day, False),
    "hive-shuffled": partial(sorted_by_day, True),
    "hive-keys": many_keys,
    "compact": compaction,
}
