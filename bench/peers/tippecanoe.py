import subprocess
import sys
from pathlib import Path


def tiles(source: str, output: str, max_zoom: int) -> None:
    """From GeoJSON lines, which it reads in parallel. Without a way to thin, it fails on a full tile."""
    flags = ["--quiet", "--read-parallel", "--drop-densest-as-needed", f"--maximum-zoom={max_zoom}"]
    subprocess.run([Path(sys.executable).with_name("tippecanoe"), *flags, "-o", output, source], check=True)
