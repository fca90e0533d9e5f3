/* Each field becomes one expression over its JSON text, which is empty if it is absent. That yields
 * (value, problem), where problem is empty or what a check without a reason must tell. */
#include "rewriter/bigquery_lines.h"

#include "base/text.h"
#include "rewriter/convert_scalar.h"
#include "rewriter/pinned.h"
#include "rewriter/quote.h"
#include "rewriter/text_forms.h"

#define JSON_STRING "\"(?:[^\"\\\\\\\\]|\\\\\\\\.)*\""
#define JSON_NUMBER "-?(?:0|[1-9][0-9]*)(?:[.][0-9]+)?(?:[eE][+-]?[0-9]+)?"
/* Starts a string that was a number in the file. No text has it: U+FDD0 is a noncharacter. */
#define MARK          \
    "\\xEF\\xB7\\x90" \
    "chgate"
#define AFTER_MARK "11"
#define HOURS "([01][0-9]|2[0-3])"
#define CLOCK HOURS ":([0-5][0-9])(?::([0-5][0-9])(?:[.]([0-9]{1,6}))?)?"
#define DAY "([0-9]{4}-[0-9]{2}-[0-9]{2})"
#define ZONE " ?(?:[Zz]|UTC|([+-])(0[0-9]|1[0-4])(?::?([0-5][0-9]))?)?"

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

static const char *field_problem(struct reader *reader, const struct bigquery_field *field,
                                 const char *reason, const char *json)
{
    return problem(reader, sql_string(reader->arena, field->path), reason, json);
}

/* clang-format off */
/* Microseconds since 1970, or NULL, from the groups of DAY, CLOCK and ZONE. The server would roll
 * 30 February into March, so the day must print back as it was. */
#define TICKS(pattern, text) \
    LET("g", "extractGroups(" text ", '^" pattern "$')", \
        "if(notEmpty(g) AND substring(toString(toDateTime64OrZero(g[1], 3, 'UTC')), 1, 10) = g[1] " \
        "AND g[1] >= '0001', reinterpret(toDateTime64OrZero(g[1], 3, 'UTC'), 'Int64') * 1000 + " \
        "(toInt64OrZero(g[2]) * 3600 + toInt64OrZero(g[3]) * 60 + toInt64OrZero(g[4]) + " \
        "if(g[6] = '-', 60, -60) * (toInt64OrZero(g[7]) * 60 + toInt64OrZero(g[8]))) * 1000000 + " \
        "toInt64OrZero(rightPad(g[5], 6, '0')), NULL)")
#define MOMENT(ticks) \
    LET("t", ticks, "if(t BETWEEN -62135596800000000 AND 253402300799999999, " \
                    "reinterpret(assumeNotNull(t), 'DateTime64(6, \\'UTC\\')'), NULL)")

/* Each reads the text $x, and gives NULL if it is no such value. The general conversions take many
 * times as long to plan, which a schema of hundreds of fields cannot afford. */
static const char *const parsers[BIGQUERY_RECORD] = {
    [BIGQUERY_INTEGER] = "if(toString(toInt64OrZero($x)) = $x OR match($x, '^[+-]?[0-9]{1,18}$'), "
                         "toInt64OrZero($x), NULL)",
    [BIGQUERY_FLOAT] = "if(isInfinite(toFloat64OrZero($x)) AND match($x, '[0-9]'), NULL, "
                       "toFloat64OrNull($x))",
    [BIGQUERY_BOOLEAN] = "if(match($x, '(?i)^(true|false|yes|no|[tfyn01])$'), "
                         "match($x, '(?i)^[ty1]'), NULL)",
    [BIGQUERY_BYTES] = "if(match($x, '^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$'), "
                       "tryBase64Decode($x), NULL)",
    [BIGQUERY_DATE] = "intDiv(" TICKS(DAY, "$x") ", 86400000000)",
    [BIGQUERY_TIME] = "if(match($x, '^" CLOCK "$'), "
                      "toTime64OrZero(if(length($x) = 5, concat($x, ':00'), $x), 6), NULL)",
    [BIGQUERY_DATETIME] = MOMENT(TICKS(DAY "(?:[Tt ]" CLOCK ")?", "$x")),
    /* A time of day is required, and a number counts seconds since 1970. */
    [BIGQUERY_TIMESTAMP] = MOMENT("if(match($x, '^-?[0-9]{1,12}([.][0-9]{1,6})?$'), "
                                  "reinterpret(toDecimal64OrZero($x, 6), 'Int64'), "
                                  TICKS(DAY "[Tt ]" CLOCK ZONE, "replaceAll($x, '/', '-')") ")"),
};

/* The server drops the digits past the scale, and checks no precision. */
#define DECIMAL \
    LET("d", "toDecimal%dOrNull($x, %d)", \
        "if(match($x, '^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]{1,3})?$') AND " \
        SIGNIFICANT_DIGITS("$x") " = " SIGNIFICANT_DIGITS("toString(d)") " AND " \
        "match(toString(d), '^-?(0|[0-9]{0,%d})([.]|$)'), d, NULL)")
/* clang-format on */

/* NULL if any text will do. */
static const char *parser_of(struct arena *arena, const struct bigquery_field *field)
{
    if (!field->precision)
        return parsers[field->kind];
    return arena_printf(arena, DECIMAL, field->precision - field->scale,
                        field->precision > 38 ? 256 : 128, field->scale);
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

static const char *lower_keys(struct arena *arena, const char *pairs)
{
    return sql_fill(arena, "arrayMap(k -> lowerUTF8(k), $x.1)", pairs);
}

/* Keys match ignoring case. */
static const char *read_member(struct reader *reader, const struct bigquery_field *field,
                               const struct type *type, const char *pairs)
{
    struct arena *arena = reader->arena;
    const char *name = new_name(reader);
    return let(reader, name,
               arena_printf(arena, "%s.2[indexOf(%s, lowerUTF8(%s))]", pairs,
                            lower_keys(arena, pairs), sql_string(arena, field->name)),
               read_field(reader, field, type, name));
}

/* Branches of a multiIf, for keys that are repeated or unknown. parent may be NULL. */
static const char *key_problems(struct reader *reader, struct bigquery_fields fields,
                                const char *parent, const char *pairs)
{
    struct arena *arena = reader->arena;
    struct text known = text_new(arena), branches = text_new(arena);
    EACH (field, fields)
        text_item(&known, "\n", "%s", field->name);
    const char *names =
        arena_printf(arena, "splitByChar('\\n', lowerUTF8(%s))", sql_string(arena, known.data));
    const char *keys = lower_keys(arena, pairs),
               *prefix = sql_string(arena, parent ? arena_printf(arena, "%s.", parent) : "");
    const struct {
        const char *index;
        const char *reason;
    } searches[] = {
        {arena_printf(arena,
                      "arrayFirstIndex((k, n) -> n > 1 AND has(%s, k), %s, "
                      "arrayEnumerateUniq(%s))",
                      names, keys, keys),
         "is the second one for this field"},
        {arena_printf(arena, "arrayFirstIndex(k -> NOT has(%s, k), %s)", names, keys),
         "is in a field that the schema lacks. Add it, or choose ignore_unknown_values = true"}};
    for (size_t i = 0; i < (reader->ignores_unknown ? 1 : 2); i++) {
        const char *pair = arena_printf(arena, "%s[%s]", pairs, searches[i].index);
        text_printf(&branches, "%s > 0, %s, ", searches[i].index,
                    problem(reader, arena_printf(arena, "concat(%s, %s.1)", prefix, pair),
                            searches[i].reason, sql_fill(arena, "$x.2", pair)));
    }
    return branches.data;
}

static const char *read_record(struct reader *reader, const struct bigquery_field *field,
                               const struct type *type, const char *json)
{
    struct arena *arena = reader->arena;
    const char *pairs = new_name(reader), *read = new_name(reader);
    struct text members = text_new(arena), values = text_new(arena), problems = text_new(arena);
    for (size_t i = 0; i < field->fields.count; i++) {
        text_item(&members, ", ", "%s",
                  read_member(reader, &field->fields.items[i], type->fields.items[i].type, pairs));
        text_item(&values, ", ", "tupleElement(%s, %zu).1", read, i + 1);
        text_item(&problems, ", ", "tupleElement(%s, %zu).2", read, i + 1);
    }
    const char *result = arena_printf(
        arena,
        "(tuple(%s), multiIf(NOT startsWith(%s, '{'), %s, %sarrayFirst(p -> p != '', [%s])))",
        values.data, json,
        field_problem(reader, field, "is no object, but the field is a RECORD", json),
        key_problems(reader, field->fields, field->path, pairs), problems.data);
    return let(reader, pairs, sql_fill(arena, "JSONExtractKeysAndValuesRaw($x)", json),
               let(reader, read, sql_fill(arena, "tuple($x)", members.data), result));
}

/* One value that is neither null nor an array. */
static const char *read_value(struct reader *reader, const struct bigquery_field *field,
                              const struct type *type, const char *json)
{
    struct arena *arena = reader->arena;
    if (field->kind == BIGQUERY_RECORD)
        return read_record(reader, field, type, json);
    const char *value = new_name(reader), *parser = parser_of(arena, field),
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

static void add_check(struct arena *arena, struct layout *layout, const char *column,
                      const char *problem_sql, const char *shown)
{
    PUSH(arena, layout->checks,
         (struct check){sql_fill(arena, "$x != ''", problem_sql), FLAW_INVALID, column, shown, ""});
}

struct layout bigquery_lines_layout(struct arena *arena, struct bigquery_fields fields,
                                    bool ignore_unknown_values)
{
    static const char pairs[] = HIDDEN_PREFIX "pairs";
    struct reader reader = {arena, ignore_unknown_values, 0};
    struct layout typed = bigquery_parquet_layout(arena, fields);
    struct layout layout = {
        .format = "LineAsString", .structure = "line String", .filter = "match(line, '\\\\S')"};
    layout.settings = settings_of(arena, "max_parser_backtracks=0");
    /* All of these stand in one select list, so each may use the others' aliases. */
    const char *line =
        arena_printf(arena,
                     "(multiIf(empty(JSONExtractKeysAndValuesRaw(" LINE_JSON
                     ") AS %s) AND NOT match(line, '^\\\\x{FEFF}?\\\\s*[{]\\\\s*[}]\\\\s*$'), %s, "
                     "%s'') AS " HIDDEN_PREFIX "line)",
                     pairs, problem(&reader, "''", "is not one JSON object", "line"),
                     key_problems(&reader, fields, NULL, pairs));
    add_check(arena, &layout, "", line, HIDDEN_PREFIX "line");
    for (size_t i = 0; i < fields.count; i++) {
        struct raw_column column = typed.columns.items[i];
        const char *name = new_name(&reader), *told = sql_fill(arena, "$x.2", name);
        column.sql = arena_printf(arena, "CAST((%s AS %s).1, %s)",
                                  read_member(&reader, &fields.items[i], column.type, pairs), name,
                                  sql_string(arena, type_print(arena, column.type)));
        PUSH(arena, layout.columns, column);
        add_check(arena, &layout, column.name, told, told);
    }
    return layout;
}
