"""Sorting and reprojecting GeoParquet. Every contestant writes zstd and a covering."""

import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench.harness import DATA, MB, PEERS_PYTHON, Call, Comparison, compare, made, marquet, measure, verdict

ROWS = {"footprints": 2_000_000, "points": 4_000_000, "polygons": 25_000}
PEERS = {"DuckDB 1.5": "duckdb_spatial", "SedonaDB": "sedona", "GDAL": "gdal", "gpio": "gpio"}


def layer(kind: str, rows: int) -> Path:
    return made(f"{kind}-{rows}.parquet", "makers.shapes.layer", kind, rows)


def rewrite(kind: str, reprojects: bool, rounds: int) -> bool:
    source = layer(kind, ROWS[kind])

    def peer(module: str, output: Path) -> Call:
        return Call(f"peers.{module}.sort", [source, output, reprojects], PEERS_PYTHON)

    # GDAL and gpio take many times as long as the others, so they run on the main input only.
    names = list(PEERS) if kind == "footprints" else list(PEERS)[:2]
    peers: dict[str, Callable[[Path], Call]] = {name: partial(peer, PEERS[name]) for name in names}
    job = Comparison(
        title=f"{'Reproject and sort' if reprojects else 'Hilbert sort'}: {ROWS[kind]:,} {kind}",
        ours=lambda output: ["prepare" if reprojects else "convert", str(source), str(output), "--sort", "hilbert"],
        peers=peers,
        ratio=2,
        most_rss=800 * MB,
        agree=lambda ours, theirs: Call("agreement.same_shapes", [ours, theirs]),
    )
    return compare(job, rounds)[0]


def pruning(_: int) -> bool:
    source = layer("footprints", ROWS["footprints"])
    print("\nShare of the groups that a small box meets")
    with tempfile.TemporaryDirectory(dir=DATA) as scratch:
        ours, theirs = Path(scratch) / "ours.parquet", Path(scratch) / "theirs.parquet"
        marquet(["prepare", source, ours])
        Call("peers.duckdb_spatial.sort", [source, theirs, True], PEERS_PYTHON).run()
        mine, duckdb = (measure(Call("agreement.share_read", [path]).command()) for path in (ours, theirs))
    shares = mine.printed["result"], duckdb.printed["result"]
    return verdict("as few as in DuckDB's order: {:.3%} against {:.3%}".format(*shares), shares[0] <= shares[1])


def beyond_memory(rounds: int) -> bool:
    print("\nprepare, on footprints")
    per_row, peak = [], 0
    for rows, flags in [(ROWS["footprints"], []), (20_000_000, ["--memory", "512MB"])]:
        with tempfile.TemporaryDirectory(dir=DATA) as scratch:
            line = ["prepare", layer("footprints", rows), Path(scratch) / "out.parquet", "--overwrite", *flags]
            runs = [marquet(line) for _ in range(rounds)]
        seconds, peak = statistics.median(run.seconds for run in runs), max(run.peak_rss for run in runs)
        per_row.append(seconds / rows)
        print(f"  {rows:>12,} rows{seconds:8.2f} s{peak / MB:6.0f} MB {' '.join(flags)}")
    ratio = per_row[1] / per_row[0]
    is_linear = verdict(f"at most 1.5 times the time per row: {ratio:.2f}", ratio <= 1.5)
    return verdict("within --memory", peak < 512 * MB) and is_linear


JOBS: dict[str, Callable[[int], bool]] = {
    f"{verb}-{kind}": partial(rewrite, kind, verb == "prepare") for kind in ROWS for verb in ["sort", "prepare"]
}
JOBS |= {"pruning": pruning, "beyond-memory": beyond_memory}
