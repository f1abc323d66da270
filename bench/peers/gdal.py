import os
import subprocess
from pathlib import Path

from bench.harness import ROOT

HOME = ROOT / ".tools" / "gdal"


def run(program: str, *arguments: str) -> str:
    paths = {"PROJ_DATA": str(HOME / "share/proj"), "GDAL_DRIVER_PATH": str(HOME / "lib/gdalplugins")}
    return subprocess.check_output([HOME / "bin" / program, *arguments], env=os.environ | paths, text=True)


def sort(source: str, output: str, reprojects: bool) -> None:
    options = ["-lco", "SORT_BY_BBOX=YES", "-lco", "COMPRESSION=ZSTD", "-lco", "COMPRESSION_LEVEL=1"]
    run("ogr2ogr", *options, *(["-t_srs", "EPSG:4326"] if reprojects else []), output, source)


def accept(path: str, rows: int) -> None:
    query = f"select count(*) as n from {Path(path).stem} where OGR_GEOM_AREA > 0"
    assert f"= {rows}\n" in run("ogrinfo", path, "-sql", query)


def convert(source: str, output: str) -> None:
    run("ogr2ogr", "-lco", "COMPRESSION=ZSTD", "-lco", "COMPRESSION_LEVEL=1", output, source)


def export(folder: str, source: str, name: str) -> None:
    Path(folder).mkdir()
    write(source, f"{folder}/{name}")


def write(source: str, output: str) -> None:
    options = {".gpkg": ["-lco", "GEOMETRY_NAME=geometry"], ".csv": ["-lco", "GEOMETRY=AS_WKT"]}
    run("ogr2ogr", *options.get(Path(output).suffix, []), output, source)
