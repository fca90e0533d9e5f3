#include "tests/unit/unit.h"

#include "connectors/connector.h"
#include "parser/expression.h"
#include "parser/options.h"
#include "parser/parse.h"
#include "parser/print.h"
#include "parser/recognize.h"

static struct statement parsed(struct arena *arena, const char *text)
{
    struct statement statement;
    struct error err;
    if (parse_statement(arena, span_of(text), &statement, &err) != ST_OK)
        fail_msg("%s: %s", text, err.message);
    return statement;
}

static void strings_follow_the_servers_rules(void **state)
{
    static const char *const cases[][2] = {
        {"'it''s'", "it's"},
        {"'a\\'b\\n\\x41\\N'", "a'b\nA"},
        {"'\\d\\%\\/'", "\\d\\%/"},
        {"$$a'b\\n$$", "a'b\\n"},
        {"$t$a$$b$t$", "a$$b"},
        {"x'4142'", "AB"},
        {"b'1000001'", "A"},
        {"`a``b`", "a`b"},
        {"\xE2\x80\x98q\\\xE2\x80\x99", "q\\"},
        {"/* /* ' */ */'a'", "a"},
        {"# c\n#!c\n//c\n--c\r'x'\n'a'", "a"},
        {"\xC2\xA0\xEF\xBB\xBF'a'", "a"},
        {"a$$b$$", "a$$b$$"},
        {"1e-3+", "1e-3"},
        {"1a.b", "1a"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(token_value(*state, lexer_peek(span_of(cases[i][0]))).data,
                            cases[i][1]);
    assert_int_equal(lexer_peek(span_of("/*/ x")).kind, TOKEN_UNCLOSED);
    assert_int_equal(lexer_peek(span_of("'a\\'")).kind, TOKEN_UNCLOSED);
    assert_int_equal(lexer_peek(span_of("#x")).kind, TOKEN_INVALID);
}

static void no_prefix_gets_another_verdict_than_the_whole(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        enum verdict verdict;
    } cases[] = {
        {"/* c */ -- d\n\xE2\x80\x83import from x", VERDICT_STATEMENT},
        {"CREATE OR REPLACE SOURCE s", VERDICT_STATEMENT},
        {"SHOW CREATE JOB j", VERDICT_STATEMENT},
        {"EXPLAIN SYNC TABLE t", VERDICT_STATEMENT},
        {"SELECT * FROM ChGate /* */ ('x')", VERDICT_CALL},
        {"(WITH 1 AS a SELECT * FROM chgate($$x$$))", VERDICT_CALL},
        {"SELECT 'chgate(', db.chgate(1), `chgate`(1) -- chgate(", VERDICT_FORWARD},
        {"INSERT INTO t VALUES chgate('x')", VERDICT_FORWARD},
        {"SHOW CREATE job", VERDICT_FORWARD},
        {"SHOW CREATE job.t", VERDICT_FORWARD},
        {"SHOW CREATE job FORMAT TSV", VERDICT_FORWARD},
        {"SHOW JOBSX", VERDICT_FORWARD},
        {"EXPLAIN sync = 1 SELECT 1", VERDICT_FORWARD},
        {"SYSTEM SYNC REPLICA t", VERDICT_FORWARD},
        {"`IMPORT` FROM", VERDICT_FORWARD},
        {"IMPORTANT", VERDICT_FORWARD},
        {"", VERDICT_FORWARD},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct span text = span_of(cases[i].text);
        assert_int_equal(recognize(text, true), cases[i].verdict);
        for (size_t size = 0; size <= text.size; size++) {
            enum verdict early = recognize((struct span){text.data, size}, false);
            if (early != VERDICT_UNDECIDED && early != cases[i].verdict)
                fail_msg("%s is misjudged after %zu bytes", text.data, size);
        }
    }
    assert_int_equal(recognize(span_of("INSERT INTO"), false), VERDICT_FORWARD);
}

static void statements_print_as_they_parse(void **state)
{
    static const char *const texts[] = {
        "IMPORT FROM s3 'a\\'b' INTO db.t ON CLUSTER c COLUMNS (* EXCEPT (a), 1 AS b) "
        "WHERE format = 'csv' AND ttl > with "
        "ENGINE = ReplacingMergeTree(v) PARTITION BY toYear(d) ORDER BY a, b "
        "TTL d + INTERVAL 1 DAY DELETE WHERE a, d TO DISK 'x' "
        "WITH (a = 1, b = ['x', 'y'], c = true) SETTINGS max_threads = 1",
        "IMPORT FROM `my source` 'x' INTO DATABASE d "
        "TABLES (a, b AS c WHERE f(x, y) ORDER BY x, where) ENGINE = Log",
        "IMPORT FROM s 'x' INTO t WHERE a IN (WITH (1) AS b SELECT b) ORDER BY ttl DESC, format "
        "TTL d + INTERVAL ttl DAY",
        "IMPORT FROM import 'x' INTO into WHERE NOT order",
        "SYNC TABLE `database`.table FROM mongo 'x'",
        "SYNC DATABASE d FROM mongo 'x' TABLES (a)",
        "LINK TABLE t FROM hdfs 'x' ON CLUSTER c",
        "EXPORT TABLE t TO s3 'x' COLUMNS (a) WHERE b PARTITION BY c",
        "VERIFY TABLE t REPAIR EVERY 7200 SECOND",
        "CREATE SOURCE s TYPE s3 WITH (url = 'x')",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct statement statement = parsed(*state, texts[i]);
        assert_string_equal(print_statement(*state, &statement, PRINT_WHOLE), texts[i]);
    }
}

static void clauses_land_in_the_tree(void **state)
{
    struct statement s = parsed(
        *state,
        "explain import from s 'x' into t where a /* c */=--d\n1 async limit 5, 10 format JSON;;");
    assert_true(s.explain && s.async);
    assert_string_equal(s.clauses.where, "a = 1");
    assert_string_equal(s.tail.limit, "10 OFFSET 5");
    assert_string_equal(s.tail.format, "JSON");
    assert_int_equal(parsed(*state, "SHOW JOB files FILES").detail, DETAIL_FILES);
    assert_true(parsed(*state, "WAIT JOB d.t TIMEOUT 1_000").timeout_seconds == 1000);
    assert_true(parsed(*state, "VERIFY TABLE t EVERY 2 hours").every_seconds == 7200);
    assert_true(parsed(*state, "DROP SOURCE IF EXISTS s").if_clause);
    assert_string_equal(
        parsed(*state, "ALTER JOB j ADD TABLE a AS b WHERE c").members.items[0].clauses.where, "c");
    assert_string_equal(parsed(*state, "ALTER JOB j RESET TO TIMESTAMP 'noon'").timestamp, "noon");
    assert_int_equal(parsed(*state, "ALTER JOB j RESYNC TABLE a").change, CHANGE_RESYNC);
    assert_int_equal(parsed(*state, "ALTER JOB j SET (interval = 1)").options.count, 1);
}

static void mistakes_are_placed_and_keep_secrets(void **state)
{
    static const char *const cases[][2] = {
        {"IMPORT s3", "position 8 (line 1, col 8): expected FROM, found 's3'"},
        {"SYNC\n x", "(line 2, col 2): expected TABLE, DATABASE or OR"},
        {"IMPORT FROM s3 \"x\"", "expected a string in single quotes, found a quoted name"},
        {"IMPORT FROM s3 'x' INTO t WHERE (a]", "expected ')', found ']'"},
        {"IMPORT FROM s3 'x' INTO t WHERE a =", "expected an expression, found the end"},
        {"IMPORT FROM s3 'x' INTO t ORDER BY a, WITH (k = 'hush')", "expression, found 'WITH'"},
        {"IMPORT FROM s3 'x' INTO t WHERE a = WITH (k = 'hush')", "expression, found 'WITH'"},
        {"IMPORT FROM s3 'x' INTO t WHERE a = WITH k = 'hush'", "expression, found 'WITH'"},
        {"IMPORT FROM s3 'x' INTO t WHERE (a WITH (k = 'hush'))", "expected ')', found 'WITH'"},
        {"IMPORT FROM s3 'x' INTO t COLUMNS (a, WITH (k = 'hush'))", "found 'WITH'"},
        {"IMPORT FROM s3 'x' INTO t WHERE a AND ORDER BY b", "found 'ORDER'"},
        {"IMPORT FROM s3 'x' INTO t ORDER BY a, SETTINGS k = 'hush'", "found 'SETTINGS'"},
        {"IMPORT FROM s3 'x' INTO t WHERE ON CLUSTER c", "found 'ON'"},
        {"IMPORT FROM s3 'x' INTO t WHERE a > LIMIT 5", "found 'LIMIT'"},
        {"IMPORT FROM s3 'x' INTO t WHERE a); DROP TABLE t", "found ')'"},
        {"IMPORT FROM s3 'x' INTO t WHERE a WHERE b", "WHERE is given twice"},
        {"IMPORT FROM s3 'x' INTO t WITH (k = hush)", "found unquoted text"},
        {"IMPORT FROM s3 'x' INTO t WITH (k = 'a'hush')", "found unquoted text"},
        {"IMPORT FROM s3 'x' INTO t WITH (k 'hush')", "found a string"},
        {"IMPORT FROM s3 'hush", "never closed"},
        {"IMPORT FROM s3 'a\\0hush' INTO t", "NUL"},
        {"SHOW JOBS; SELECT 1", "expected the end"},
        {"VERIFY TABLE t EVERY 1 fortnight", "EVERY takes"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct statement statement;
        struct error err;
        assert_int_equal(parse_statement(*state, span_of(cases[i][0]), &statement, &err),
                         ST_FAILED);
        assert_contains(err.message, cases[i][1]);
        assert_null(strstr(err.message, "hush"));
    }
}

static void nesting_is_limited(void **state)
{
    struct text text = text_new(*state);
    struct statement statement;
    struct error err;
    text_add(&text, "IMPORT FROM s3 'x' INTO t WHERE ");
    for (int i = 0; i < 100000; i++)
        text_add(&text, "(");
    assert_int_equal(parse_statement(*state, span_of(text.data), &statement, &err), ST_FAILED);
    assert_contains(err.message, "at most 200 levels");
}

static void options_are_checked_and_masked(void **state)
{
    struct error err;
    struct statement s =
        parsed(*state, "SYNC TABLE t FROM mongo 'mongodb://u:hush@h/d.c?authSource=a&token=hush' "
                       "WITH (INTERVAL = '5 min', immutable = 'a', Capture = 'OPLOG')");
    const struct connector *mongo = connector_find("mongo");
    struct print_style identity = connector_masked_style(mongo);
    identity.identity_only = true;
    assert_int_equal(connector_check_options(*state, mongo, s.kind, &s.options, &err), ST_OK);
    assert_true(options_seconds(s.options, "interval", 0) == 300);
    assert_true(options_is(s.options, "capture", "oplog"));
    assert_string_equal(
        print_statement(*state, &s, identity),
        "SYNC TABLE t FROM mongo 'mongodb://u:[HIDDEN]@h/d.c?authSource=a&token=[HIDDEN]' "
        "WITH (capture = 'oplog', immutable = ['a'])");
}

static void only_a_close_option_is_suggested(void **state)
{
    static const char *const cases[][2] = {
        {"secret_key", "Did you mean 'secret_access_key'?"},
        {"access_key", "Did you mean 'access_key_id'?"},
        {"aws_access_key_id", "Did you mean 'access_key_id'?"},
        {"file_format", "Did you mean 'format'?"},
        {"mdoe", "Did you mean 'mode'?"},
        {"time_zone", "Did you mean 'timezone'?"},
        {"parallel", "Did you mean 'parallelism'?"},
        {"intervall", "The options here are: access_key_id, "},
        {"timeout", "The options here are"},
        {"region", "The options here are"},
        {"max_threads", "go in SETTINGS"},
        {"format_csv_delimiter", "go in SETTINGS"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct option option = option_of(cases[i][0], "x");
        struct error err;
        assert_int_equal(options_check(*state, &(struct options){&option, 1}, STATEMENT_IMPORT,
                                       connector_find("s3")->options, &err),
                         ST_FAILED);
        assert_contains(err.message, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {UNIT(strings_follow_the_servers_rules),
                                       UNIT(no_prefix_gets_another_verdict_than_the_whole),
                                       UNIT(statements_print_as_they_parse),
                                       UNIT(clauses_land_in_the_tree),
                                       UNIT(mistakes_are_placed_and_keep_secrets),
                                       UNIT(nesting_is_limited),
                                       UNIT(options_are_checked_and_masked),
                                       UNIT(only_a_close_option_is_suggested)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
