import argparse

from bench.jobs import dask, datasets, layout, python, readers, remote, stac, text, tiles, vector

JOBS = text.JOBS | remote.JOBS | layout.JOBS | datasets.JOBS | stac.JOBS | tiles.JOBS | vector.JOBS | python.JOBS
JOBS |= dask.JOBS | readers.JOBS

parser = argparse.ArgumentParser(prog="bench/run", description="Exits with 1 if a target is missed.")
parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)}; by default all")
parser.add_argument("--rounds", type=int, default=5, help="runs of each contestant, of which the median counts")
arguments = parser.parse_args()
if unknown := set(arguments.jobs) - set(JOBS):
    parser.error(f"no such job: {', '.join(unknown)}")
missed = [name for name in arguments.jobs or JOBS if not JOBS[name](arguments.rounds)]
print(f"\nmissed: {', '.join(missed)}" if missed else "\nall targets met")
raise SystemExit(bool(missed))
