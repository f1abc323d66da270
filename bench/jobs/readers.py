"""Our output in tools that are too large for the tests."""

import subprocess
import tempfile
from pathlib import Path

from bench.harness import DATA, PEERS_PYTHON, ROOT, Call, marquet, measure, verdict
from bench.jobs import datasets, stac, text
from bench.jobs.layout import layer
from bench.makers import outputs


def readers(_: int) -> bool:
    print("\nA prepared file in other tools")
    with tempfile.TemporaryDirectory(dir=DATA) as scratch:
        path, rows = Path(scratch) / "prepared.parquet", 500_000
        marquet(["prepare", layer("footprints", rows), path])
        calls = {
            name: Call(f"peers.{name}.accept", [path, rows], PEERS_PYTHON) for name in ["gpio", "gdal", "tylertoo"]
        }
        codes = {
            name: subprocess.run(call.command(), cwd=ROOT, stdout=subprocess.DEVNULL) for name, call in calls.items()
        }
    return all([verdict(f"{name} accepts it", result.returncode == 0) for name, result in codes.items()])


def spark(_: int) -> bool:
    print("\nParquet output in Spark 3.5, which needs Java, and has no GEOMETRY type and no brotli")
    kinds = [kind for kind in outputs.KINDS if kind not in ("2.0.parquet", "brotli.parquet")]
    footprints, gnss = layer("footprints", 500_000), datasets.observations()
    jobs: dict[str, list[object]] = {
        "text.parquet": ["convert", text.assets()],
        "prepared.parquet": ["prepare", footprints],
        "stac.parquet": ["convert", stac.items(stac.ITEMS)],
        "collections/": ["convert", stac.items(stac.ITEMS), "--partition-by", "collection"],
        "hive/": ["convert", gnss, "--partition-by", "year(timestamp),day(timestamp)", "--sort", "igs,timestamp"],
    }
    with tempfile.TemporaryDirectory(dir=DATA) as scratch:
        paths = [f"{scratch}/{name}" for name in jobs]
        runs = [marquet([*job[:2], path, *job[2:]]) for job, path in zip(jobs.values(), paths, strict=True)]
        outputs.make(f"{scratch}/kinds")
        paths += [f"{scratch}/kinds/{kind}" for kind in kinds]
        read = measure(Call("peers.spark.rows", [paths], PEERS_PYTHON).command()).printed["result"]
    written: object = [run.printed["rows_written"] for run in runs] + [outputs.ROWS] * len(kinds)
    return verdict(f"every row of {', '.join([*jobs, *kinds])}", read == written)


JOBS = {"readers": readers, "spark": spark}
