"""The latest ratio of each job, kept between runs, as a table and as the chart of the docs."""

import json
from dataclasses import asdict, dataclass
from html import escape
from pathlib import Path

KEPT = Path(__file__).parent / "data" / "ratios.json"


@dataclass(frozen=True)
class Ratio:
    title: str
    seconds: float
    peer: str
    # Through the command, and perhaps through Python.
    ratios: list[float]
    target: float


def kept() -> list[Ratio]:
    """The worst first."""
    ratios = [Ratio(**ratio) for ratio in json.loads(KEPT.read_text())] if KEPT.exists() else []
    return sorted(ratios, key=lambda ratio: min(ratio.ratios))


def record(latest: Ratio) -> None:
    KEPT.write_text(json.dumps([asdict(ratio) for ratio in kept() if ratio.title != latest.title] + [asdict(latest)]))


def table() -> str:
    def row(job: Ratio) -> str:
        command, python, *_ = [*(f"{ratio:.2f}x" for ratio in job.ratios), ""]
        return f"| {job.title} | {job.seconds:.3f} s | {job.peer} | {command} | {python} | {job.target:g}x |"

    head = ["| Job | marquet | Fastest peer | Command | Python | Target |", "|---|---|---|---|---|---|"]
    return "\n".join(head + [row(job) for job in kept()])


def chart() -> str:
    """A bar for each job whose target is 2x or more, with a tick at that target."""
    jobs, left, step, top = [job for job in reversed(kept()) if job.target >= 2], 360, 22, 34
    width, height, unit = 900, top + step * len(jobs) + 8, 330 / max(job.ratios[0] for job in jobs)
    marks = [
        f'<rect width="{width}" height="{height}" fill="white"/>',
        f'<text x="{left}" y="18" font-weight="bold">Times as fast as the fastest peer; a tick is the target</text>',
    ]
    for index, job in enumerate(jobs):
        y, length = top + step * index, job.ratios[0] * unit
        colour = "#2a7ab0" if job.ratios[0] >= job.target else "#d98a2b"
        label = escape(f"{job.ratios[0]:.1f}x {job.peer}")
        marks += [
            f'<text x="{left - 8}" y="{y + 12}" text-anchor="end">{escape(job.title)}</text>',
            f'<rect x="{left}" y="{y}" width="{length:.0f}" height="16" fill="{colour}"/>',
            f'<path d="M{left + job.target * unit:.0f} {y - 2}v20" stroke="black"/>',
            f'<text x="{left + max(length, job.target * unit) + 6:.0f}" y="{y + 12}">{label}</text>',
        ]
    size = f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *marks, "</svg>\n"])
