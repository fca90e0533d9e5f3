#include "rewriter/formats/json_structure.h"

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "parser/quote.h"
#include "rewriter/sql/pinned.h"

#define MAX_DEPTH 32

enum seen { SEEN_STRING = 1, SEEN_NUMBER = 2, SEEN_ARRAY = 4, SEEN_OBJECT = 8, SEEN_TOO_MUCH = 16 };

struct node {
    const char *key;
    unsigned seen;
    struct node *element;
    struct {
        struct node **items;
        size_t count;
    } members;
};

struct json_structure {
    struct arena *arena;
    struct node root;
    bool changed;
    bool reader_minds_case;
    bool case_matters; /* Then the reader would miss a key, so JSON functions take rows apart. */
};

struct json_structure *json_structure_new(struct arena *arena)
{
    struct json_structure *structure = ARENA_NEW(arena, struct json_structure);
    structure->arena = arena;
    return structure;
}

void json_structure_fit(struct json_structure *structure, struct features features)
{
    structure->reader_minds_case = !features.has[FEATURE_JSON_KEYS_IN_ANY_CASE];
}

/* The exact regular expression is slow, so rows are first thinned by a cheap key: split at the
 * quotes, keep the keys, and drop the digits. */
const char *json_skeletons_sql(struct arena *arena, const char *relation)
{
    return arena_printf(
        arena,
        "SELECT DISTINCT replaceRegexpAll(json, '(" JSON_STRING_PATTERN "\\\\s*:)|"
        "(\")(?:[^\"\\\\\\\\]|\\\\\\\\.)*(\")|-?([0-9])[0-9.eE+-]*', '\\\\1\\\\2\\\\3\\\\4') "
        "FROM (SELECT json FROM %s LIMIT 1 BY "
        "cityHash64(arrayStringConcat(arrayMap((piece, next, i) -> if(i %% 2 = 1, "
        "translate(piece, '123456789.-+0', ''), if(startsWith(trimLeft(next), ':'), piece, '')), "
        "splitByChar('\"', replaceAll(replaceAll(replaceAll(json, '\\\\\\\\', '\\\\/'), "
        "'\\\\\"', '\\\\q'), '[]', '[ ]')) AS pieces, "
        "arrayPushBack(arrayPopFront(pieces), ''), arrayEnumerate(pieces)), '\"')))",
        relation);
}

static void mark(struct json_structure *structure, struct node *node, unsigned seen)
{
    structure->changed |= (node->seen & seen) != seen;
    node->seen |= seen;
}

/* At the top, the reader matches keys ignoring case, so Amount and amount are one column unless
 * a row has both. */
static struct node *find_member(struct node *node, const json_t *object, const char *key,
                                bool at_top)
{
    struct node *similar = NULL;
    EACH (member, node->members) {
        if (string_equal((*member)->key, key))
            return *member;
        if (at_top && string_equal_nocase((*member)->key, key) &&
            !json_object_get(object, (*member)->key))
            similar = *member;
    }
    return similar;
}

static void add_value(struct json_structure *structure, struct node *node, json_t *value,
                      int depth);

static void add_members(struct json_structure *structure, struct node *node, json_t *object,
                        int depth)
{
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        struct node *member = find_member(node, object, key, depth == 0);
        /* These cannot name a tuple's field, or would clash with the server's own subcolumns. */
        bool unusable = !*key || (depth && (strchr(key, '.') || string_in(key, "null size0")));
        if (!member && (unusable ||
                        node->members.count == (depth ? MAX_JSON_NESTED_KEYS : MAX_JSON_COLUMNS))) {
            mark(structure, node, SEEN_TOO_MUCH);
            return;
        }
        if (!member) {
            member = ARENA_NEW(structure->arena, struct node);
            member->key = arena_strdup(structure->arena, key);
            PUSH(structure->arena, node->members, member);
            structure->changed = true;
        }
        if (!depth && structure->reader_minds_case && !structure->case_matters &&
            !string_equal(read_plan_read_name(structure->arena, member->key), key))
            structure->case_matters = structure->changed = true;
        add_value(structure, member, value, depth + 1);
    }
}

static void add_value(struct json_structure *structure, struct node *node, json_t *value, int depth)
{
    if (json_is_null(value) || (node->seen & SEEN_TOO_MUCH))
        return;
    if (depth > MAX_DEPTH) {
        mark(structure, node, SEEN_TOO_MUCH);
    } else if (json_is_object(value)) {
        mark(structure, node, SEEN_OBJECT);
        add_members(structure, node, value, depth);
    } else if (json_is_array(value)) {
        mark(structure, node, SEEN_ARRAY);
        if (!node->element)
            node->element = ARENA_NEW(structure->arena, struct node);
        for (size_t i = 0; i < json_array_size(value); i++)
            add_value(structure, node->element, json_array_get(value, i), depth + 1);
    } else {
        mark(structure, node, json_is_string(value) ? SEEN_STRING : SEEN_NUMBER);
    }
}

enum status json_structure_add(struct json_structure *structure, const char *skeleton,
                               bool *changed, struct error *err)
{
    json_t *row = json_loads(skeleton, 0, NULL);
    structure->changed = false;
    if (json_is_object(row))
        add_value(structure, &structure->root, row, 0);
    json_decref(row);
    *changed |= structure->changed;
    if (!(structure->root.seen & SEEN_TOO_MUCH))
        return ST_OK;
    return error_set(
        err, CH_LIMIT_EXCEEDED,
        "The JSON rows have an empty key, or more than %d different keys. To load each "
        "row as one String, use format = 'JSONAsString'",
        MAX_JSON_COLUMNS);
}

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

/* The server's JSON functions would turn 1.50 into 1.5 and refuse a number past 64 bits, so
 * numbers are put in quotes first. */
#define LINE "trimBoth(replaceOne(line, '\\xEF\\xBB\\xBF', ''), ' \\t\\r')"
#define QUOTED_LINE                                                          \
    "translate(replaceAll(replaceRegexpAll(" LINE ", '(" JSON_STRING_PATTERN \
    ")|(" JSON_NUMBER_PATTERN ")', '\\\\1\\x01\\\\2\\x01'), '\\x01\\x01', ''), '\\x01', '\"')"

static void read_whole_rows(struct arena *arena, const char *format, bool any_json_text,
                            struct read_plan *read_plan)
{
    read_plan->format = format;
    read_plan->structure = "line String";
    read_plan->filter = "notEmpty(" LINE ")";
    const char *broken =
        any_json_text ? "JSONType(" LINE ") != 'Object'" : "JSONType(" QUOTED_LINE ") != 'Object'";
    PUSH(arena, read_plan->checks,
         (struct check){broken, FLAW_INVALID, "", "line", "is not one JSON object"});
}

struct read_plan json_structure_read_plan(struct arena *arena, const struct json_structure *json,
                                          const struct column_users *users, bool by_line)
{
    struct read_plan read_plan = {
        .format = "JSONEachRow",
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
    struct strings names = {0};
    bool any_json_text = false;
    EACH (member, json->root.members) {
        const char *key = (*member)->key;
        struct typing typing = {arena, false};
        struct field read = {read_plan_read_name(arena, key),
                             type_of(&typing, *member, column_use_of(arena, users, key).wanted)};
        struct raw_column column = {key, sql_name(arena, read.name), read.type};
        if (by_line || json->case_matters)
            column.sql =
                arena_printf(arena, "JSONExtractCaseInsensitive(%s, %s, %s)",
                             typing.holds_json ? LINE : QUOTED_LINE, sql_string(arena, key),
                             sql_string(arena, type_print(arena, read.type)));
        any_json_text |= typing.holds_json;
        PUSH(arena, structure, read);
        PUSH(arena, names, read.name);
        PUSH(arena, read_plan.columns, column);
    }
    read_plan.structure = fields_print(arena, structure);
    /* The reader is given only the columns that a query uses, and would call the others unknown. */
    read_plan.filter = arena_printf(arena, "NOT ignore(%s)", sql_names(arena, names));
    if (by_line || json->case_matters)
        read_whole_rows(arena, by_line ? "LineAsString" : "JSONAsString", any_json_text,
                        &read_plan);
    return read_plan;
}
