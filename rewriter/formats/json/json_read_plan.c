/* How the server reads JSON rows of a known structure. */
#include "rewriter/formats/json/json_nodes.h"

#include "base/text.h"
#include "parser/quote.h"
#include "rewriter/sql/pinned.h"

struct typing {
    struct arena *arena;
    bool holds_json; /* Some leaf is the text of an object or an array. */
};

static const struct type *type_of(struct typing *typing, const struct node *node,
                                  const struct type *wanted);

static const struct type *object_type(struct typing *typing, const struct node *node,
                                      const struct type *wanted)
{
    struct fields fields = {0};
    EACH (member, node->members) {
        const struct field *bound = wanted ? fields_find(wanted->fields, (*member)->key) : NULL;
        struct field field = {(*member)->key, type_of(typing, *member, bound ? bound->type : NULL)};
        PUSH(typing->arena, fields, field);
    }
    return type_tuple(typing->arena, fields);
}

static const struct type *text_leaf(struct arena *arena, const struct type *leaf, void *context)
{
    (void)leaf, (void)context;
    return read_plan_text_type(arena, TEXT_ANY);
}

static const struct type *type_of(struct typing *typing, const struct node *node,
                                  const struct type *wanted)
{
    struct arena *arena = typing->arena;
    if (wanted && wanted->kind == TYPE_MAP &&
        !(node->seen & (SEEN_STRING | SEEN_NUMBER | SEEN_ARRAY)))
        return type_map(arena, type_parse(arena, "String"),
                        type_map_leaves(arena, wanted->fields.items[1].type, text_leaf, NULL));
    if (node->seen == SEEN_ARRAY && (!wanted || wanted->kind == TYPE_ARRAY))
        return type_array(
            arena, type_of(typing, node->element, wanted ? wanted->fields.items[0].type : NULL));
    if (node->seen == SEEN_OBJECT && node->members.count && (!wanted || wanted->kind == TYPE_TUPLE))
        return object_type(typing, node, wanted);
    if (node->seen >= SEEN_ARRAY) {
        typing->holds_json = true;
        return type_parse(arena, "Nullable(String)");
    }
    /* "7" is text, unless it is bound for a number. */
    return read_plan_text_type(arena, wanted || !(node->seen & SEEN_STRING) ? TEXT_ANY : TEXT_TIME);
}

#define NON_FINITE_PATTERN "-?Infinity|NaN"

/* The row with quotes round each bare value that the pattern matches. */
static const char *with_quoted(struct arena *arena, const char *row, const char *pattern)
{
    return arena_printf(arena,
                        "translate(replaceAll(replaceRegexpAll(%s, '(" JSON_STRING_PATTERN
                        ")|(%s)', '\\\\1\\x01\\\\2\\x01'), '\\x01\\x01', ''), '\\x01', '\"')",
                        row, pattern);
}

bool json_reads_whole_rows(const struct json_structure *structure, struct json_reading reading)
{
    return reading.by_line || reading.encoding.charset || structure->defeats_reader;
}

/* JSON functions ignore case only where that cannot take another column's value. */
static const char *extractor_for(const struct read_plan *read_plan, const struct raw_column *column)
{
    EACH (other, read_plan->columns)
        if (other != column && string_equal_nocase(other->name, column->name))
            return "JSONExtract";
    return "JSONExtractCaseInsensitive";
}

static void add_row_check(struct arena *arena, struct read_plan *read_plan, const char *condition,
                          const char *row, const char *reason)
{
    PUSH(arena, read_plan->checks,
         (struct check){condition, FLAW_INVALID, "", sql_fill(arena, "toValidUTF8($x)", row),
                        reason});
}

/* The server's JSON functions would turn 1.50 into 1.5 and refuse a number past 64 bits, so
 * numbers are put in quotes first, except for the columns that keep JSON text. */
static void read_whole_rows(struct arena *arena, const struct json_structure *json,
                            struct json_reading reading, struct strings json_texts,
                            struct read_plan *read_plan)
{
    const char *decoded = encoding_decode_sql(arena, reading.encoding, "line");
    const char *row = json_row_sql(arena, reading.encoding, "line");
    const char *as_json = with_quoted(arena, row, NON_FINITE_PATTERN);
    const char *as_text = with_quoted(arena, row, JSON_NUMBER_PATTERN "|" NON_FINITE_PATTERN);
    read_plan->format = json_row_format(reading);
    read_plan->structure = "line String";
    read_plan->filter = sql_fill(arena, "notEmpty($x)", row);
    read_plan->must_be_utf8 = false;
    EACH (column, read_plan->columns)
        column->sql = arena_printf(arena, "%s(%s, %s, %s)", extractor_for(read_plan, column),
                                   strings_contain(json_texts, column->name) ? as_json : as_text,
                                   sql_string(arena, column->name),
                                   sql_string(arena, type_print(arena, column->type)));
    encoding_check_decoding(arena, reading.encoding, "", "line", &read_plan->checks);
    if (encoding_is_utf8(reading.encoding))
        add_row_check(arena, read_plan, "NOT isValidUTF8(line)", decoded,
                      "is not valid UTF-8. " ENCODING_ADVICE);
    add_row_check(arena, read_plan,
                  sql_fill(arena, "JSONType($x) != 'Object'", json_texts.count ? as_json : as_text),
                  decoded, "is not one JSON object");
    if (json->repeating_patterns.count)
        add_row_check(arena, read_plan,
                      arena_printf(arena, "toString(%s) IN (%s)", json_pattern_sql(arena, row),
                                   sql_strings(arena, json->repeating_patterns)),
                      decoded, "has the same key twice in one object. " AS_STRING_ADVICE);
}

const char *json_row_format(struct json_reading reading)
{
    return reading.by_line ? "LineAsString" : "JSONAsString";
}

const char *json_row_sql(struct arena *arena, struct text_encoding encoding, const char *text)
{
    return sql_fill(arena, "trimBoth(replaceOne($x, '\\xEF\\xBB\\xBF{', '{'), ' \\t\\r')",
                    encoding_decode_sql(arena, encoding, text));
}

struct read_plan json_structure_read_plan(struct arena *arena, const struct json_structure *json,
                                          const struct column_users *users,
                                          struct json_reading reading)
{
    struct read_plan read_plan = {
        .format = "JSONEachRow",
        .must_be_utf8 = !reading.encoding.is_binary,
        .settings = settings_of(
            arena, "input_format_skip_unknown_fields=0 input_format_import_nested_json=0 "
                   "input_format_json_ignore_unknown_keys_in_named_tuple=0 "
                   "input_format_json_ignore_unnecessary_fields=0 input_format_null_as_default=1 "
                   "input_format_json_defaults_for_missing_elements_in_named_tuple=1 "
                   "input_format_json_read_numbers_as_strings=1 "
                   "input_format_json_read_bools_as_strings=1 "
                   "input_format_json_read_objects_as_strings=1 "
                   "input_format_json_read_arrays_as_strings=1")};
    struct fields structure = {0};
    struct strings names = {0}, json_texts = {0};
    EACH (member, json->root.members) {
        const char *key = (*member)->key;
        struct typing typing = {arena, false};
        struct field read = {read_plan_read_name(arena, key),
                             type_of(&typing, *member, column_use_of(arena, users, key).wanted)};
        struct raw_column column = {key, sql_name(arena, read.name), read.type};
        if (typing.holds_json)
            PUSH(arena, json_texts, key);
        PUSH(arena, structure, read);
        PUSH(arena, names, read.name);
        PUSH(arena, read_plan.columns, column);
    }
    read_plan.structure = fields_print(arena, structure);
    /* The reader is given only the columns that a query uses, and would call the others unknown. */
    read_plan.filter = arena_printf(arena, "NOT ignore(%s)", sql_names(arena, names));
    if (json_reads_whole_rows(json, reading))
        read_whole_rows(arena, json, reading, json_texts, &read_plan);
    return read_plan;
}
