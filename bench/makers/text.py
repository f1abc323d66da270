"""The delimited inputs."""

import gzip

import numpy as np
import polars as pl

from bench.makers.words import phrases, skewed, vocabulary, with_nulls

TECHNOLOGIES = ["solar", "onshore wind", "battery storage", "natural gas", "hydro", "biomass", "geothermal", "nuclear"]
STATUSES = ["operating", "planned", "under construction", "retired", "withdrawn"]


def asset_table(rows: int) -> pl.DataFrame:
    """A register of power plants: identifiers, categories, free text, measurements, dates and gaps."""
    random = np.random.default_rng(1)
    words = vocabulary(random, 20_000)
    names = words.str.to_titlecase()
    county = random.integers(0, 3000, rows)
    capacity = random.lognormal(2, 1.5, rows)
    digits = np.frombuffer(random.bytes(6 * rows).hex().encode(), "S12").astype(str)
    punctuated = pl.concat([words, words.head(2000) + ","]).sample(fraction=1, shuffle=True, seed=1)
    columns = {
        "asset_id": 10_000_000 + np.cumsum(random.integers(1, 4, rows)),
        "permit": "P-" + pl.Series(digits),
        "name": phrases(random, names, rows, 2, 3),
        "operator": skewed(random, phrases(random, names, 2000, 1, 2) + " Energy", rows),
        "technology": skewed(random, pl.Series(TECHNOLOGIES), rows),
        "status": skewed(random, pl.Series(STATUSES), rows),
        "state": pl.Series([chr(65 + index % 26) + chr(75 + index // 5) for index in range(50)]).gather(county // 60),
        "county": names.gather(county),
        "zip": pl.Series(county * 33 + random.integers(0, 10, rows)).cast(pl.String).str.zfill(5),
        "lon": (random.uniform(-124, -68, 3000)[county] + random.normal(0, 0.2, rows)).round(6),
        "lat": (random.uniform(26, 48, 3000)[county] + random.normal(0, 0.2, rows)).round(6),
        "capacity_mw": capacity.round(2),
        "voltage_kv": with_nulls(random, pl.Series(random.choice([12.47, 34.5, 69, 115, 230, 345, 500], rows)), 0.1),
        "annual_mwh": with_nulls(random, pl.Series((capacity * random.uniform(900, 5000, rows)).astype(int)), 0.05),
        "commissioned": pl.Series(random.integers(0, 20_000, rows), dtype=pl.Int32).cast(pl.Date),
        "updated": pl.from_epoch(pl.Series(1_600_000_000 + np.cumsum(random.integers(0, 120, rows)))),
        "is_active": random.random(rows) < 0.8,
        "notes": with_nulls(random, phrases(random, punctuated, rows, 4, 16), 0.15),
    }
    return pl.DataFrame(columns)


def assets(path: str, rows: int) -> None:
    table, times = asset_table(rows), "%Y-%m-%d %H:%M:%S"
    if path.endswith(".gz"):
        with gzip.open(path, "wb", compresslevel=6) as file:
            file.write(table.write_csv(separator="\t", datetime_format=times).encode("latin-1"))
    else:
        table.write_csv(path, datetime_format=times)


def narrow(path: str, rows: int) -> None:
    random = np.random.default_rng(2)
    columns = {
        "time_ms": 1_700_000_000_000 + np.cumsum(random.integers(1, 50, rows)),
        "sensor": random.integers(0, 500, rows),
        "temperature": (15 + np.cumsum(random.normal(0, 0.01, rows))).round(3),
        "reading": random.normal(0, 100, rows),
    }
    pl.DataFrame(columns).write_csv(path)


def quoted(path: str, rows: int) -> None:
    random = np.random.default_rng(3)
    words = vocabulary(random, 20_000)
    marked = [words, words.head(1500) + ",", words.head(400) + ".\n", '"' + words.head(200) + '"']
    prose = pl.concat(marked).sample(fraction=1, shuffle=True, seed=3)
    columns = {
        "id": np.arange(rows),
        "title": phrases(random, words, rows, 3, 8),
        "body": phrases(random, prose, rows, 50, 450),
    }
    pl.DataFrame(columns).write_csv(path, quote_style="non_numeric")


def wide(path: str, rows: int) -> None:
    random = np.random.default_rng(4)
    answers = vocabulary(random, 12)

    def column(index: int) -> pl.Series:
        if index % 5 == 0:
            return skewed(random, answers, rows)
        if index % 5 < 3:
            return with_nulls(random, pl.Series(random.poisson(1 + index, rows)), 0.05)
        return pl.Series(random.normal(index, 10, rows).round(3))

    pl.DataFrame({f"field_{index}": column(index) for index in range(1000)}).write_csv(path)
