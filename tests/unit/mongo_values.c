/* Keys, Extended JSON and the growth of a schema, with no server. */
#include "base/text.h"
#include "connectors/mongo/bson/extended_json.h"
#include "connectors/mongo/bson/key.h"
#include "connectors/mongo/schema/block.h"
#include "rewriter/tables/versioned.h"

#include <setjmp.h>

#include <cmocka.h>

static int set_up(void **state)
{
    *state = arena_new();
    return 0;
}

static int tear_down(void **state)
{
    arena_free(*state);
    return 0;
}

/* Single quotes stand for double ones. */
static struct span parse(struct arena *arena, const char *json)
{
    bson_t *document =
        bson_new_from_json((const uint8_t *)string_replace(arena, json, "'", "\""), -1, NULL);
    assert_non_null(document);
    struct span copy = document_copy(arena, document_span(document));
    bson_destroy(document);
    return copy;
}

static const char *key_of(struct arena *arena, unsigned form, struct span document)
{
    struct buffer *text = buffer_in_arena(arena);
    struct element id = member_of(document, "_id");
    assert_true(key_write(text, form, &id));
    return arena_copy(arena, buffer_span(text).data, text->size);
}

static void keys_are_distinct_and_lead_back(void **state)
{
    static const char *const ids[] = {"1",
                                      "'1'",
                                      "1.5",
                                      "'1.5'",
                                      "true",
                                      "'true'",
                                      "null",
                                      "'null'",
                                      "''",
                                      "'{'",
                                      "'\\\"'",
                                      "{'a': 1}",
                                      "{'a': '1'}",
                                      "{'$oid': '0123456789abcdef01234567'}",
                                      "'0123456789abcdef01234567'",
                                      "{'$minKey': 1}",
                                      "{'$uuid': '00000000-0000-0000-0000-000000000007'}",
                                      "'00000000-0000-0000-0000-000000000007'",
                                      "{'$date': {'$numberLong': '-5'}}",
                                      "{'$numberLong': '-9223372036854775808'}",
                                      "'a\\u0000b'"};
    struct arena *arena = *state;
    for (unsigned form = KEY_TEXT; form <= KEY_TEXT_OF_ANY; form += KEY_BARE_INTEGER) {
        struct strings seen = {0};
        for (size_t i = 0; i < COUNT_OF(ids); i++) {
            struct span document = parse(arena, arena_printf(arena, "{'_id': %s}", ids[i]));
            const char *key = key_of(arena, form, document);
            assert_false(strings_contain(seen, key));
            assert_true(key_is_shared(key_parse(arena, form, key), document));
            PUSH(arena, seen, key);
        }
    }
}

static void equal_numbers_share_a_key(void **state)
{
    static const char *const twenties[] = {"20", "20.0", "{'$numberLong': '20'}",
                                           "{'$numberDecimal': '20.00'}",
                                           "{'$numberDecimal': '2E+1'}"};
    struct arena *arena = *state;
    for (size_t i = 0; i < COUNT_OF(twenties); i++) {
        assert_string_equal(
            key_of(arena, KEY_INT64, parse(arena, arena_printf(arena, "{'_id': %s}", twenties[i]))),
            "20");
        assert_true(
            key_is_shared(parse(arena, arena_printf(arena, "{'_id': {'a': %s}}", twenties[i])),
                          parse(arena, "{'_id': {'a': 20}}")));
    }
}

static void json_reads_back_as_the_same_bytes(void **state)
{
    struct arena *arena = *state;
    struct element whole = {
        .type = BSON_TYPE_DOCUMENT,
        .value = parse(
            arena,
            "{'a': [1, {'$numberLong': '1'}, 5000000000, 1.0, 0.1, 1e300, {'$numberDouble': "
            "'-0.0'}, "
            "{'$numberDouble': '-Infinity'}], 'b\\n': '\\u0001\\\\', 'c': {'$date': "
            "{'$numberLong': '-1'}}, "
            "'d': {'$date': '2024-02-29T01:02:03.004Z'}, 'e': {'$timestamp': {'t': 1, 'i': 2}}, "
            "'f': {'$undefined': true}, 'g': {'$symbol': 's'}, 'h': {}}")};
    for (enum json_style style = JSON_CANONICAL; style <= JSON_PLAIN; style++) {
        struct buffer *text = buffer_in_arena(arena);
        assert_true(json_write(text, &whole, style));
        assert_true(
            spans_equal(parse(arena, arena_copy(arena, text->data, text->size)), whole.value));
    }
}

static const char *type_after(struct arena *arena, struct strings values)
{
    struct schema *schema = schema_new(arena, (struct schema_rules){0}, KEY_NONE);
    EACH (value, values) {
        struct span document = parse(arena, arena_printf(arena, "{'v': %s}", *value));
        schema_learn(schema, (struct documents){&document, 1});
        schema = schema_load(arena, schema->rules, json_owned(arena, schema_save(schema)));
    }
    return string_replace(arena, type_print(arena, schema_fields(arena, schema).items->type),
                          "Nullable", "");
}

static void a_schema_widens_only_where_nothing_is_lost(void **state)
{
    struct arena *arena = *state;
    assert_string_equal(type_after(arena, STRINGS("1", "1.5")), "(Float64)");
    assert_string_equal(type_after(arena, STRINGS("9007199254740993", "1.5")), "(Int64)");
    assert_string_equal(type_after(arena, STRINGS("1.5", "9007199254740993")), "(Float64)");
    assert_string_equal(type_after(arena, STRINGS("1", "'a'")), "(Int64)");
    assert_string_equal(type_after(arena, STRINGS("1", "{'$numberDecimal': '0.10'}")),
                        "(Decimal(38, 2))");
    assert_string_equal(
        type_after(arena, STRINGS("{'$numberDecimal': '1E+30'}", "{'$numberDecimal': '1E-9'}")),
        "(Decimal(76, 9))");
    assert_string_equal(type_after(arena, STRINGS("null", "[]", "[{'a': null, 'b': true}]")),
                        "Array(Tuple(`b` (Bool)))");
    assert_string_equal(type_after(arena, STRINGS("[null]", "[1]")), "Array((String))");
}

static void a_cut_document_is_an_error(void **state)
{
    struct arena *arena = *state;
    struct span document = parse(arena, "{'_id': 1, 'a': {'b': 'text'}}");
    struct schema *schema = schema_new(arena, (struct schema_rules){0}, KEY_INT64);
    struct findings findings;
    struct error err;
    schema_learn(schema, (struct documents){&document, 1});
    document.size--;
    assert_int_equal(block_convert(block_new(arena), schema, true, (struct documents){&document, 1},
                                   (struct documents){0}, buffer_in_arena(arena), &findings, &err),
                     ST_FAILED);
    assert_string_equal(err.message, "Document 1 is not valid BSON");
}

static void a_shape_is_completed_for_versions(void **state)
{
    struct table_clauses given = {.engine = "ReplicatedReplacingMergeTree('/p', '{replica}')",
                                  .order_by = "(day, _id)",
                                  .ttl = "day + 1 TO VOLUME 'cold', day + 9 DELETE WHERE a OR b"};
    struct table_clauses clauses = synced_clauses(*state, given, STRINGS("_id", "_twin"));
    assert_string_equal(clauses.engine,
                        "ReplicatedReplacingMergeTree('/p', '{replica}', _version, _deleted)");
    assert_string_equal(clauses.order_by, "day, _id, `_twin`");
    assert_string_equal(clauses.ttl,
                        "day + 1 TO VOLUME 'cold', day + 9 DELETE WHERE _version = 0 AND (a OR b)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(keys_are_distinct_and_lead_back),
                                       cmocka_unit_test(equal_numbers_share_a_key),
                                       cmocka_unit_test(json_reads_back_as_the_same_bytes),
                                       cmocka_unit_test(a_schema_widens_only_where_nothing_is_lost),
                                       cmocka_unit_test(a_cut_document_is_an_error),
                                       cmocka_unit_test(a_shape_is_completed_for_versions)};
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
