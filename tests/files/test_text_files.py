"""CSV and JSON as people, spreadsheets and programs save them."""

import bz2
import gzip
import io
import json
import math
import tarfile
import zipfile

import pytest

PAST_THE_SAMPLE = 10_200


@pytest.mark.parametrize(
    ("early", "late", "column", "values"),
    [
        ("1.5", '"1.10"', "v", ["1.10", "1.5"]),
        ("7", '"8"', "v", ["7", "8"]),
        ("true", '"false"', "v", ["false", "true"]),
        ('{"n": [1]}', '{"n": [2, "1.10"]}', "arrayJoin(v.n)", ["1", "1.10", "2"]),
    ],
)
def test_a_late_number_in_quotes_is_text(sql, folder, early, late, column, values):
    folder.write("a.jsonl", f'{{"v": {early}}}\n' * PAST_THE_SAMPLE + f'{{"v": {late}}}\n')
    sql.text(folder.into())
    assert sql.tuples(f"SELECT DISTINCT {column} FROM t ORDER BY 1") == [(v,) for v in values]


@pytest.mark.parametrize("before", [0, PAST_THE_SAMPLE])
@pytest.mark.parametrize("as_array", [False, True])
def test_nan_and_infinity_as_python_writes_them(sql, folder, before, as_array):
    rows = [{"id": 0, "v": 1.5}] * before + [
        {"id": 1, "v": math.nan, "o": {"l": [math.inf, 1]}, "s": "NaN or Infinity"},
        {"id": 2, "v": -math.inf},
    ]
    text = json.dumps(rows, indent=1) if as_array else "\n".join(map(json.dumps, rows))
    folder.write("a.json", text)
    sql.text(folder.into())
    assert sql.types("t")["v"] == "Nullable(Float64)"
    assert sql.tuples("SELECT toString(v), toString(o.l), s FROM t WHERE id > 0 ORDER BY id") == [
        ("nan", "[inf,1]", "NaN or Infinity"),
        ("-inf", "[]", None),
    ]


@pytest.mark.parametrize("row", ['{"id":2,"o":{"k":1,"k":2}}', '{"id":2,"id":3}'])
def test_a_repeated_key_is_a_bad_record(sql, folder, row):
    folder.write("a.jsonl", f'{{"id":1,"o":{{"k":1}}}}\n{row}\n')
    message = sql.error(folder.into()).message
    assert "a.jsonl, row 2" in message
    assert "has the same key twice" in message
    assert sql.row(folder.into("t WITH (max_bad_records = 1)"))["rejected"] == 1
    assert sql.tuples("SELECT id FROM t") == [(1,)]


def test_a_row_that_is_not_json_is_a_bad_record(sql, folder):
    sql.text("CREATE TABLE t (v String) ENGINE = MergeTree ORDER BY ()")
    folder.write("a.jsonl", '{"v":"a"}\n{"v":"b",}\n')
    message = sql.error(folder.into()).message
    assert "a.jsonl, row 2" in message
    assert "is not one JSON object" in message
    assert sql.row(folder.into("t WITH (max_bad_records = 1)"))["rejected"] == 1
    assert sql.tuples("SELECT v FROM t") == [("a",)]


def test_keys_that_differ_in_case_stay_apart_line_by_line(sql, folder):
    folder.write("a.jsonl", '{"k":1,"K":2}\nbroken\n')
    sql.text(folder.into("t WITH (max_bad_records = 1)"))
    assert sql.rows("SELECT * FROM t") == [{"k": 1, "K": 2}]


TEXTS = {
    "a.csv": "id,größe\n1,Öl €\n",
    "a.tsv": "id\tgröße\n1\tÖl €\n",
    "a.jsonl": '{"id":1,"größe":"\\u00d6l €"}\n',
}


@pytest.mark.parametrize("file_name", TEXTS)
def test_an_encoding_is_asked_for_and_converted(sql, folder, file_name):
    folder.write(file_name, TEXTS[file_name].encode("cp1252"))
    message = sql.error(folder.into()).message
    assert file_name in message
    assert "encoding = " in message
    sql.text(folder.into("t WITH (encoding = 'windows-1252')"))
    assert sql.rows("SELECT * FROM t") == [{"id": 1, "größe": "Öl €"}]


@pytest.mark.parametrize(
    ("file_name", "head", "row"),
    [("a.csv", b"id,v\n", b"1,%s\n"), ("a.jsonl", b"", b'{"id":1,"v":"%s"}\n')],
)
def test_a_late_byte_that_is_not_utf8(sql, folder, file_name, head, row):
    folder.write(file_name, head + row % b"a" * PAST_THE_SAMPLE + row % b"\xe9")
    message = sql.error(folder.into()).message
    assert f"{file_name}, row {PAST_THE_SAMPLE + 1 + bool(head)}, column v" in message
    assert "encoding = " in message
    sql.text(folder.into("without COLUMNS (id)"))
    sql.text(folder.into("t WITH (encoding = 'binary')"))
    assert sql.value("SELECT hex(max(v)) FROM t") == "E9"


def test_an_upload_in_an_encoding_of_two_bytes(sql):
    statement = "IMPORT FROM upload 'a.csv' INTO t WITH (encoding = 'Shift_JIS')"
    broken = "id,名\n1,".encode("shift_jis") + b"\x82\n"
    assert "not valid in encoding = 'Shift_JIS'" in sql.error(statement, broken).message
    sql.text(statement, "id,名\n1,表ソ\n".encode("shift_jis"))
    assert sql.rows("SELECT * FROM t") == [{"id": 1, "名": "表ソ"}]


@pytest.mark.parametrize(
    ("encoding", "cause"),
    [
        ("UTF-16", "Save the files as UTF-8"),
        ("ISO-2022-JP", "Save the files as UTF-8"),
        ("latin1", "is marked as UTF-8"),
        ("no-such", "no-such"),
    ],
)
def test_an_encoding_that_cannot_be_right(sql, folder, encoding, cause):
    folder.write("a.csv", "\ufeffid,v\n1,é\n")
    assert cause in sql.error(folder.into(f"t WITH (encoding = '{encoding}')")).message


def test_empty_columns_at_the_end_are_left_out(sql, folder):
    folder.write("a.csv", 'id,name,,,\n1,a,,,\n2,b\n3,c,"", ,\n')
    sql.text(folder.into())
    assert sql.rows("SELECT * FROM t ORDER BY id") == [
        {"id": 1, "name": "a"},
        {"id": 2, "name": "b"},
        {"id": 3, "name": "c"},
    ]


@pytest.mark.parametrize("before", [0, PAST_THE_SAMPLE])
def test_an_unnamed_column_with_a_late_value(sql, folder, before):
    folder.write("a.csv", "id,name,,\n" + "1,a,,\n" * before + "2,b,,x\n")
    sql.text(folder.into())
    assert sql.rows("SELECT * FROM t WHERE id = 2") == [{"id": 2, "name": "b", "c4": "x"}]
    create_narrow = "CREATE TABLE u (id UInt8, name String) ENGINE = MergeTree ORDER BY id"
    sql.text(create_narrow)
    assert "lacks them: c4" in sql.row(folder.into("u"))["notes"]


@pytest.mark.parametrize("before", [400, PAST_THE_SAMPLE])
@pytest.mark.parametrize(
    ("early", "late", "type_", "values"),
    [
        ("NA", "5", "Int64", ["5", None]),
        ("NA", "US", "String", ["NA", "US"]),
        ("NA", "B52", "String", ["B52", "NA"]),
        ("03/04/2020", "25/04/2020", "Date32", ["2020-04-03", "2020-04-25"]),
    ],
)
def test_a_late_value_shows_the_type(sql, folder, before, early, late, type_, values):
    folder.write("a.csv", "id,v\n" + f"1,{early}\n" * before + f"2,{late}\n")
    sql.text(folder.into())
    assert sql.types("t")["v"] == f"Nullable({type_})"
    assert sql.tuples("SELECT DISTINCT toString(v) FROM t ORDER BY 1") == [(v,) for v in values]


@pytest.mark.parametrize("count", [3, PAST_THE_SAMPLE])
def test_a_note_names_the_row_that_makes_numbers_text(sql, folder, count):
    folder.write("a.csv", "id,weight,name\n,kg,\n" + "1,2.5,a\n" * count + "Total,9,\n")
    notes = sql.row(folder.into())["notes"]
    path = folder.path / "a.csv"
    assert f"weight is text, since row 2 of {path} has no number" in notes
    assert f"id is text, since row {count + 3} of {path} has no number" in notes
    assert "name is text" not in notes


def test_text_that_may_be_a_header_or_data(sql, folder):
    folder.write("a.csv", "city,country\nOslo,Norway\n")
    schema = "schema = 'a String, b String'"
    assert "may be a header or data" in sql.error(folder.into(f"t WITH ({schema})")).message
    sql.text(folder.into(f"t WITH ({schema}) SETTINGS input_format_csv_skip_first_lines = 1"))
    assert sql.rows("SELECT * FROM t") == [{"a": "Oslo", "b": "Norway"}]
    assert sql.row(folder.into(f"u WITH ({schema}, format = 'CSV')"))["rows"] == 2


def tar():
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        member = tarfile.TarInfo("a.csv")
        member.size = 8
        archive.addfile(member, io.BytesIO(b"i,v\n1,a\n"))
    return packed.getvalue()


def zip_archive():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(zipfile.ZipInfo("a.csv"), "i,v\n1,a\n")
    return packed.getvalue()


UNREADABLE = {
    "little.csv": ("i,v\n1,a\n".encode("utf-16-le"), "is in UTF-16"),
    "big.csv": ("i,v\n1,a\n".encode("utf-16-be"), "is in UTF-16"),
    "marked.json": ('{"a":1}\n'.encode("utf-16"), "is in UTF-16"),
    "bare.json": ('{"a":1}\n'.encode("utf-16-le"), "is in UTF-16"),
    "packed.json": (gzip.compress(b'{"a":1}\n'), "is compressed with gzip"),
    "a.tar.gz": (gzip.compress(tar()), "is a tar archive"),
    "a.tgz": (gzip.compress(tar()), "is a tar archive"),
    "tar.csv.gz": (gzip.compress(tar()), "is a tar archive"),
    "a.zip": (zip_archive(), "is a zip archive"),
    "a.xlsx": (zip_archive(), "is a spreadsheet"),
}


@pytest.mark.parametrize("file_name", UNREADABLE)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(sql, folder, file_name):
    content, cause = UNREADABLE[file_name]
    folder.write("good.csv", "i,v\n1,a\n")
    folder.write(file_name, content)
    assert f"{file_name} {cause}" in sql.error(folder.into()).message


@pytest.mark.parametrize(("suffix", "text"), [("csv", b"i\n1\n"), ("json", b'{"i":1}\n')])
def test_bzip2_loads_or_is_named(sql, folder, suffix, text):
    folder.write(f"a.{suffix}.bz2", bz2.compress(text))
    if sql.value("SELECT value IN ('1', 'ON') FROM system.build_options WHERE name = 'USE_BZIP2'"):
        assert sql.row(folder.into())["rows"] == 1
    else:
        assert ".bz2 is compressed with bzip2, which" in sql.error(folder.into()).message
