import bz2
import codecs
import gzip
import lzma
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.csv
import pytest

from tests.command import column, converted, fails, notes, ok, write

# Enough rows of it are longer than the head from which types are guessed.
PAD = "p" * 40
ROWS = 30_000


def late(early, *later):
    return "v,pad\n" + "".join(f"{value},{PAD}\n" for value in [*[early] * ROWS, *later])


@pytest.mark.parametrize(
    ("early", "later", "first", "last"),
    [
        ("1", ["2.6"], 1.0, 2.6),
        ("1", ["n/a-7"], "1", "n/a-7"),
        ("1.50", ["x"], "1.50", "x"),
        ("", ["7"], None, 7),
        ("", ["7", "x"], None, "x"),
        ("NA", ["true"], None, True),
        ("9007199254740993", ["0.5"], "9007199254740993", "0.5"),
        ("1", ["9007199254740993", *["1"] * ROWS, "0.5"], "1", "0.5"),
        ("2024-01-01", ["2024-01-01 10:00"], datetime(2024, 1, 1), datetime(2024, 1, 1, 10)),
        ("2024-01-01T10:00", ["2024-01-01T10:00Z"], "2024-01-01T10:00", "2024-01-01T10:00Z"),
    ],
    ids=lambda value: str(value)[:20],
)
@pytest.mark.parametrize("piped", [False, True])
def test_a_late_value_widens_its_column_and_changes_nothing(early, later, first, last, piped):
    text = late(early, *later)
    table, summary = converted("-" if piped else write("in.csv", text), stdin=text.encode())
    values = table["v"].to_pylist()
    assert (values[0], values[-1], type(values[-1]), len(values)) == (first, last, type(last), ROWS + len(later))
    assert summary["rows_read"] == len(values)


def test_many_columns_widen_in_one_more_read():
    rows = [["1"] * 20 for _ in range(200_000)]
    for index in range(20):
        rows[50_000 + 7000 * index][index] = "0.5" if index % 2 else "x"
    text = "\n".join(map(",".join, rows))
    table, summary = converted(write("in.csv", text), "--no-header")
    assert table.schema.types == [pa.string(), pa.float64()] * 10
    assert summary["bytes_read"] == 2 * len(text)


@pytest.mark.parametrize("target", ["out.parquet --no-widen", "-"])
def test_a_misfit_that_cannot_widen_names_the_line_and_the_flag(target):
    fails(f"convert {write('in.csv', late('1', '2.6'))} {target}", f"line {ROWS + 2}", '"2.6"', "--type v=float64")


def test_types_are_inferred():
    text = "b,i,f,d,t,z,n,e\ntrue,-1,1e3,2024-02-29,2024-01-01 10:00:00.5,"
    text += "2024-01-01T10:00+02:00,2024-01-01T00:00:00.123456789,\n"
    table, _ = converted(write("in.csv", text))
    assert table.drop_columns("n").to_pylist() == [
        {"b": True, "i": -1, "f": 1000.0, "d": date(2024, 2, 29), "e": None}
        | {"t": datetime(2024, 1, 1, 10, 0, 0, 500000), "z": datetime(2024, 1, 1, 8, tzinfo=UTC)}
    ]
    assert table["n"][0].value == 1704067200123456789


@pytest.mark.parametrize("value", ["00501", "0x1F", "+4712345678", "12345678901234567890", "0.123456789012345678"])
def test_what_a_number_would_change_stays_as_typed(value):
    assert column(write("in.csv", f"v\n1\n{value}\n"), "v") == ["1", value]


def test_null_words_are_null_only_beside_values_that_are_not_text():
    table, summary = converted(write("in.csv", 'n,country\n1,NO\nNA,NA\n\\N,""\n-999,\n'), "--null -999")
    assert table.to_pydict() == {"n": [1, None, None, None], "country": ["NO", "NA", "", None]}
    assert notes(summary)["null_words"]["count"] == 2


def test_given_types():
    write("in.csv", "a,b,c,d\n007,1.10,5,yes\n")
    table, _ = converted("in.csv", "--type a=int16 --type 'b=decimal(4,2)' --type c=text --type d=bool")
    assert table.to_pylist() == [{"a": 7, "b": Decimal("1.10"), "c": "5", "d": True}]
    fails("convert in.csv x.parquet --type 'b=decimal(4,0)'", "line 2", '"1.10"')
    fails("convert in.csv x.parquet --type aa=int", '"aa"', 'Did you mean "a"')


def test_several_files_are_united_by_name_with_one_type_for_each_column():
    write("in/1.csv", "a,b\n1,007\n")
    write("in/2.csv.gz", gzip.compress(b"c,b,a\nx,8,2.5\n"))
    expected = {"a": [1.0, 2.5], "b": ["007", "8"], "c": [None, "x"]}
    assert converted("'in/*.csv*'")[0].to_pydict() == expected
    assert converted("in")[0].to_pydict() == expected


@pytest.mark.parametrize("before", [0, ROWS])
@pytest.mark.parametrize("rows", [['"open', "b", "c", "d"], ['"5 inch', "b", '12"', "d"], ['"Big" Joe', '"x"']])
def test_stray_quotes_in_tsv_are_data_and_every_row_arrives(rows, before):
    values = [f'"{PAD}"'] * before + rows
    table, summary = converted(write("in.tsv", "v\tn\n" + "".join(f"{value}\t1\n" for value in values)))
    assert table["v"].to_pylist() == values
    assert "--quote" in notes(summary)["tsv_quotes"]["message"]


def test_tsv_quoted_by_excel():
    write("in.tsv", 'v\tn\r\n"a\tb"\t1\r\n"two\nlines"\t2\r\n"5"" pipe"\t3\r\n')
    assert column("in.tsv", "v") == ["a\tb", "two\nlines", '5" pipe']


def test_tsv_that_reads_both_ways_says_so():
    table, summary = converted(write("in.tsv", 'v\tn\n"a"\t1\n'))
    assert table["v"].to_pylist() == ["a"]
    assert "--quote none" in notes(summary)["tsv_quotes"]["message"]
    assert column("in.tsv", "v", "--quote none") == ['"a"']


@pytest.mark.parametrize(
    ("bad", "cause"),
    [(b'3,"open', "quote"), (b"3,a,b", "3 fields"), (b"3", "1 field"), (b"3,\xe9", "--encoding"), (b'3,"a"b', "quote")],
)
@pytest.mark.parametrize("after", [b"4,x\n5,y\n", b'4,"x"\n5,y\n'])
def test_a_bad_row_is_an_error_with_its_line_or_a_reject(bad, cause, after):
    write("in.csv", b'n,v\n1,"two\nlines"\n' + bad + b"\n" + after)
    fails("convert in.csv out.parquet", "in.csv, line 4", cause)
    table, summary = converted("in.csv", "--rejects bad.csv")
    assert table["n"].to_pylist() == [1, 4, 5]
    assert (summary["rows_read"], summary["rows_written"], summary["rows_rejected"]) == (4, 3, 1)
    rejected = pyarrow.csv.read_csv(
        "bad.csv", convert_options=pyarrow.csv.ConvertOptions(column_types={"text": "string"})
    )
    assert rejected.select(["line", "text"]).to_pylist() == [{"line": 4, "text": bad.decode(errors="backslashreplace")}]


def test_rejects_and_counts_are_those_of_the_last_pass():
    table, summary = converted(write("in.csv", late("1", "2.5").replace("\n", "\nshort\n", 1)), "--rejects bad.csv")
    assert (table.num_rows, summary["rows_rejected"], pyarrow.csv.read_csv("bad.csv").num_rows) == (ROWS + 1, 1, 1)


def test_a_record_too_long_for_memory_is_refused_with_the_setting_to_try():
    write("in.csv", "a,b\n1," + "x" * 5_000_000 + "\n")
    fails("convert in.csv out.parquet --memory 64MB", "line 2", "--memory")
    assert len(column("in.csv", "b")[0]) == 5_000_000


@pytest.mark.parametrize(
    "compress", [gzip.compress, bz2.compress, lzma.compress, lambda data: pa.compress(data, "zstd", asbytes=True)]
)
def test_every_member_is_read_and_a_cut_file_is_an_error(compress):
    joined = compress(b"v\n1\n") + compress(b"2\n")
    assert column(write("in.csv", joined), "v") == [1, 2]
    fails(f"convert {write('cut.csv', joined[:-3])} x.parquet", "cut.csv", "cut short")


def test_a_wrong_checksum_is_an_error_with_no_output():
    damaged = bytearray(gzip.compress(late("1").encode()))
    damaged[-6] ^= 1
    fails(f"convert {write('in.csv.gz', damaged)} out.parquet", "gzip", "damaged")


def test_latin_1_is_what_windows_writes():
    write("in.csv", b"v,n\nok,1\ncaf\xe9\x92,2\n")
    assert column("in.csv", "v", "--encoding latin-1") == ["ok", "café’"]
    fails("convert in.csv x.parquet", "line 3", "--encoding")


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [(codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le"), (codecs.BOM_UTF16_BE, "utf-16-be")],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_byte_order_marks_and_line_endings(mark, encoding, ending):
    write("in.csv", mark + ending.join(['"é",n', *["😀,1"] * 50_000]).encode(encoding))
    assert converted("in.csv")[0].to_pydict() == {"é": ["😀"] * 50_000, "n": [1] * 50_000}


def test_dialect_flags():
    write("in.txt", "A \"title\n\n'a|b'|1\n")
    table, _ = converted("in.txt", "--skip-rows 2 --no-header --delimiter '|' --quote \"'\"")
    assert table.to_pylist() == [{"column_1": "a|b", "column_2": 1}]


def test_a_header_alone_gives_a_valid_file_and_a_warning_and_nothing_gives_an_error():
    table, summary = converted(write("in.csv", "a,b\n"))
    assert (table.column_names, table.num_rows, notes(summary)["no_rows"]["warning"]) == (["a", "b"], 0, True)
    fails(f"convert {write('empty.csv', '')} x.parquet", "empty")


def test_a_bad_row_beyond_the_limit_does_not_matter():
    assert (
        ok(f"convert {write('in.csv', 'a,b' + chr(10) + '1,2' + chr(10) + '3')} out.parquet --limit 1")["rows_written"]
        == 1
    )


def test_many_threads_read_compressed_text_alike_and_notice_a_cut():
    rows = "".join(f"{row},{row * 2654435761 % 2**61:x}\n" for row in range(300_000))
    whole = gzip.compress(f"id,key\n{rows}late,z\n".encode(), 1)
    write("in.csv.gz", whole)
    assert converted("in.csv.gz", "--threads 8")[0].equals(converted("in.csv.gz", "--threads 1")[0])
    write("in.csv.gz", whole[:-9])
    fails("convert in.csv.gz other.parquet --threads 8", "in.csv.gz", "cut short")
