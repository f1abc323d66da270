"""Delimited text to Parquet. No geometry is written, as the peers write none."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench.harness import DATA, MB, Call, Comparison, compare, made, marquet, median_of, verdict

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


def gzipped_assets() -> Path:
    return made("assets.tsv.gz", "makers.text.assets", ROWS)


def tsv_gz(rounds: int) -> bool:
    return convert("TSV.gz, latin-1: 2M rows, 18 mixed columns", gzipped_assets(), 3, rounds, "latin-1")


def csv(rounds: int) -> bool:
    return convert("CSV: 2M rows, 18 mixed columns", assets(), 2, rounds)


def narrow(rounds: int) -> bool:
    return convert("Narrow: 10M rows, 4 numbers", made("narrow.csv", "makers.text.narrow", 10_000_000), 1, rounds)


def quoted(rounds: int) -> bool:
    return convert("Long quoted text: 200,000 rows", made("quoted.csv", "makers.text.quoted", 200_000), 1, rounds)


def wide(rounds: int) -> bool:
    return convert("Wide: 50,000 rows, 1,000 columns", made("wide.csv", "makers.text.wide", 50_000), 1, rounds)


def start_up(rounds: int) -> bool:
    with tempfile.TemporaryDirectory(dir=DATA) as scratch:
        line = ["convert", made("assets-100.csv", "makers.text.assets", 100), f"{scratch}/out.parquet", "--overwrite"]
        seconds = median_of([marquet(line) for _ in range(10 * rounds)]).seconds
    return verdict(f"100 rows in under 20 ms: {1000 * seconds:.1f}", seconds < 0.02)


JOBS = {"tsv-gz": tsv_gz, "csv": csv, "narrow": narrow, "quoted": quoted, "wide": wide, "start-up": start_up}
