"""The manual's commands, on made-up files of the names that they use."""

import gzip
import json
import re
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bench.harness import ROOT
from bench.makers import gnss
from bench.peers import gdal
from tests import documents
from tests.command import ok, write

# Patterns, a server that runs until it is stopped, and services that have tests of their own.
NOT_RUN = re.compile(r"INPUT|^view |--scheduler|/stac/search")


def commands(page):
    blocks = "".join(page.read_text().split("```")[1::2])
    lines = re.findall(r"^(?:cargo run --release --|marquet) (.*?)(?: +#.*)?$", blocks.replace("\\\n", ""), re.M)
    return [line for line in lines if not NOT_RUN.search(line)]


@pytest.fixture
def files(samples, bucket):
    shutil.copytree(ROOT / "examples", "examples")
    bucket.put("big.tsv.gz", gzip.compress(Path("examples/sites.tsv").read_bytes()))
    for name in ["buildings.shp.zip", "parcels.zip"]:
        shutil.copy(samples / "in.zip", name)
    gdal.run("ogr2ogr", "-nln", "wells", "survey.gpkg", write("town.csv", "id,WKT\n1,POINT (10.7 59.9)\n"))
    gdal.run("ogr2ogr", "-a_srs", "EPSG:4326", "buildings.fgb", "town.csv")
    gnss.stream("gnss.arrow", 1000, False)
    ok(f"convert {write('today.csv', 'asset_id,state' + chr(10) + '1,CA')} small/ --partition-by state")
    ok(f"convert {samples}/in.parquet buildings.parquet")
    item = json.dumps(documents.item(1))
    write("items.ndjson.gz", gzip.compress(item.encode()))
    write("item.json", item)
    for name in ["collection.json", "catalog.json"]:
        write(name, json.dumps(documents.collection("c", [{"rel": "item", "href": "item.json"}])))
    Path("places").mkdir()
    place = {"names": {"primary": "Café"}, "tags": ["wifi"], "sources": [{"dataset": "made up"}]}
    pq.write_table(pa.Table.from_pylist([place]), "places/0.parquet")


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if commands(page)]
assert len(PAGES) > 5


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_commands_work(page, files, bucket):
    for line in commands(page):
        local = line.replace("s3://bucket", bucket.url).replace("https://example.com/", "")
        # The README makes some files twice.
        assert ok(local + " --overwrite" * (page.name == "README.md")).get("rows_written") != 0
