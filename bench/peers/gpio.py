import subprocess
import sys
from pathlib import Path

GPIO = Path(sys.executable).with_name("gpio")


def sort(source: str, output: str, reprojects: bool) -> None:
    level = ["--compression-level", "1"]
    if reprojects:
        subprocess.run([GPIO, "convert", "reproject", source, source := f"{output}.moved.parquet", *level], check=True)
    subprocess.run([GPIO, "sort", "hilbert", source, output, "--add-bbox", *level], check=True)


def accept(path: str, _: int) -> None:
    report = subprocess.check_output([GPIO, "check", "all", path], stderr=subprocess.STDOUT, text=True)
    assert "✓" in report and "❌" not in report and "✗" not in report, report
