"""COLUMNS means the same however it is spelled, and changes only the columns that it names."""

import pytest


def create(sql, columns):
    sql.text(f"CREATE TABLE t ({columns}) ENGINE = MergeTree ORDER BY ()")


@pytest.mark.parametrize(
    "columns",
    ["v AS w, t AS at", '`v` AS w, "t" AS at', '(v) as `w`, t  AS "at"', "v w, `t` at"],
)
def test_a_renamed_column_is_read_for_its_target(sql, folder, columns):
    create(sql, "w String, at DateTime('Asia/Tokyo')")
    folder.write("a.csv", "v,t\n1.10,2024-01-01 09:00:00\n,2024-01-01 09:00:01\n")
    sql.text(folder.into(f"t COLUMNS ({columns})"))
    assert sql.tuples("SELECT w, toUnixTimestamp(at) FROM t ORDER BY at") == [
        ("1.10", 1704067200),
        ("", 1704067201),
    ]


def test_one_column_into_two(sql, folder):
    create(sql, "s String, f Float64, tokyo DateTime('Asia/Tokyo'), utc DateTime('UTC')")
    folder.write("a.csv", "v,t\n1.10,2024-01-01 09:00:00\n")
    sql.text(folder.into("t COLUMNS (v AS f, v AS s, t AS tokyo, t AS utc)"))
    assert sql.tuples("SELECT s, f, toString(tokyo), toString(utc) FROM t") == [
        ("1.10", 1.1, "2024-01-01 09:00:00", "2024-01-01 09:00:00")
    ]


def test_a_renamed_json_field_keeps_its_text(sql, folder):
    create(sql, "version String, body String")
    folder.write("a.jsonl", '{"app":{"v":1.10},"o":{"n":1.50}}\n{"app":{"v":2},"o":{"m":"x"}}\n')
    sql.text(folder.into("t COLUMNS (app.v AS version, o AS body)"))
    assert sql.tuples("SELECT * FROM t ORDER BY version") == [
        ("1.10", '{"n":1.50}'),
        ("2", '{"m":"x"}'),
    ]


def test_a_text_function_affects_only_its_own_column(sql, folder):
    folder.write("a.csv", 'code,v,price,day\n1.10,2.50,"1,234.5",25/06/2020\n')
    columns = "replaceAll(code, '.', '-') AS c, toString(v) AS s, price * 2 AS p, day"
    sql.text(folder.into(f"t COLUMNS ({columns})"))
    assert sql.tuples("SELECT c, s, p, toString(day) FROM t") == [
        ("1-10", "2.50", 2469, "2020-06-25")
    ]


@pytest.mark.parametrize(
    "columns", ["b AS a, a AS b", "b AS a, a + 1 AS c", "* REPLACE (-a AS a), a + 1 AS c"]
)
def test_an_alias_that_hides_a_column_is_refused(sql, folder, columns):
    folder.write("a.csv", "a,b\n1,2\n")
    assert "could read either" in sql.error(folder.into(f"t COLUMNS ({columns})")).message


@pytest.mark.parametrize(
    ("columns", "row"),
    [
        ("_input.b AS a, _input.a AS b", {"a": 2, "b": 1}),
        ("* REPLACE (b AS a, a AS b)", {"a": 2, "b": 1}),
        ("* REPLACE (-a AS a), _input.a + 5 AS c", {"a": -1, "b": 2, "c": 6}),
        ("-a AS a, a * 2 AS c", {"a": -1, "c": -2}),
    ],
)
def test_the_source_column_behind_an_alias(sql, folder, columns, row):
    folder.write("a.csv", "a,b\n1,2\n")
    sql.text(folder.into(f"t COLUMNS ({columns})"))
    assert sql.rows("SELECT * FROM t") == [row]


def test_except_does_not_reach_into_a_struct(sql, folder):
    folder.write("a.jsonl", '{"id":1,"profile":{"ssn":"x","city":"y"}}\n')
    error = sql.error(folder.into("t COLUMNS (* EXCEPT (`profile.ssn`))"))
    assert "profile.ssn is a field of profile" in error.message


def test_values_under_apply_are_checked(sql, folder):
    folder.write("a.csv", "n\n1\n300\n")
    error = sql.error(
        folder.into("t COLUMNS (COLUMNS('^n') APPLY (negate)) WITH (schema = 'n UInt8')")
    )
    assert "'300' is out of range" in error.message


def test_a_dollar_sign_in_a_name_stays_text(sql, folder):
    folder.write("k=a/a.jsonl", '{"$x":"1","o":{"$x":2}}\n')
    folder.write("k=b/b.csv", "n\n$x\n")
    sql.text(folder.into("t SETTINGS format_csv_null_representation = '$x'"))
    assert sql.tuples("SELECT `$x`, o.1, n FROM t ORDER BY k") == [("1", 2, None), (None,) * 3]


def test_wildcards_see_only_the_columns_of_the_source(sql, folder):
    folder.write("a.csv", "a,b\n1,x\nbroken\n")
    columns = "toString(tuple(*)) AS row, COLUMNS('.') APPLY (toString), 2 * 3 AS n"
    sql.text(folder.into(f"t COLUMNS ({columns}) WITH (max_bad_records = 1)"))
    assert sql.tuples("SELECT * FROM t") == [("(1,'x')", "1", "x", 6)]
