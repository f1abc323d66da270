"""Map tiles from zoom 0 to 14. The peers need lon/lat in spatial order, so that is what all contestants get."""

import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench.harness import DATA, MARQUET, MB, PEERS_PYTHON, Call, Comparison, compare, made, measure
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


JOBS: dict[str, Callable[[int], bool]] = {f"tiles-{kind}": partial(tiles, kind) for kind in ROWS}
