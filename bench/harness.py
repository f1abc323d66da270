"""Times marquet beside its peers. It imports no data library, since a child's peak RSS starts from its parent's."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from bench.ratios import Ratio, record

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT / "bench" / "data"
MARQUET = str(ROOT / "target" / "release" / "marquet")
PEERS_PYTHON = ROOT / ".tools" / "peers" / "bin" / "python"
MB = 1_000_000
# A peer that is this many times slower than the best is not run again.
HOPELESS = 2.0
# The size of a smaller output is mostly that of its footer, and is not judged.
SMALL_OUTPUT = 30_000


@dataclass(frozen=True)
class Call:
    """A function of this package, run in a process of its own."""

    function: str
    arguments: Sequence[object] = ()
    python: Path | None = None

    def command(self) -> list[str]:
        return [
            str(self.python or sys.executable),
            "-m",
            "bench.call",
            self.function,
            json.dumps(list(self.arguments), default=str),
        ]

    def run(self, environment: dict[str, str] | None = None) -> None:
        subprocess.run(
            self.command(), check=True, cwd=ROOT, stdout=subprocess.DEVNULL, env=os.environ | (environment or {})
        )


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_rss: int
    printed: dict[str, float]


@dataclass(frozen=True)
class Comparison:
    """One job. Each contestant is given the path to write to."""

    title: str
    ours: Callable[[Path], list[str]]
    peers: dict[str, Callable[[Path], Call]]
    ratio: float
    most_rss: int
    # `None` for a job that writes nothing.
    agree: Callable[[Path, Path], Call] | None = lambda ours, theirs: Call("agreement.same_table", [ours, theirs])
    environment: dict[str, str] = field(default_factory=dict)
    extension: str = "parquet"
    # The size of the part of an output that all contestants write alike, if that is not all of it.
    size: Callable[[Path], int] | None = None
    # The same job is also run through the package, and must meet the ratio too.
    in_python: bool = False


Contestants = dict[str, Callable[[Path], Run]]


def made(name: str, function: str, *arguments: object) -> Path:
    """The input of this name, which `function` makes from a fixed seed if it is not there yet."""
    path = DATA / name
    if not path.exists():
        print(f"making {name}", file=sys.stderr)
        DATA.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=DATA) as scratch:
            Call(function, [Path(scratch) / name, *arguments]).run()
            (Path(scratch) / name).rename(path)
    return path


def measure(command: Sequence[object], environment: dict[str, str] | None = None) -> Run:
    """The whole process's time, and the JSON object that it prints last."""
    # Writes that an earlier run left to the kernel must not be billed to this one.
    os.sync()
    start = time.perf_counter()
    words = [str(word) for word in command]
    with subprocess.Popen(words, cwd=ROOT, stdout=subprocess.PIPE, env=os.environ | (environment or {})) as child:
        assert child.stdout is not None
        printed = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
    if status != 0:
        raise SystemExit(f"failed: {' '.join(words)}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Run(seconds, peak, json.loads(printed.splitlines()[-1]))


def marquet(arguments: Sequence[object], environment: dict[str, str] | None = None) -> Run:
    return measure([MARQUET, *arguments, "--json"], environment)


def verdict(claim: str, holds: bool) -> bool:
    print(f"  {'met   ' if holds else 'MISSED'} {claim}")
    return holds


def remove(output: Path) -> None:
    shutil.rmtree(output) if output.is_dir() else output.unlink(missing_ok=True)


def size_of(output: Path) -> int:
    return sum(path.stat().st_size for path in [output, *output.rglob("*")] if path.is_file())


def timed(call: Call, environment: dict[str, str] | None = None) -> Run:
    """A call's time, which leaves out the interpreter's start and its imports."""
    run = measure(call.command(), environment)
    return Run(run.printed["seconds"], run.peak_rss, run.printed)


def median_of(runs: Sequence[Run]) -> Run:
    """The median time, with the highest peak."""
    return Run(statistics.median(run.seconds for run in runs), max(run.peak_rss for run in runs), runs[-1].printed)


def take_turns(ours: Contestants, peers: Contestants, outputs: dict[str, Path], rounds: int) -> dict[str, Run]:
    runs: dict[str, list[Run]] = {name: [] for name in ours | peers}
    for _ in range(rounds):
        best = min((run.seconds for name in peers for run in runs[name]), default=0.0)
        for name, contestant in (ours | peers).items():
            if name in ours or not runs[name] or runs[name][0].seconds < HOPELESS * best:
                remove(outputs[name])
                runs[name].append(contestant(outputs[name]))
    return {name: median_of(own) for name, own in runs.items()}


def run_peer(peer: Callable[[Path], Call], environment: dict[str, str], output: Path) -> Run:
    return timed(peer(output), environment)


def compare(job: Comparison, rounds: int) -> tuple[bool, Run]:
    """Runs everyone in turn for some rounds, prints medians, and returns whether the targets hold and our run."""
    ours: Contestants = {"marquet": lambda output: marquet(job.ours(output), job.environment)}
    if job.in_python:
        ours["marquet in Python"] = lambda output: timed(Call("package.run", job.ours(output)), job.environment)
    peers: Contestants = {name: partial(run_peer, peer, job.environment) for name, peer in job.peers.items()}
    with tempfile.TemporaryDirectory(dir=DATA) as scratch:
        outputs = {name: Path(scratch) / f"out{index}.{job.extension}" for index, name in enumerate(ours | peers)}
        runs = take_turns(ours, peers, outputs, rounds)
        if job.agree:
            for name in peers:
                job.agree(outputs["marquet"], outputs[name]).run()
        sizes = {name: size_of(path) for name, path in outputs.items()}
        alike = {name: job.size(path) for name, path in outputs.items()} if job.size else sizes
    print(f"\n{job.title}\n  {'':22}{'seconds':>9}{'ratio':>8}{'peak RSS':>11}{'output':>12}")
    for name, run in runs.items():
        ratio = run.seconds / runs["marquet"].seconds
        print(f"  {name:22}{run.seconds:9.4f}{ratio:7.2f}x{run.peak_rss / MB:8.0f} MB{sizes[name] / MB:9.2f} MB")
    fastest = min(peers, key=lambda name: runs[name].seconds)
    ratios = [runs[fastest].seconds / runs[name].seconds for name in ours]
    record(Ratio(job.title, runs["marquet"].seconds, fastest, ratios, job.ratio))
    verdicts = [
        verdict(f"{job.ratio:g}x the speed of {fastest}", min(ratios) >= job.ratio),
        verdict(f"under {job.most_rss // MB} MB", runs["marquet"].peak_rss < job.most_rss),
    ]
    if alike["marquet"] > SMALL_OUTPUT:
        growth = alike["marquet"] / alike[fastest]
        claim = f"the same content at most 10% larger than from {fastest}: {growth:.2f}x"
        verdicts.append(verdict(claim, growth <= 1.1))
    return all(verdicts), runs["marquet"]
