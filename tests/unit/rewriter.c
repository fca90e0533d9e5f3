#include "tests/unit/unit.h"

#include "connectors/files.h"
#include "connectors/s3/bucket.h"
#include "parser/lexer.h"
#include "parser/quote.h"
#include "rewriter/formats/column_use.h"
#include "rewriter/sql/template.h"
#include "rewriter/tables/clone.h"
#include "rewriter/types/widening.h"

static void quoted_text_reads_back_as_one_token(void **state)
{
    char every_byte[256] = "";
    for (int i = 1; i < 256; i++)
        every_byte[i - 1] = (char)i;
    const char *const quoted[] = {sql_string(*state, every_byte), sql_name(*state, every_byte)};
    for (size_t i = 0; i < COUNT_OF(quoted); i++) {
        struct span rest = span_of(quoted[i]);
        assert_string_equal(token_value(*state, lexer_next(&rest)).data, every_byte);
        assert_int_equal(rest.size, 0);
    }
}

static void types_print_as_they_parse(void **state)
{
    static const char *const spellings[] = {
        "LowCardinality(Nullable(String))",
        "Map(String, Array(Tuple(`a, b` Decimal(9, 2), `c` Date32)))",
        "Tuple(UInt8, DateTime64(3, 'Asia/Tokyo'))", "Nullable(Enum8('a)' = 1, 'b' = 2))",
        "FixedString(3)"};
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        assert_string_equal(type_print(*state, type_parse(*state, spellings[i])), spellings[i]);
}

static void a_union_holds_both_types(void **state)
{
    static const char *const cases[][3] = {
        {"Int8", "UInt8", "Int16"},
        {"Int64", "Nullable(UInt64)", "Nullable(Int128)"},
        {"Int256", "UInt256", "String"},
        {"Int32", "Decimal(5, 2)", "Decimal(12, 2)"},
        {"Float32", "Int32", "Float64"},
        {"Date", "DateTime64(3, 'UTC')", "DateTime64(3, 'UTC')"},
        {"Array(Int8)", "Int8", "String"},
        {"Tuple(a Int8)", "Tuple(A Int16, b Date)", "Tuple(`a` Int16, `b` Nullable(Date))"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct type *both =
            type_union(*state, type_parse(*state, cases[i][0]), type_parse(*state, cases[i][1]));
        assert_string_equal(type_print(*state, both), cases[i][2]);
    }
}

static void views_and_engines_are_cloned(void **state)
{
    struct table view = {.create_query =
                             "CREATE MATERIALIZED VIEW d.to TO e.`a b` (`n` UInt8) AS SELECT",
                         .as_select = "SELECT d.t.n, 'd.t' FROM d.t INNER JOIN d.t2 USING (n)"};
    struct table_name name;
    assert_true(view_destination(*state, &view, &name));
    assert_string_equal(name.table, "a b");
    assert_string_equal(view_select_from(*state, &view, (struct table_name){"d", "t"},
                                         (struct table_name){"d", "s"}),
                        "SELECT `t`.n, 'd.t' FROM `d`.`s` AS `t` INNER JOIN d.t2 USING (n)");

    struct table table = {
        .engine = "ReplicatedReplacingMergeTree",
        .engine_full = "ReplicatedReplacingMergeTree('/a,b', '{replica}', v) ORDER BY (a, b)"};
    assert_int_equal(engine_arguments(*state, &table).count, 3);
    assert_string_equal(engine_with_arguments(*state, &table, STRINGS("'p'", "'r'", "v")),
                        "ENGINE = ReplicatedReplacingMergeTree('p', 'r', v) ORDER BY (a, b)");
}

static void buckets_are_found_in_each_kind_of_url(void **state)
{
    static const char *const cases[][4] = {
        {"s3://b/k/*.csv", "https://b.s3.amazonaws.com/", "b", "k/*.csv"},
        {"gs://b/a%20b", "https://storage.googleapis.com/b/", "b", "a%20b"},
        {"https://my.b.s3.eu-west-1.amazonaws.com/a%20b",
         "https://my.b.s3.eu-west-1.amazonaws.com/", "my.b", "a b"},
        {"https://s3.eu-west-1.amazonaws.com/b/k", "https://s3.eu-west-1.amazonaws.com/b/", "b",
         "k"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct bucket bucket;
        struct error err;
        assert_int_equal(
            bucket_parse(*state, cases[i][0], NULL, (struct options){0}, &bucket, &err), ST_OK);
        assert_string_equal(bucket.url, cases[i][1]);
        assert_string_equal(bucket.name, cases[i][2]);
        assert_string_equal(bucket.key, cases[i][3]);
    }
}

static void only_names_below_the_glob_are_hidden(void **state)
{
    (void)state;
    assert_true(path_is_hidden("b/x/_temporary/0/a", "b/x/**"));
    assert_true(path_is_hidden("/files/x/.a.crc", "x/*"));
    assert_false(path_is_hidden("b/_x/_k=1/a", "b/_x/**"));
    assert_false(path_is_hidden("b/_a.csv", "b/_*.csv"));
}

static void holes_are_filled_once_and_by_their_type(void **state)
{
    const char *sql = SQL_FILL(*state, "{t:name} '{uuid}' {v:string} {e:sql} {day:Date}", "t",
                               "a b", "v", "it's {e:sql}", "e", "1 + {t:name}");
    assert_string_equal(sql, "`a b` '{uuid}' 'it\\'s {e:sql}' 1 + {t:name} {day:Date}");
}

static void a_path_asks_for_a_type_only_down_to_the_depth_limit(void **state)
{
    const size_t depths[] = {1, MAX_TYPE_DEPTH, MAX_TYPE_DEPTH + 1, 300000};
    for (size_t i = 0; i < COUNT_OF(depths); i++) {
        struct text path = text_new(*state);
        for (size_t level = 0; level < depths[i]; level++)
            text_add(&path, ".b");
        struct column_users users = {
            .columns = select_list_parse(*state, arena_printf(*state, "a%s AS v", path.data))};
        PUSH(*state, users.targets, (struct field){"v", type_parse(*state, "Int64")});
        struct column_use use = column_use_of(*state, &users, "a");
        assert_int_equal(use.wanted != NULL, depths[i] <= MAX_TYPE_DEPTH);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {UNIT(quoted_text_reads_back_as_one_token),
                                       UNIT(holes_are_filled_once_and_by_their_type),
                                       UNIT(types_print_as_they_parse),
                                       UNIT(a_union_holds_both_types),
                                       UNIT(views_and_engines_are_cloned),
                                       UNIT(buckets_are_found_in_each_kind_of_url),
                                       UNIT(only_names_below_the_glob_are_hidden),
                                       UNIT(a_path_asks_for_a_type_only_down_to_the_depth_limit)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
