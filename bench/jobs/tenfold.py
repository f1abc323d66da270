"""Each main job at ten times its size: within --memory, in time that grows as the input does, also on 32 threads."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench.harness import DATA, MARQUET, MB, Call, Run, marquet, remove, verdict
from bench.jobs import datasets, remote, stac, text, tiles, vector
from bench.jobs.layout import layer
from bench.serial import busiest_share

# The default on a machine with 8 GiB or more, and the least setting that starts 32 workers.
DEFAULT_MB, MANY_THREADS_MB = 2147, 1280


def linked(source: Path, folder: Path) -> Path:
    for copy in range(10):
        shutil.copytree(source if source.is_dir() else source.parent, folder / str(copy), copy_function=os.link)
    return folder


def joined(source: Path, folder: Path) -> Path:
    marquet(["convert", *[source] * 10, folder / source.name])
    return folder / source.name


def remade(function: str, *arguments: object) -> Callable[[Path, Path], Path]:
    def larger(source: Path, folder: Path) -> Path:
        Call(f"makers.larger.{function}", [folder / source.name, source, *arguments]).run()
        return folder / source.name

    return larger


@dataclass(frozen=True)
class Scaled:
    source: Callable[[], Path]
    # Makes the larger input of the smaller, in an empty folder.
    larger: Callable[[Path, Path], Path]
    line: Sequence[str] = ("convert",)
    output: str = "out.parquet"
    is_remote: bool = False
    times: int = 10
    # Of the time, for ten times the input. A sort that no longer fits in memory writes its rows once more.
    most_growth: float = 16
    # Under the default memory: the most that the larger input may take, given what the smaller took.
    most_rss: Callable[[int], float] | None = None


def scale(name: str, job: Scaled, _: int) -> bool:
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=DATA)))
        (inputs := scratch / "in").mkdir()
        (inputs / "large").mkdir()
        sources: list[Path | str] = [small := job.source(), large := job.larger(small, inputs / "large")]
        environment = {}
        if job.is_remote:
            (shutil.copytree if small.is_dir() else shutil.copy)(small, inputs / small.name)
            environment = stack.enter_context(remote.store(lambda: Call("makers.upload.folder", [inputs, "scaled"])))
            sources = [f"s3://scaled/{small.name}", f"s3://scaled/{large.relative_to(inputs)}"]
        lines = [[job.line[0], source, scratch / job.output, *job.line[1:]] for source in sources]

        def run(line: list[Path | str], *flags: object) -> Run:
            remove(scratch / job.output)
            return marquet([*line, *flags], environment)

        print(f"\n{name}, and {job.times} times its input")
        verdicts = []
        for flags, limit in [([], DEFAULT_MB), (["--memory", "256MB"], 256)]:
            once, often = (run(line, *flags) for line in lines)
            growth, peak = often.seconds / once.seconds, max(once.peak_rss, often.peak_rss) // MB
            claim = f"{often.seconds:.1f} s, {growth:.1f} times as long, in {peak} of {limit} MB"
            is_whole = often.printed["rows_written"] == job.times * once.printed["rows_written"]
            verdicts.append(verdict(claim, is_whole and peak < limit and growth <= job.most_growth * job.times / 10))
            if job.most_rss and not flags:
                claim = f"{often.peak_rss // MB} MB against {once.peak_rss // MB} at the usual size"
                verdicts.append(verdict(claim, often.peak_rss < job.most_rss(once.peak_rss)))
        for line, limit in zip(lines, [256, MANY_THREADS_MB], strict=True):
            peak = run(line, "--threads", 32, "--memory", f"{limit}MB").peak_rss // MB
            verdicts.append(verdict(f"--threads 32 in {peak} of {limit} MB", peak < limit))
        remove(scratch / job.output)
        thread, share = busiest_share([MARQUET, *lines[0], "--threads", 16, "--quiet"], os.environ | environment)
        print(f"         serial share {share:.0%}, on the thread {thread}")
    return all(verdicts)


def box(corners: Sequence[float]) -> list[str]:
    return ["extract", "--bbox", ",".join(map(str, corners)), "--columns", ",".join(remote.COLUMNS)]


def national() -> Path:
    return remote.national() / "marquet"


footprints = partial(layer, "footprints", 2_000_000)
items = partial(stac.items, stac.ITEMS)
LATIN = ["convert", "--encoding", "latin-1"]
SCALED = {
    "tsv-gz": Scaled(text.gzipped_assets, remade("gzipped", 10), LATIN),
    "4-gib": Scaled(text.gzipped_assets, remade("gzipped", 27), LATIN, is_remote=True, times=27),
    "csv": Scaled(text.assets, remade("repeated", 10, True), most_growth=11, most_rss=lambda rss: 1.2 * rss),
    "county": Scaled(national, linked, box(remote.COUNTY), is_remote=True),
    "region": Scaled(national, linked, box(remote.REGION), is_remote=True),
    "sort": Scaled(footprints, joined, ["convert", "--sort", "hilbert"]),
    "prepare": Scaled(footprints, joined, ["prepare"]),
    "hive": Scaled(datasets.observations, joined, ["convert", *datasets.BY_DAY], "days"),
    "compact": Scaled(datasets.small_files, linked),
    "stac": Scaled(items, remade("repeated", 10, False), most_rss=lambda rss: min(1.25 * rss, 300 * MB)),
    "stac-back": Scaled(lambda: stac.converted("items.parquet", "convert", items()), joined, output="out.ndjson"),
    "geojson": Scaled(stac.feature_collection, joined),
    "tiles": Scaled(
        partial(layer, "footprints", tiles.ROWS["footprints"]),
        lambda *_: layer("footprints", 10 * tiles.ROWS["footprints"]),
        ["tiles", "--max-zoom", str(tiles.MAX_ZOOM)],
        "out.pmtiles",
    ),
}
SCALED |= {name: Scaled(partial(vector.exported, name), linked) for name in ["shp", "gpkg", "fgb"]}
JOBS: dict[str, Callable[[int], bool]] = {f"tenfold-{name}": partial(scale, name, job) for name, job in SCALED.items()}
