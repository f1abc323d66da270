import tylertoo


def accept(path: str, rows: int) -> None:
    report = tylertoo.overview(path, f"{path}.overview.parquet")
    assert report["input_features"] == rows and report["out_of_range_features"] == 0
    tylertoo.export_pmtiles(f"{path}.overview.parquet", f"{path}.pmtiles")


def tiles(source: str, output: str, max_zoom: int) -> None:
    tylertoo.convert(source, output, max_zoom=max_zoom)
