"""Delimited text to Parquet. No geometry is written, as the peers write none."""

import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench.harness import DATA, MB, Call, Comparison, compare, made, marquet, verdict

ROWS = 2_000_000
PEERS = {"DuckDB": "duckdb", "Polars": "polars", "pyarrow": "pyarrow"}


def convert(title: str, source: Path, ratio: float, rounds: int, encoding: str = "utf-8") -> bool:
    def peer(module: str, level: int | None, output: Path) -> Call:
        return Call(f"peers.{module}.convert_text", [source, output, encoding, level])

    # pyarrow's default level is 1; the others' is 3, and they are faster at 1.
    peers: dict[str, Callable[[Path], Call]] = {name: partial(peer, module, None) for name, module in PEERS.items()}
    peers |= {f"{name}, zstd 1": partial(peer, PEERS[name], 1) for name in ["DuckDB", "Polars"]}
    job = Comparison(
        title=f"{title} ({source.stat().st_size / MB:.0f} MB)",
        ours=lambda output: ["convert", str(source), str(output), "--encoding", encoding, "--no-geometry"],
        peers=peers,
        ratio=ratio,
        most_rss=256 * MB,
    )
    return compare(job, rounds)[0]


def assets() -> Path:
    return made("assets.csv", "makers.text.assets", ROWS)


def tsv_gz(rounds: int) -> bool:
    source = made("assets.tsv.gz", "makers.text.assets", ROWS)
    return convert("TSV.gz, latin-1: 2M rows, 18 mixed columns", source, 3, rounds, "latin-1")


def csv(rounds: int) -> bool:
    return convert("CSV: 2M rows, 18 mixed columns", assets(), 2, rounds)


def narrow(rounds: int) -> bool:
    return convert("Narrow: 10M rows, 4 numbers", made("narrow.csv", "makers.text.narrow", 10_000_000), 1, rounds)


def quoted(rounds: int) -> bool:
    return convert("Long quoted text: 200,000 rows", made("quoted.csv", "makers.text.quoted", 200_000), 1, rounds)


def wide(rounds: int) -> bool:
    return convert("Wide: 50,000 rows, 1,000 columns", made("wide.csv", "makers.text.wide", 50_000), 1, rounds)


def alone(source: Path, rounds: int) -> tuple[float, int]:
    runs = []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory(dir=DATA) as scratch:
            runs.append(marquet(["convert", source, Path(scratch) / "out.parquet", "--no-geometry"]))
    seconds, peak = statistics.median(run.seconds for run in runs), max(run.peak_rss for run in runs)
    print(f"  {runs[0].printed['rows_written']:>12,} rows{seconds:10.4f} s{peak / MB:6.0f} MB")
    return seconds, peak


def scale(rounds: int) -> bool:
    small = made("assets-100.csv", "makers.text.assets", 100)
    large = made("assets-x10.csv", "makers.text.repeated", assets(), 10)
    print("\nCSV by size")
    tiny, once, tenfold = alone(small, 10 * rounds), alone(assets(), rounds), alone(large, rounds)
    verdicts = [
        verdict("100 rows in under 20 ms", tiny[0] < 0.02),
        verdict("ten times the rows in at most 11 times as long", tenfold[0] <= 11 * once[0]),
        verdict("ten times the rows in at most 20% more memory", tenfold[1] <= 1.2 * once[1]),
    ]
    return all(verdicts)


JOBS = {"tsv-gz": tsv_gz, "csv": csv, "narrow": narrow, "quoted": quoted, "wide": wide, "scale": scale}
