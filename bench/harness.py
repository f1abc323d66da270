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
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT / "bench" / "data"
MARQUET = str(ROOT / "target" / "release" / "marquet")
PEERS_PYTHON = ROOT / ".tools" / "peers" / "bin" / "python"
MB = 1_000_000
# A peer that is this many times slower than the best is not run again.
HOPELESS = 2.0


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
    agree: Callable[[Path, Path], Call] = lambda ours, theirs: Call("agreement.same_table", [ours, theirs])
    environment: dict[str, str] = field(default_factory=dict)
    extension: str = "parquet"
    # The size of the part of an output that all contestants write alike, if that is not all of it.
    size: Callable[[Path], int] | None = None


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


def compare(job: Comparison, rounds: int) -> tuple[bool, Run]:
    """Runs everyone in turn for some rounds, prints medians, and returns whether the targets hold and our last run."""
    with tempfile.TemporaryDirectory(dir=DATA) as scratch:
        outputs = {
            name: Path(scratch) / f"{index}.{job.extension}" for index, name in enumerate(["marquet", *job.peers])
        }
        runs: dict[str, list[Run]] = {name: [] for name in outputs}
        for _ in range(rounds):
            remove(outputs["marquet"])
            runs["marquet"].append(marquet(job.ours(outputs["marquet"]), job.environment))
            best = min((run.seconds for name in job.peers for run in runs[name]), default=0.0)
            for name, peer in job.peers.items():
                if not runs[name] or runs[name][0].seconds < HOPELESS * best:
                    remove(outputs[name])
                    run = measure(peer(outputs[name]).command(), job.environment)
                    # A peer's time leaves out the interpreter's start and its imports.
                    runs[name].append(Run(run.printed["seconds"], run.peak_rss, run.printed))
        for name in job.peers:
            job.agree(outputs["marquet"], outputs[name]).run()
        sizes = {name: size_of(path) for name, path in outputs.items()}
        alike = {name: job.size(path) for name, path in outputs.items()} if job.size else sizes
    seconds = {name: statistics.median(run.seconds for run in runs[name]) for name in runs}
    peaks = {name: max(run.peak_rss for run in runs[name]) for name in runs}
    print(f"\n{job.title}\n  {'':22}{'seconds':>9}{'ratio':>8}{'peak RSS':>11}{'output':>12}")
    for name in runs:
        ratio = seconds[name] / seconds["marquet"]
        print(f"  {name:22}{seconds[name]:9.3f}{ratio:7.2f}x{peaks[name] / MB:8.0f} MB{sizes[name] / MB:9.2f} MB")
    fastest = min(job.peers, key=lambda name: seconds[name])
    verdicts = [
        verdict(f"{job.ratio:g}x the speed of {fastest}", seconds[fastest] >= job.ratio * seconds["marquet"]),
        verdict(f"under {job.most_rss // MB} MB", peaks["marquet"] < job.most_rss),
        verdict(
            f"the same content at most 10% larger than from {fastest}: {alike['marquet'] / alike[fastest]:.2f}x",
            alike["marquet"] <= 1.1 * alike[fastest],
        ),
    ]
    return all(verdicts), runs["marquet"][-1]
