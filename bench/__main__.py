import argparse
import fnmatch
from pathlib import Path

from bench import ratios
from bench.jobs import dask, datasets, formats, layout, python, readers, remote, stac, tenfold, text, tiles, vector

JOBS = text.JOBS | remote.JOBS | layout.JOBS | datasets.JOBS | stac.JOBS | tiles.JOBS | vector.JOBS | python.JOBS
JOBS |= dask.JOBS | readers.JOBS | formats.JOBS | tenfold.JOBS

parser = argparse.ArgumentParser(prog="bench/run", description="Exits with 1 if a target is missed.")
parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)}, or a pattern; by default all")
parser.add_argument("--rounds", type=int, default=5, help="runs of each contestant, of which the median counts")
parser.add_argument("--chart", type=Path, metavar="SVG", help="also draw the latest ratios of all jobs")
arguments = parser.parse_args()
if unknown := [pattern for pattern in arguments.jobs if not fnmatch.filter(JOBS, pattern)]:
    parser.error(f"no such job: {', '.join(unknown)}")
names = [name for pattern in arguments.jobs or ["*"] for name in fnmatch.filter(JOBS, pattern)]
missed = [name for name in names if not JOBS[name](arguments.rounds)]
print(f"\n{ratios.table()}")
if arguments.chart:
    arguments.chart.write_text(ratios.chart())
print(f"\nmissed: {', '.join(missed)}" if missed else "\nall targets met")
raise SystemExit(bool(missed))
