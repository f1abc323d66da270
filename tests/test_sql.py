"""Expressions give what DuckDB gives."""

import shlex
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.command import column, converted, fails, write

NAN = float("nan")
TABLE = pa.table(
    {
        "id": range(6),
        "n": [7, -7, 0, None, 2**40, 3],
        "small": pa.array([1, 2, 100, None, -128, 0], pa.int8()),
        "big": pa.array([2**64 - 1, 0, 1, None, 7, 3], pa.uint64()),
        "x": [0.1, -0.0, NAN, None, 2.5, -3.5],
        "f": pa.array([0.1, 0.0, NAN, None, 2.5, 1e9], pa.float32()),
        "price": pa.array(
            [Decimal(text) if text else None for text in ["1.10", "-2.55", "0", "", "2.5", "99.99"]],
            pa.decimal128(6, 2),
        ),
        "s": ["Hello", " 12 ", "", None, "a,b,é", "50%\\x"],
        "kind": pa.array(["a", "b", "a", None, "c", "a"]).dictionary_encode(),
        "ok": [True, False, None, True, False, None],
        "d": [date(2024, 2, 29), date(2023, 1, 1), date(1969, 12, 31), None, date(2024, 12, 30), date(2024, 3, 1)],
        "t": [datetime(2024, 2, 29, 23, 59, 59, 1), datetime(2023, 1, 1), datetime(1969, 12, 31, 1), None]
        + [datetime(2024, 3, 31, 12)] * 2,
        "names": pa.array(
            [{"primary": "Oslo", "common": [("en", "Oslo"), ("fr", "Oslø")]}, {"primary": None, "common": []}, None]
            * 2,
            pa.struct({"primary": pa.string(), "common": pa.map_(pa.string(), pa.string())}),
        ),
        "sources": [[{"dataset": "osm", "score": 1.0}, {"dataset": "ms", "score": None}], [], None] * 2,
        "tags": [["a", "b"], [None], None, [], ["b"], ["c", None, "a"]],
        "Two words": range(6),
    }
)

CONDITIONS = """
n > 0 AND x < 1 | n > 0 OR ok | NOT ok | ok IS NOT TRUE | NOT (n = 7 OR ok) | n IS NULL | n IS DISTINCT FROM 7
n IN (7, 3) | n NOT IN (7, NULL) | n IN (7, NULL, small) | n IN (7.0, 3.5) | kind IN ('a', 'z') | x IN (0, 0.1)
n BETWEEN -7 AND 3 | x NOT BETWEEN 0 AND 1 | x > 1e300 | x = 0 | x = 'nan' | f = 0.1 | x = f | small < 1000 | n < 0.5
big > n | big = 18446744073709551615 | price = 1.1 | price > 2 | price < x | 5 > n | n = '7' | NULL | 1 = 1
s LIKE 'H_l%' | s NOT ILIKE '%HELL%' | s LIKE '%\\x' | s LIKE '50!%%' ESCAPE '!' | kind LIKE kind | s >= 'a'
kind <> 'a' | d >= '2024-01-01' | d = DATE '2024-02-29' | t > '2024-02-29 23:59:59' | t >= d
t < DATE '2024-03-31' - INTERVAL 1 MONTH | year(t) = 2024 AND month(d) = 2 | t::DATE = d | n <> 0 AND 14 // n = 2
regexp_matches(s, '^[A-Z]') | names.primary = 'Oslo' | names.primary IS NULL | names IS NULL
names.common['fr'] = 'Oslø' | sources[1].dataset = 'osm' | list_contains(tags, 'a') | NOT list_contains(tags, 'a')
len(sources) > 0 | "Two words" > 3 | ID = 1 | isnan(x)
"""

VALUES = """
n + small | small::INT * 1000 | -n | n / 2 | n // 2 | n % 4 | x / 0 | price * 2 | price + 0.001 | n * 1.5 | price / 4
f * 2 | abs(n) | abs(x) | abs(price) | round(x) | round(price, 1) | round(n, -1) | floor(x) | ceil(price)
floor(price) | sqrt(id) | pow(id, 2) | TRY_CAST(s AS INT) | CAST(price AS INT) | TRY_CAST(x AS BIGINT) | n::VARCHAR
d::VARCHAR | t::VARCHAR | ok::INT | price::DOUBLE | CASE WHEN n > 0 THEN 'up' WHEN n < 0 THEN 'down' END
CASE kind WHEN 'a' THEN 1 ELSE 0.5 END | CASE WHEN n <> 0 THEN 7 // n END | COALESCE(n, small, -1)
coalesce(names.primary, s, 'none') | NULLIF(n, 0) | greatest(n, small) | least(s, kind) | lower(s) | upper(s)
length(s) | trim(s) | ltrim(s, 'He') | substr(s, 2, 3) | substr(s, -3) | substring(s FROM 0 FOR 2) | left(s, -2)
right(s, 2) | replace(s, 'l', 'L') | concat(s, n) | split_part(s, ',', -1) | strpos(s, 'é') | lpad(s, 5, '0')
starts_with(s, 'He') | contains(s, ',') | regexp_extract(s, '(\\d)(\\d)', 2) | regexp_replace(s, '(l)', '<\\1$>', 'g')
year(d) | quarter(t) | week(d) | day(t) | dayofweek(d) | dayofyear(d) | hour(t) | second(t) | EXTRACT(month FROM t)
date_trunc('month', t) | date_trunc('week', d) | d + 1 | d - DATE '2024-01-01' | t + INTERVAL '1 month 2 hours'
names.primary | names['primary'] | names.common['en'] | sources[-1].score | sources[3].dataset | tags[0] | len(tags)
sources[1]
"""


def listed(text):
    return [expression.strip() for line in text.strip().splitlines() for expression in line.split(" | ")]


@pytest.fixture(autouse=True)
def table(isolated):
    pq.write_table(TABLE, "in.parquet", row_group_size=2)


def duckdb_gives(query):
    # Loaded first, since DuckDB's own Parquet pruning overlooks NaN.
    database = duckdb.connect()
    database.execute("create table t as from 'in.parquet'")
    return [value for (value,) in database.sql(query).fetchall()]


@pytest.mark.parametrize("condition", listed(CONDITIONS))
def test_conditions(condition):
    ours = column("in.parquet", "id", f"--where {shlex.quote(condition)} --columns id --allow-empty")
    assert ours == duckdb_gives(f"select id from t where {condition} order by id")


@pytest.mark.parametrize("value", [*listed(VALUES), "s || kind"])
def test_values(value):
    ours = column("in.parquet", "v", f"--add {shlex.quote('v=' + value)} --columns v")
    theirs = duckdb_gives(f"select {value} from t order by id")
    assert [each if each == each else "NaN" for each in ours] == [each if each == each else "NaN" for each in theirs]


def test_added_columns_replace_build_on_each_other_and_can_be_filtered():
    table, _ = converted("in.parquet", "--add n=id*10 --add m=n+1 --where 'm > 35 AND n < 50' --columns n,m")
    assert table.to_pylist() == [{"n": 40, "m": 41}]


def test_date_parts_and_constants_use_the_zone_of_the_column(monkeypatch):
    monkeypatch.setenv("TZ", "America/Lima")
    pq.write_table(
        pa.table({"t": pa.array([datetime(2023, 12, 31, 20, tzinfo=UTC)], pa.timestamp("ms", "Asia/Tokyo"))}),
        "in.parquet",
    )
    table, _ = converted(
        "in.parquet",
        "--add 'y=year(t)' --add d=t::DATE --add c=t::TIMESTAMP --where \"t = '2024-01-01 05:00:00'\" --columns y,d,c",
    )
    assert table.to_pylist() == [{"y": 2024, "d": date(2024, 1, 1), "c": datetime(2024, 1, 1, 5)}]


def test_a_row_on_which_an_expression_fails_is_a_bad_row():
    write("in.csv", "s\n1\nx\n3\n")
    fails("convert in.csv out.parquet --add 'n=s::INT'", "line 3", '"x"', "TRY_CAST")
    assert column("in.csv", "n", "--add 'n=s::INT' --rejects bad.csv") == [1, 3]
    fails("convert in.parquet x.parquet --add 'v=n*n'", "row 5", "overflow")


@pytest.mark.parametrize(
    ("condition", "phrase", "code"),
    [
        ("kin = 'a'", 'Did you mean "kind"', 1),
        ("names.primry = 'a'", 'Did you mean "primary"', 1),
        ('kind = "CA"', "single quotes", 1),
        ("s > 5", "CAST", 1),
        ("n >", "cannot read", 2),
        ("n > 1; drop table t", "not expected", 2),
        ("n + 1", "not a condition", 2),
        ("md5(s) = 'x'", "md5", 2),
        ("d > '2024-13-01'", "2024-13-01", 2),
        ("n" + "+1" * 500 + " > 0", "nests", 2),
        ("n" + "+1" * 50_000 + " > 0", "operators", 2),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_expression_is_refused_before_any_work(condition, phrase, code):
    fails(f"convert in.parquet out.parquet --where {shlex.quote(condition)}", phrase, code=code)
