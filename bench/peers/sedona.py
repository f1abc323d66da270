import os

import sedonadb

sedona = sedonadb.connect()


def extract(url: str, output: str, box: list[float], columns: list[str]) -> None:
    west, south, east, north = box
    options = {"aws.endpoint": os.environ["AWS_ENDPOINT_URL"], "aws.allow_http": True, "aws.region": "us-east-1"}
    sedona.read_parquet(url, options=options).to_view("source")
    ring = f"{west} {south}, {east} {south}, {east} {north}, {west} {north}, {west} {south}"
    exact = f"ST_Intersects(geometry, ST_SetSRID(ST_GeomFromText('POLYGON(({ring}))'), 4326))"
    rows = sedona.sql(f"select {', '.join(columns)}, geometry from source where {exact}")
    rows.to_parquet(output, geoparquet_version="1.1", compression="zstd(3)")


def sort(source: str, output: str, reprojects: bool) -> None:
    sedona.read_parquet(source).to_view("source")
    shape = "ST_Transform(geometry, 'EPSG:4326')" if reprojects else "geometry"
    rows = sedona.sql(f"select id, name, kind, height, levels, {shape} as geometry from source")
    rows.to_parquet(output, sort_by="geometry", geoparquet_version="1.1", compression="zstd(1)")
