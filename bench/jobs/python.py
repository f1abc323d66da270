"""The Python package. Its times leave out Python's start and the imports, as the peers' do."""

import random
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.harness import DATA, MB, ROOT, Call, Run, made, marquet, take_turns, timed, verdict
from bench.jobs import datasets, layout, remote, stac, text

DAYS, STATIONS = 7, 10


def call(function: str, *arguments: object, environment: dict[str, str] | None = None) -> Run:
    return timed(Call(function, arguments), environment)


def race(title: str, rounds: int, *contestants: Callable[[Path], Run]) -> tuple[Run, Run]:
    """The median run of ours, and of the other."""
    with tempfile.TemporaryDirectory(dir=DATA) as scratch:
        named = dict(zip(["ours", "other"], contestants, strict=True))
        ours, other = take_turns(named, {}, dict.fromkeys(named, Path(scratch) / "out.parquet"), rounds).values()
    figures = "".join(f"{run.seconds:9.3f} s{run.peak_rss / MB:6.0f} MB" for run in (ours, other))
    print(f"  {title:22}{figures}{other.seconds / ours.seconds:7.2f}x")
    return ours, other


def against_command(rounds: int) -> bool:
    def is_close(title: str, command: str, source: object, environment: Any = None, **options: str) -> bool:
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        ours, other = race(
            title,
            rounds,
            lambda output: call("package.run", command, source, output, *flags, environment=environment),
            lambda output: marquet([command, source, output, *flags], environment),
        )
        return ours.seconds <= 1.1 * other.seconds

    print("\nThrough Python, and through the command")
    days = "year(timestamp),month(timestamp),day(timestamp)"
    close = [
        is_close("100 rows", "convert", made("assets-100.csv", "makers.text.assets", 100)),
        is_close("TSV.gz", "convert", text.gzipped_assets(), encoding="latin-1"),
        is_close("CSV", "convert", text.assets()),
        is_close("prepare", "prepare", layout.layer("footprints", layout.ROWS["footprints"])),
        is_close("hive", "convert", datasets.observations(), partition_by=days, sort=",".join(datasets.ORDER)),
        is_close("STAC", "convert", stac.items(stac.ITEMS)),
    ]
    with national() as environment:
        for title, box in [("county", remote.COUNTY), ("region", remote.REGION)]:
            options = {"bbox": ",".join(map(str, box)), "columns": ",".join(remote.COLUMNS)}
            close.append(is_close(title, "convert", "s3://national/marquet/", environment, **options))
    return verdict("each within 10% of the command", all(close))


def national() -> Any:
    return remote.store(lambda: Call("makers.upload.folder", [remote.national(), "national"]))


def frames(rounds: int) -> bool:
    def is_twice(title: str, url: str, box: tuple[float, ...], environment: dict[str, str] | None) -> bool:
        ours, other = race(
            title,
            rounds,
            lambda _: call("frames.ours", url, box, remote.COLUMNS, environment=environment),
            lambda _: call("frames.of_geopandas", url, box, remote.COLUMNS, environment=environment),
        )
        # GeoPandas stops at the covering, so it may have a few rows more.
        is_same = ours.printed["result"] <= other.printed["result"] <= 1.0001 * ours.printed["result"]
        return is_same and other.seconds >= 2 * ours.seconds

    print("\nInto a GeoDataFrame, and with geopandas.read_parquet")
    with national() as environment:
        places = [("S3", "s3://national/marquet/", environment), ("disk", f"{DATA}/national/marquet", None)]
        verdicts = [
            is_twice(f"{title} on {place}", url, box, settings)
            for place, url, settings in places
            for title, box in [("county", remote.COUNTY), ("region", remote.REGION)]
        ]
    return verdict("the same rows at 2x", all(verdicts))


def earthscope(rounds: int) -> bool:
    week = made("gnss-week", "makers.gnss.station_days", STATIONS, DAYS)
    print("\nA week of GNSS observations without the SDK's fetching, and the pyarrow loop")
    ours, other = race(
        "35M rows",
        rounds,
        lambda output: call("downloads.from_files", week, output, STATIONS, DAYS, False),
        lambda output: call("downloads.from_files", week, output, STATIONS, DAYS, True),
    )
    return verdict("3x, in less memory", other.seconds >= 3 * ours.seconds and ours.peak_rss < other.peak_rss)


def killed_download(_: int) -> bool:
    week, rng = made("gnss-week", "makers.gnss.station_days", STATIONS, DAYS), random.Random(1)
    print("\nThe same week through the SDK, killed at random moments")
    with tempfile.TemporaryDirectory(dir=DATA) as output:
        arguments = (week, output, STATIONS, DAYS)
        for _ in range(5):
            with subprocess.Popen(Call("downloads.from_server", arguments).command(), cwd=ROOT) as process:
                time.sleep(rng.uniform(2, 6))
                process.kill()
            print(f"  killed with {len(list(Path(output).glob('year=*/*/*/*.parquet')))} days published")
        call("downloads.from_server", *arguments)
        rows = call("downloads.rows_if_same", *arguments).printed["result"]
    return verdict(f"the rows of fetch(): {rows:,}", rows > 0)


JOBS = {"python": against_command, "frames": frames, "earthscope": earthscope, "earthscope-killed": killed_download}
