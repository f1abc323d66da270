"""Map tiles from zoom 0 to 14. The peers need lon/lat in spatial order, so that is what all contestants get."""

import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench.harness import DATA, MARQUET, MB, PEERS_PYTHON, Call, Comparison, compare, made, marquet, measure, verdict
from bench.jobs.layout import layer

ROWS = {"footprints": 500_000, "points": 2_000_000, "roads": 300_000, "districts": 3000}
MAX_ZOOM = 14


def prepared(kind: str, extension: str) -> Path:
    path, rows = DATA / f"{kind}-prepared.{extension}", ROWS[kind]
    if not path.exists():
        is_drawn = kind in ("roads", "districts")
        source = made(f"{kind}-{rows}.parquet", "makers.shapes.drawn", kind, rows) if is_drawn else layer(kind, rows)
        subprocess.run([MARQUET, "prepare", source, path, "--quiet"], check=True)
    return path


def tiles(kind: str, rounds: int) -> bool:
    source, lines = prepared(kind, "parquet"), prepared(kind, "geojsonl")
    job = Comparison(
        title=f"PMTiles, zooms 0 to {MAX_ZOOM}: {ROWS[kind]:,} {kind}",
        ours=lambda output: ["tiles", str(source), str(output), "--max-zoom", str(MAX_ZOOM)],
        peers={
            "tylertoo": lambda output: Call("peers.tylertoo.tiles", [source, output, MAX_ZOOM], PEERS_PYTHON),
            "tippecanoe": lambda output: Call("peers.tippecanoe.tiles", [lines, output, MAX_ZOOM], PEERS_PYTHON),
        },
        ratio=2,
        most_rss=400 * MB,
        agree=lambda ours, theirs: Call("archives.same_top_zoom", [ours, theirs]),
        extension="pmtiles",
        size=lambda path: int(measure(Call("archives.top_zoom_bytes", [path]).command()).printed["result"]),
    )
    return compare(job, rounds)[0]


def beyond_memory(_: int) -> bool:
    print("\nTiles from unsorted footprints in UTM, with --memory 512MB")
    for rows in [ROWS["footprints"], 10 * ROWS["footprints"]]:
        with tempfile.TemporaryDirectory(dir=DATA) as scratch:
            output = Path(scratch) / "out.pmtiles"
            run = marquet(["tiles", layer("footprints", rows), output, "--max-zoom", MAX_ZOOM, "--memory", "512MB"])
        print(f"  {rows:>12,} rows{run.seconds:8.2f} s{run.peak_rss / MB:6.0f} MB")
    return verdict("within --memory", run.peak_rss < 512 * MB)


JOBS: dict[str, Callable[[int], bool]] = {f"tiles-{kind}": partial(tiles, kind) for kind in ROWS}
JOBS["tiles-beyond-memory"] = beyond_memory
