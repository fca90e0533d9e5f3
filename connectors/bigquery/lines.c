/* A field is read by an expression over its JSON text, which is empty if it is absent. That yields
 * (value, problem), where problem is empty or what a check without a reason must tell. The server
 * takes 15 ms to plan one, so an object's fields of one type share it. */
#include "connectors/bigquery/lines.h"

#include "base/text.h"
#include "connectors/bigquery/values.h"
#include "parser/quote.h"
#include "rewriter/sql/pinned.h"
#include "rewriter/types/convert_scalar.h"

#define JSON_STRING "\"(?:[^\"\\\\\\\\]|\\\\\\\\.)*\""
#define JSON_NUMBER "-?(?:0|[1-9][0-9]*)(?:[.][0-9]+)?(?:[eE][+-]?[0-9]+)?"
/* Starts a string that was a number in the file. No text has it: U+FDD0 is a noncharacter. */
#define MARK "\\xEF\\xB7\\x90chgate"
#define AFTER_MARK "11"

/* The JSON functions pass a number through a double, which keeps 15 digits, and refuse an integer
 * past 64 bits. On a line that may have such a number, numbers are made strings first.
 * The last step drops the marks that follow real strings, and breaks a number used as a key. */
/* clang-format off */
#define LINE_JSON \
    "if(match(line, '^\\\\x{FEFF}|[:,[]\\\\s*-?([0-9.]{16}|[0-9.]+[eE])'), " \
    "replaceRegexpAll(replaceRegexpAll(replaceRegexpOne(line, '^\\\\x{FEFF}', ''), " \
    "'(" JSON_STRING ")|(" JSON_NUMBER ")', '\\\\1\"" MARK "\\\\2\"'), " \
    "'\"" MARK "(\"|[^\"]+\"\\\\s*:)', ''), line)"
/* clang-format on */
#define UNMARKED(json) "replaceRegexpAll(" json ", '\"" MARK "([-+.0-9eE]+)\"', '\\\\1')"

#define PATH HIDDEN_PREFIX "path"

struct reader {
    struct arena *arena;
    bool ignores_unknown;
    int names; /* Taken so far, for lambdas. */
};

static const char *let(struct reader *reader, const char *name, const char *value, const char *body)
{
    return arena_printf(reader->arena, LET("%s", "%s", "%s"), name, body, value);
}

static const char *new_name(struct reader *reader)
{
    return arena_printf(reader->arena, HIDDEN_PREFIX "j%d", reader->names++);
}

/* path and json are SQL. */
static const char *problem(struct reader *reader, const char *path, const char *reason,
                           const char *json)
{
    return arena_printf(reader->arena, "concat(%s, '\\n', %s, '\\n', " UNMARKED("%s") ")", path,
                        sql_string(reader->arena, reason), json);
}

/* A field without a path stands for several, each of which comes with its own as PATH. */
static const char *field_problem(struct reader *reader, const struct bigquery_field *field,
                                 const char *reason, const char *json)
{
    return problem(reader, field->path ? sql_string(reader->arena, field->path) : PATH, reason,
                   json);
}

static const char *text_of(struct arena *arena, enum bigquery_kind kind, const char *json)
{
    const char *template =
        "if(startsWith($x, '\"'), JSONExtractString(if(startsWith($x, '\"" MARK "'), "
        "concat('\"', substring($x, " AFTER_MARK ")), $x)), $x)";
    if (kind == BIGQUERY_JSON)
        template = UNMARKED("$x");
    if (kind == BIGQUERY_RANGE)
        template =
            arena_printf(arena,
                         "if(startsWith($x, '{'), concat('[', ifNull(JSONExtract($x, 'start', "
                         "'Nullable(String)'), 'UNBOUNDED'), ', ', ifNull(JSONExtract($x, 'end', "
                         "'Nullable(String)'), 'UNBOUNDED'), ')'), %s)",
                         template);
    return sql_fill(arena, template, json);
}

static const char *read_field(struct reader *reader, const struct bigquery_field *field,
                              const struct type *type, const char *json);

/* An object's fields that are read alike. */
struct group {
    const struct bigquery_field *first;
    const struct type *type;
    struct strings names;
    struct strings paths;
};

struct position {
    size_t group;
    size_t index; /* In the group, from 1. */
};

struct object {
    struct {
        struct group *items;
        size_t count;
    } groups;
    struct position *positions; /* Of each field. */
    struct strings names;       /* Group after group. */
};

static bool is_like(struct arena *arena, const struct group *group,
                    const struct bigquery_field *field, const struct type *type)
{
    return field->kind != BIGQUERY_RECORD && field->kind == group->first->kind &&
           field->mode == group->first->mode &&
           string_equal(type_print(arena, type), type_print(arena, group->type));
}

static struct object object_of(struct arena *arena, struct bigquery_fields fields,
                               struct fields types)
{
    struct object object = {.positions = ARENA_ARRAY(arena, struct position, fields.count)};
    for (size_t i = 0; i < fields.count; i++) {
        const struct bigquery_field *field = &fields.items[i];
        const struct type *type = types.items[i].type;
        size_t at = 0;
        while (at < object.groups.count && !is_like(arena, &object.groups.items[at], field, type))
            at++;
        if (at == object.groups.count)
            PUSH(arena, object.groups, (struct group){.first = field, .type = type});
        struct group *group = &object.groups.items[at];
        PUSH(arena, group->names, field->name);
        PUSH(arena, group->paths, field->path);
        object.positions[i] = (struct position){at, group->names.count};
    }
    EACH (group, object.groups)
        EACH (name, group->names)
            PUSH(arena, object.names, *name);
    return object;
}

/* For each of the pairs, its place in the object's names, or one past the last. Case is ignored. */
static const char *places_sql(struct arena *arena, const struct object *object, const char *pairs)
{
    size_t end = object->names.count + 1;
    return arena_printf(arena,
                        "arrayMap(k -> toUInt32(transform(lowerUTF8(k), splitByChar('\\n', "
                        "lowerUTF8(%s)), range(1, %zu), %zu)), %s.1)",
                        sql_string(arena, strings_join(arena, object->names, "\n")), end, end,
                        pairs);
}

/* The JSON text for each of the object's names. It is out of step if a key is repeated. */
static const char *texts_sql(struct arena *arena, const struct object *object, const char *pairs,
                             const char *places)
{
    const char *all = arena_printf(arena,
                                   "arrayConcat(%1$s, arraySlice(arrayDistinct(arrayConcat(%1$s, "
                                   "range(toUInt32(1), toUInt32(%2$zu)))), arrayUniq(%1$s) + 1))",
                                   places, object->names.count + 1);
    return arena_printf(arena, "arraySort((t, p) -> p, arrayResize(%s.2, length(%s)), %s)", pairs,
                        all, all);
}

/* For each group, an array of (value, problem). */
static struct strings read_groups(struct reader *reader, const struct object *object,
                                  const char *texts)
{
    struct arena *arena = reader->arena;
    struct strings arrays = {0};
    size_t start = 1;
    EACH (group, object->groups) {
        struct bigquery_field any = *group->first;
        const char *json = new_name(reader);
        any.path = any.kind == BIGQUERY_RECORD ? any.path : NULL;
        PUSH(arena, arrays,
             arena_printf(arena, "arrayMap((%s, " PATH ") -> %s, arraySlice(%s, %zu, %zu), [%s])",
                          json, read_field(reader, &any, group->type, json), texts, start,
                          group->names.count, sql_strings(arena, group->paths)));
        start += group->names.count;
    }
    return arrays;
}

/* Branches of a multiIf, for keys that are repeated or unknown. parent may be NULL. */
static const char *key_problems(struct reader *reader, const struct object *object,
                                const char *parent, const char *pairs, const char *places)
{
    struct arena *arena = reader->arena;
    struct text branches = text_new(arena);
    size_t unknown = object->names.count + 1;
    const char *prefix = sql_string(arena, parent ? arena_printf(arena, "%s.", parent) : "");
    const struct {
        const char *index;
        const char *reason;
    } searches[] = {
        {arena_printf(arena,
                      "arrayFirstIndex((p, n) -> n > 1 AND p < %zu, %s, arrayEnumerateUniq(%s))",
                      unknown, places, places),
         "is the second one for this field"},
        {arena_printf(arena, "indexOf(%s, %zu)", places, unknown),
         "is in a field that the schema lacks. Add it, or choose ignore_unknown_values = true"}};
    for (size_t i = 0; i < (reader->ignores_unknown ? 1 : 2); i++) {
        const char *pair = arena_printf(arena, "%s[%s]", pairs, searches[i].index);
        text_printf(&branches, "%s > 0, %s, ", searches[i].index,
                    problem(reader, arena_printf(arena, "concat(%s, %s.1)", prefix, pair),
                            searches[i].reason, sql_fill(arena, "$x.2", pair)));
    }
    return branches.data;
}

/* (texts, problem with the keys) */
static const char *open_record(struct reader *reader, const struct bigquery_field *field,
                               const struct object *object, const char *json)
{
    struct arena *arena = reader->arena;
    const char *pairs = new_name(reader), *places = new_name(reader);
    const char *opened =
        arena_printf(arena, "(%s, multiIf(NOT startsWith(%s, '{'), %s, %s''))",
                     texts_sql(arena, object, pairs, places), json,
                     field_problem(reader, field, "is no object, but the field is a RECORD", json),
                     key_problems(reader, object, field->path, pairs, places));
    return let(reader, pairs, sql_fill(arena, "JSONExtractKeysAndValuesRaw($x)", json),
               let(reader, places, places_sql(arena, object, pairs), opened));
}

/* The server nests only 64 lambdas, which leaves four for each of BigQuery's 15 levels. */
static const char *read_record(struct reader *reader, const struct bigquery_field *field,
                               const struct type *type, const char *json)
{
    struct arena *arena = reader->arena;
    struct object object = object_of(arena, field->fields, type->fields);
    const char *opened = new_name(reader), *read = new_name(reader);
    struct strings groups = read_groups(reader, &object, sql_fill(arena, "$x.1", opened));
    struct text values = text_new(arena), problems = text_new(arena);
    for (size_t i = 0; i < field->fields.count; i++)
        text_item(&values, ", ", "tupleElement(%s, %zu).1[%zu]", read,
                  object.positions[i].group + 1, object.positions[i].index);
    for (size_t i = 0; i < groups.count; i++)
        text_printf(&problems, ", tupleElement(%s, %zu).2", read, i + 1);
    const char *result =
        arena_printf(arena, "(tuple(%s), arrayFirst(p -> p != '', arrayConcat([%s.2]%s)))",
                     values.data, opened, problems.data);
    return let(
        reader, opened, open_record(reader, field, &object, json),
        let(reader, read, sql_fill(arena, "tuple($x)", strings_join(arena, groups, ", ")), result));
}

/* One value that is neither null nor an array. */
static const char *read_value(struct reader *reader, const struct bigquery_field *field,
                              const struct type *type, const char *json)
{
    struct arena *arena = reader->arena;
    if (field->kind == BIGQUERY_RECORD)
        return read_record(reader, field, type, json);
    const char *value = new_name(reader), *parser = bigquery_parser_sql(arena, field),
               *text = text_of(arena, field->kind, json);
    const char *invalid = arena_printf(arena, "is not a valid %s", bigquery_kind_name(field->kind));
    const char *not_flat =
        field_problem(reader, field, "is an object, but the field is no RECORD", json);
    if (field->kind == BIGQUERY_JSON || field->kind == BIGQUERY_RANGE)
        return arena_printf(arena, "(%s, '')", text);
    if (!parser)
        return arena_printf(arena, "(%s, if(startsWith(%s, '{'), %s, ''))", text, json, not_flat);
    const char *name = new_name(reader);
    return let(reader, value, let(reader, name, text, sql_fill(arena, parser, name)),
               arena_printf(arena, "(assumeNotNull(%s), if(isNull(%s), %s, ''))", value, value,
                            field_problem(reader, field, invalid, json)));
}

static const char *read_array(struct reader *reader, const struct bigquery_field *field,
                              const struct type *type, const char *json)
{
    struct arena *arena = reader->arena;
    const char *item = new_name(reader), *read = new_name(reader), *items = new_name(reader);
    bool is_json = field->kind == BIGQUERY_JSON;
    const char *element = arena_printf(
        arena, "(%s.1, multiIf(%s = 'null' AND %d, %s, startsWith(%s, '[') AND %d, %s, %s.2))",
        read, item, !is_json,
        field_problem(reader, field, "cannot be an element of an array", item), item, !is_json,
        field_problem(reader, field, "is an array within an array", item), read);
    const char *result = arena_printf(
        arena,
        "(%s.1, if(%s IN ('', 'null') OR startsWith(%s, '['), arrayFirst(p -> p != '', %s.2), %s))",
        items, json, json, items,
        field_problem(reader, field, "is no array, but the field is REPEATED", json));
    return let(
        reader, items,
        arena_printf(
            arena, "arrayMap(%s -> %s, JSONExtractArrayRaw(%s))", item,
            let(reader, read, read_value(reader, field, type->fields.items[0].type, item), element),
            json),
        result);
}

static const char *read_field(struct reader *reader, const struct bigquery_field *field,
                              const struct type *type, const char *json)
{
    struct arena *arena = reader->arena;
    if (field->mode == BIGQUERY_REPEATED)
        return read_array(reader, field, type, json);
    const char *read = new_name(reader), *absent = sql_fill(arena, "$x IN ('', 'null')", json);
    const char *value = sql_fill(arena, "$x.1", read);
    if (type->nullable)
        value = arena_printf(arena, "if(%s, NULL, %s)", absent, value);
    const char *result = arena_printf(
        arena, "(%s, multiIf(%s, %s, startsWith(%s, '[') AND %d, %s, %s.2))", value, absent,
        field->mode == BIGQUERY_REQUIRED
            ? field_problem(reader, field, "is missing or null, but the field is REQUIRED", "''")
            : "''",
        json, field->kind != BIGQUERY_JSON,
        field_problem(reader, field, "is an array, but the field is not REPEATED", json), read);
    return let(reader, read, read_value(reader, field, type, json), result);
}

static void add_check(struct arena *arena, struct read_plan *read_plan, const char *column,
                      const char *told)
{
    PUSH(arena, read_plan->checks,
         (struct check){sql_fill(arena, "$x != ''", told), FLAW_INVALID, column, told, ""});
}

#define PAIRS HIDDEN_PREFIX "pairs"
#define PLACES HIDDEN_PREFIX "places"
#define TEXTS HIDDEN_PREFIX "texts"
#define LINE_PROBLEM HIDDEN_PREFIX "line"
#define GROUP HIDDEN_PREFIX "group"

/* A branch of a multiIf, for a line that is not in the encoding. given is the line in the file. */
static const char *encoding_problem(struct reader *reader, struct text_encoding encoding,
                                    const char *given)
{
    struct arena *arena = reader->arena;
    struct checks checks = {0};
    encoding_check_decoding(arena, encoding, "", given, &checks);
    if (encoding_is_utf8(encoding))
        encoding_check_utf8(arena, (struct features){0}, "", given, type_parse(arena, "String"),
                            &checks);
    if (!checks.count)
        return "";
    return arena_printf(arena, "%s, %s, ", checks.items->condition,
                        problem(reader, "''", checks.items->reason, checks.items->value));
}

static struct strings steps_of(struct reader *reader, const struct object *object,
                               struct text_encoding encoding, const char *given)
{
    struct arena *arena = reader->arena;
    struct strings steps = {0}, groups = read_groups(reader, object, TEXTS);
    const char *kept = encoding.charset ? sql_fill(arena, "$x, line", given) : given;
    if (encoding.charset)
        PUSH(arena, steps,
             arena_printf(arena, "%s, %s AS line", given,
                          encoding_decode_sql(arena, encoding, given)));
    PUSH(arena, steps,
         arena_printf(arena, "%s, JSONExtractKeysAndValuesRaw(%s) AS " PAIRS, kept, LINE_JSON));
    PUSH(arena, steps,
         arena_printf(arena, "%s, " PAIRS ", %s AS " PLACES, kept,
                      places_sql(arena, object, PAIRS)));
    PUSH(arena, steps,
         arena_printf(
             arena,
             "%s AS " TEXTS ", multiIf(%sempty(" PAIRS ") AND NOT match(line, "
             "'^\\\\x{FEFF}?\\\\s*[{]\\\\s*[}]\\\\s*$'), %s, %s'') AS " LINE_PROBLEM,
             texts_sql(arena, object, PAIRS, PLACES), encoding_problem(reader, encoding, given),
             problem(reader, "''",
                     "is not one JSON object. With a schema.json, each line must be one", "line"),
             key_problems(reader, object, NULL, PAIRS, PLACES)));
    struct text last = text_new(arena);
    text_add(&last, LINE_PROBLEM);
    for (size_t i = 0; i < groups.count; i++)
        text_printf(&last, ", %s AS " GROUP "%zu", groups.items[i], i);
    PUSH(arena, steps, last.data);
    return steps;
}

struct read_plan bigquery_lines_read_plan(struct arena *arena, struct bigquery_fields fields,
                                          bool ignore_unknown_values, struct text_encoding encoding)
{
    struct reader reader = {arena, ignore_unknown_values, 0};
    struct read_plan typed = bigquery_parquet_read_plan(arena, fields);
    struct fields types = {0};
    for (size_t i = 0; i < fields.count; i++)
        PUSH(arena, types, (struct field){NULL, typed.columns.items[i].type});
    struct object object = object_of(arena, fields, types);
    const char *given = encoding.charset ? "bytes" : "line";
    struct read_plan read_plan = {
        .format = "LineAsString",
        .settings = settings_of(arena, "max_parser_backtracks=0"),
        .structure = sql_fill(arena, "$x String", given),
        .filter = sql_fill(arena, "notEmpty(trimBoth($x, ' \\t\\r\\f'))", given),
        .steps = steps_of(&reader, &object, encoding, given)};
    add_check(arena, &read_plan, "", LINE_PROBLEM);
    for (size_t i = 0; i < fields.count; i++) {
        struct raw_column column = typed.columns.items[i];
        struct position at = object.positions[i];
        column.sql = arena_printf(arena, "CAST(" GROUP "%zu.1[%zu], %s)", at.group, at.index,
                                  sql_string(arena, type_print(arena, column.type)));
        PUSH(arena, read_plan.columns, column);
        add_check(arena, &read_plan, column.name,
                  arena_printf(arena, GROUP "%zu.2[%zu]", at.group, at.index));
    }
    return read_plan;
}
