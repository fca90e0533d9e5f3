/* The `schema` option as bq spells it: a schema.json, or name:TYPE,... */
#include "base/error.h"
#include "base/text.h"
#include "connectors/bigquery/lines.h"
#include "connectors/schema_syntax.h"
#include "parser/options.h"

static const char *skip_preamble(const char *text)
{
    text += string_starts_with(text, "\xEF\xBB\xBF") ? 3 : 0;
    return text + strspn(text, " \t\r\n");
}

/* name:TYPE,name:TYPE, as bq takes on its command line. */
static bool is_inline(const char *text)
{
    return text[strcspn(text, ": \t\r\n`\"")] == ':';
}

static bool is_file_name(const char *text)
{
    return string_ends_with(text, ".json") && !strpbrk(text, " :");
}

static bool recognizes(const char *text)
{
    text = skip_preamble(text);
    return *text == '[' || *text == '{' || is_inline(text) || is_file_name(text);
}

static json_t *expand_inline(struct arena *arena, const char *text)
{
    json_t *fields = json_array();
    struct strings parts = string_split(arena, text, ',');
    EACH (part, parts) {
        struct span name = {*part, strcspn(*part, ":")};
        struct span type =
            span_trim(span_of(name.data[name.size] ? *part + name.size + 1 : "STRING"));
        name = span_trim(name);
        json_array_append_new(fields, json_pack("{so so}", "name",
                                                json_stringn_nocheck(name.data, name.size), "type",
                                                json_stringn_nocheck(type.data, type.size)));
    }
    return fields;
}

enum status bigquery_schema_read(struct arena *arena, const char *text,
                                 struct bigquery_fields *fields, struct error *err)
{
    json_error_t problem = {0};
    text = skip_preamble(text);
    if (is_file_name(text))
        return error_set(err, CH_BAD_ARGUMENTS,
                         "Give the text of %s, between $$ and $$, and not its name", text);
    json_t *schema = json_owned(arena, strchr("[{", *text) ? json_loads(text, 0, &problem)
                                                           : expand_inline(arena, text));
    if (!schema)
        return error_set(err, CH_BAD_ARGUMENTS, "Line %d is not valid JSON: %s", problem.line,
                         problem.text);
    /* As bq show prints a whole table. */
    schema = json_object_get(schema, "schema") ? json_object_get(schema, "schema") : schema;
    return bigquery_schema_parse(
        arena, json_is_array(schema) ? schema : json_object_get(schema, "fields"), fields, err);
}

static enum status parse(struct arena *arena, const char *text, struct foreign_schema *schema,
                         struct error *err)
{
    struct bigquery_fields *fields = ARENA_NEW(arena, struct bigquery_fields);
    TRY(bigquery_schema_read(arena, text, fields, err));
    schema->fields = bigquery_declared(arena, *fields);
    schema->comments = bigquery_comments(arena, *fields);
    schema->state = fields;
    return ST_OK;
}

static struct read_plan json_read_plan(struct arena *arena, const struct foreign_schema *schema,
                                       struct options options)
{
    const struct bigquery_fields *fields = schema->state;
    return bigquery_lines_read_plan(arena, *fields,
                                    options_flag(options, "ignore_unknown_values", false),
                                    encoding_of(options));
}

const struct schema_syntax bigquery_schema_syntax = {recognizes, parse, json_read_plan};
