/* What a connector decides for itself, shown on one that is defined here. */
#include "tests/unit/unit.h"

#include "jobs/runners.h"
#include "jobs/runtime/sources.h"
#include "parser/parse.h"

/* For "host=h password=p". */
static const char *mask_keywords(struct arena *arena, const char *text, struct strings *secrets)
{
    const char *found = strstr(text, "password=");
    if (!found)
        return text;
    found += strlen("password=");
    if (secrets)
        PUSH(arena, *secrets, found);
    return arena_printf(arena, "%.*s[HIDDEN]", (int)(found - text), text);
}

/* Other sources have a schema that is text, and a key that is a list and no secret. */
static const struct option_definition own_options[] = {
    {"schema", OPTION_FLAG, IN_ANY, TRAIT_NONE, NULL},
    {"key", OPTION_TEXT, IN_ANY, TRAIT_SECRET, NULL},
    {"replica", OPTION_TEXT, IN_ANY, TRAIT_CONNECTION, NULL},
    {0},
};

static const struct connector keywords = {
    .kind = "keywords",
    .options = {OPTION_TABLES(own_options, common_options, format_options)},
    .mask = mask_keywords};

static void two_sources_use_one_name_differently(void **state)
{
    struct option option = {"Schema", VALUE_BOOLEAN, "true", {0}};
    struct options options = {&option, 1};
    struct error err;
    assert_int_equal(connector_check_options(*state, &keywords, STATEMENT_IMPORT, &options, &err),
                     ST_OK);
    assert_int_equal(
        connector_check_options(*state, connector_find("s3"), STATEMENT_IMPORT, &options, &err),
        ST_FAILED);
    assert_contains(err.message, "takes a string");
}

static void secrets_need_not_be_urls(void **state)
{
    const char *text = "IMPORT FROM keywords 'host=a password=first' INTO t "
                       "WITH (key = 'second', replica = 'host=b password=third')";
    struct statement statement;
    struct error err;
    assert_int_equal(parse_statement(*state, span_of(text), &statement, &err), ST_OK);
    assert_string_equal(print_statement(*state, &statement, connector_masked_style(&keywords)),
                        "IMPORT FROM keywords 'host=a password=[HIDDEN]' INTO t "
                        "WITH (key = '[HIDDEN]', replica = 'host=b password=[HIDDEN]')");
    struct source source = {
        .connector = &keywords, .location = statement.location, .options = statement.options};
    assert_string_equal(source_mask(*state, &source, "first, second, third"),
                        "[HIDDEN], [HIDDEN], [HIDDEN]");
}

static void no_source_offers_two_ways_to_one_statement(void **state)
{
    struct connectors all = connectors_all();
    EACH (connector, all)
        for (int kind = STATEMENT_IMPORT; kind <= STATEMENT_EXPORT; kind++) {
            struct job job = {.arena = *state,
                              .statement = {.kind = kind, .target = {"db", "t"}},
                              .source = {.connector = *connector}};
            struct error err;
            if (runners_choose(&job, &err) != ST_OK) {
                assert_int_not_equal(kind, STATEMENT_IMPORT);
                assert_contains(err.message, "does not apply");
            }
        }
}

int main(void)
{
    const struct CMUnitTest tests[] = {UNIT(two_sources_use_one_name_differently),
                                       UNIT(secrets_need_not_be_urls),
                                       UNIT(no_source_offers_two_ways_to_one_statement)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
