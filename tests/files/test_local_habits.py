"""Text whose meaning depends on who wrote it."""

import pyarrow as pa
import pytest


def column(sql, name="v"):
    return [value for (value,) in sql.tuples(f"SELECT {name} FROM t ORDER BY id")]


def test_lists_between_commas_stay_text(sql, folder):
    folder.write("a.csv", 'id,v,w\n1,"12,15","0,5"\n2,7,"4,9"\n')
    sql.text(folder.into())
    assert (column(sql), column(sql, "w")) == (["12,15", "7"], [0.5, 4.9])


def test_a_late_decimal_point_undoes_decimal_commas(sql, folder):
    cells = ["1,5", *["1.234"] * 11_000, "1.25"]
    folder.write("a.csv", "id;v\n" + "".join(f"{n};{cell}\n" for n, cell in enumerate(cells)))
    sql.text(folder.into())
    assert column(sql) == cells
    sql.text("CREATE TABLE u (id Int32, v Float64) ENGINE = MergeTree ORDER BY id")
    assert "'1,5'" in str(sql.error(folder.into("u")))


def test_a_point_among_semicolons_needs_proof(sql, folder):
    folder.write("a.csv", "id;v\n1;1.234\n")
    assert "decimal_separator" in str(sql.error(folder.into()))
    folder.write("a.csv", "id;v\n" + "1;1.234\n" * 11_000 + "2;1.5\n")
    sql.text(folder.into())
    assert set(column(sql)) == {1.234, 1.5}


@pytest.mark.parametrize(("order", "day"), [("dmy", "04-03"), ("mdy", "03-04")])
def test_date_order(sql, folder, order, day):
    folder.write("a.csv", "id,v\n1,03/04/2020 10:00\n")
    sql.text("CREATE TABLE t (id Int32, v DateTime('Asia/Tokyo')) ENGINE = MergeTree ORDER BY id")
    sql.text(folder.into(f"t WITH (date_order = '{order}')"))
    assert column(sql) == [f"2020-{day} 10:00:00"]


@pytest.mark.parametrize(
    ("rows", "last"),
    [
        ("0\tx\n" * 60 + '1\t"say ""hi"""\n', ["x", 'say "hi"']),
        ('1\t"Jaws"\n2\ta\\nb\n', ['"Jaws"', "a\nb"]),
        ('1\t"Jaws" II\n2\t5" pipe\n', ['"Jaws" II', '5" pipe']),
        ('1\t"a\tb"\n2\t"c"\n', ["a\tb", "c"]),
    ],
    ids=["late", "beside escapes", "in text", "needed"],
)
def test_quotes_in_tsv(sql, folder, rows, last):
    folder.write("a.tsv", "id\tv\n" + rows)
    sql.text(folder.into())
    assert column(sql)[-2:] == last


def test_a_title_or_the_only_column(sql, folder):
    folder.write("a.csv", "tags\nred;blue\ngreen;red\n")
    assert "may be a title" in str(sql.error(folder.into()))
    sql.text(folder.into("t WITH (format = 'CSVWithNames')"))
    assert sql.tuples("SELECT tags FROM t ORDER BY 1") == [("green;red",), ("red;blue",)]
    sql.text(folder.into("u SETTINGS input_format_csv_skip_first_lines = 1"))
    assert sql.rows("SELECT * FROM u") == [{"red": "green", "blue": "red"}]


def test_a_long_preamble(sql, folder):
    folder.write("a.csv", "\n" * 70 + "id,v\n1,x\n")
    folder.write("b.csv", "id,v\n2,y\n")
    assert "a.csv has no row in its first" in str(sql.error(folder.into()))
    folder.write("b.csv", "a note\n" * 70 + "id,v\n2,y\n")
    sql.text(folder.into("t SETTINGS input_format_csv_skip_first_lines = 70"))
    assert column(sql) == ["x", "y"]


def test_a_comment_and_a_word_for_null(sql, folder):
    folder.write("a.csv", "# by me, you\nid,v\n1,nil\n2,x\n")
    sql.text(folder.into("t SETTINGS format_csv_null_representation = 'nil'"))
    assert column(sql) == [None, "x"]


def test_a_renamed_decimal_is_not_rounded(sql, folder):
    folder.write("a.csv", "z\n1.005\n")
    sql.text("CREATE TABLE t (r Decimal(9, 2)) ENGINE = MergeTree ORDER BY r")
    assert "1.005" in str(sql.error(folder.into("t COLUMNS (z AS r)")))


def test_a_mistyped_exception_stores_nothing(sql, folder):
    folder.write("a.csv", "id,card\n1,4111\n")
    for typed in ("EXCEPT (Card)", "EXCEPT crad", "REPLACE (CAST(0 AS String) AS crad)"):
        error = sql.error(folder.into(f"t COLUMNS (* {typed})"))
        assert "Did you mean card" in error.message
    sql.text(folder.into("t COLUMNS (* EXCEPT (card, password))"))
    assert list(sql.types("t")) == ["id"]


def test_a_later_file_may_lack_an_inferred_column(sql, folder):
    folder.write("a.jsonl", '{"id": 1, "v": 2, "tags": ["a"]}')
    sql.text(folder.into())
    folder.write("b.jsonl", '{"id": 2}')
    sql.text(folder.into())
    assert (column(sql), column(sql, "tags")) == ([2, None], [["a"], []])


def test_what_would_be_misread_is_refused(sql, folder):
    folder.write("chart", b"\x89PNG\r\n\x1a\n\0\0")
    assert "is an image" in str(sql.error(folder.into(pattern="chart")))
    folder.write("mixed/1.jsonl", '{"o": {"a": 1}}')
    folder.write("mixed/2.csv", "o\nx\n")
    assert "nested in the JSON" in str(sql.error(folder.into(pattern="mixed")))
    sql.text(folder.into("t WITH (schema = 'o String')", "mixed"))
    assert sql.tuples("SELECT o FROM t ORDER BY o") == [("x",), ('{"a": 1}',)]
    with_default = "u WITH (schema = 'o String DEFAULT 1')"
    assert "no DEFAULT" in str(sql.error(folder.into(with_default, "mixed")))


@pytest.mark.parametrize("file", ["a.arrow", "a.arrows"])
def test_an_arrow_stream(sql, folder, file):
    table = pa.table({"id": [1], "v": ["x"]})
    with pa.ipc.new_stream(str(folder.write(file, b"")), table.schema) as stream:
        stream.write_table(table)
    sql.text(folder.into())
    assert column(sql) == ["x"]
