/* A link to a MongoDB collection. The server's engine reads a field as one type, and makes text of
 * any value without saying what it was. So the view refuses what may have been changed. */
#include "connectors/link.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/mongo/bson/extended_json.h"
#include "connectors/mongo/bson/key.h"
#include "connectors/mongo/excluded.h"
#include "connectors/mongo/link.sql.h"
#include "connectors/mongo/schema/schema.h"
#include "parser/options.h"
#include "parser/quote.h"
#include "rewriter/formats/nested_predicate.h"
#include "rewriter/formats/read_plan.h"
#include "rewriter/sql/template.h"
#include "rewriter/types/far_times.h"
#include "rewriter/types/guard.h"

#include <regex.h>

/* How the engine prints numbers and dates. It cuts doubles and dates, but in JSON only dates. */
#define CUT_DOUBLE "-?[0-9]+[.][0-9]{6}"
#define CUT_DATE "[0-9]{4}-[0-9]{2}-[0-9]{2} [0-9]{2}:[0-9]{2}:[0-9]{2}"
#define PRINTED_NUMBER "^(" CUT_DOUBLE "|-?(0|[1-9][0-9]*|inf|nan))$"
#define PRINTED_DECIMAL "^-?(0|[1-9][0-9]*)([.][0-9]+)?(E[-+][0-9]+)?$"
#define CUT_TEXT "^(" CUT_DOUBLE "|" CUT_DATE ")$|^[[{].*\"" CUT_DATE "\""

/* The engine gives nested documents only as JSON text. */
static const struct type *shown_type(struct arena *arena, const struct type *type)
{
    if (type->kind == TYPE_ARRAY)
        return type_array(arena, shown_type(arena, type->fields.items[0].type));
    return type_is_container(type) || type->kind == TYPE_NOTHING
               ? type_parse(arena, "Nullable(String)")
               : type_nullable(arena, type);
}

/* Asked for an integer, the engine would make 1 of 1.5. Text can be checked. */
static const struct type *read_type(struct arena *arena, const struct type *leaf, void *context)
{
    (void)context;
    return type_is_number(leaf) && leaf->kind != TYPE_FLOAT ? type_parse(arena, "Nullable(String)")
                                                            : leaf;
}

/* type is what the engine reads the value as, or NULL inside JSON. */
static bool is_read_exactly(const struct element *value, const struct type *type)
{
    struct element member;
    switch (value->type) {
    case BSON_TYPE_DOCUMENT:
    case BSON_TYPE_ARRAY:
        type = type && type->kind == TYPE_ARRAY ? type->fields.items[0].type : NULL;
        for (struct walk walk = walk_of(value->value); walk_next(&walk, &member);)
            if (!is_read_exactly(&member, type))
                return false;
        return true;
    case BSON_TYPE_DOUBLE:
        return !type || type->kind == TYPE_FLOAT;
    case BSON_TYPE_DATE_TIME:
        return type && type->kind == TYPE_TIME;
    case BSON_TYPE_DECIMAL128:
        return type;
    case BSON_TYPE_BINARY:
    case BSON_TYPE_REGEX:
        return true;
    default:
        return node_kind_of(value) != NODE_JSON;
    }
}

static bool is_readable(struct documents sample, const char *name, const struct type *type)
{
    EACH (document, sample) {
        struct element value = member_of(*document, name);
        if (value.type != BSON_TYPE_EOD && !is_read_exactly(&value, type))
            return false;
    }
    return true;
}

static bool has_strings_that_look_cut(struct documents sample, const char *name)
{
    regex_t pattern;
    bool found = false;
    if (regcomp(&pattern, CUT_TEXT, REG_EXTENDED | REG_NOSUB) != 0)
        return true;
    EACH (document, sample)
        found |= regexec(&pattern, member_string(*document, name).data, 0, NULL, 0) == 0;
    regfree(&pattern);
    return found;
}

/* When what the engine gave for a column of that type may differ from the document's value. */
static const char *doubt_sql(struct arena *arena, const char *sql, const struct type *type,
                             int depth)
{
    const char *element = arena_printf(arena, HIDDEN_PREFIX "%d", depth);
    switch (type->kind) {
    case TYPE_ARRAY:
        return arena_printf(arena, "arrayExists(%s -> ifNull(%s, 0), %s)", element,
                            doubt_sql(arena, element, type->fields.items[0].type, depth + 1), sql);
    case TYPE_STRING:
        return sql_fill(arena, "match($x, '" CUT_TEXT "')", sql);
    case TYPE_BOOL:
        return sql_fill(arena, "$x != 'true' AND $x != 'false'", sql);
    case TYPE_INTEGER:
    case TYPE_DECIMAL:
        return sql_fill(
            arena, "match($x, '^" CUT_DOUBLE "$') OR NOT match($x, '" PRINTED_DECIMAL "')", sql);
    case TYPE_FLOAT: /* It may have been an Int64. */
        return sql_fill(arena, "abs($x) BETWEEN exp2(53) AND exp2(63)", sql);
    case TYPE_TIME: /* A server that knows only 1900 to 2299 moves other times into those years. */
        return arena_printf(arena,
                            "toUnixTimestamp64Milli(%1$s) NOT BETWEEN %2$ld AND %3$ld OR "
                            "(toYear(%1$s) IN (1900, 2299) AND toUnixTimestamp64Milli(%1$s) NOT "
                            "BETWEEN " FIRST_NEAR_SECOND " * 1000 AND " END_NEAR_SECOND
                            " * 1000 - 1)",
                            sql, FIRST_MILLISECOND, LAST_MILLISECOND);
    default:
        return "0";
    }
}

struct view {
    struct arena *arena;
    struct link *link;
    struct documents sample;
    struct fields read;    /* From the engine. */
    struct fields as_text; /* The fields with floats, read as text from t_schemas. */
    struct text strays;    /* For each of them, its name if a document has no number there. */
    struct text list;
    struct text unreadable;
};

static const struct type *as_text(struct arena *arena, const struct type *leaf, void *context)
{
    (void)leaf, (void)context;
    return type_parse(arena, "Nullable(String)");
}

static const char *is_no_number(struct arena *arena, const struct type *leaf)
{
    (void)arena;
    return leaf->kind == TYPE_FLOAT ? "NOT match($x, '" PRINTED_NUMBER "')" : NULL;
}

/* Asked for a float, the engine makes 7 of "007" and 1 of true. Asked for text, it cuts a double.
 * So such fields are read both ways, and a query that uses any of them makes one more scan. */
static void find_strays(struct view *view, const struct field *field)
{
    struct arena *arena = view->arena;
    const struct type *shown = shown_type(arena, field->type);
    const char *stray = sql_any_leaf(arena, sql_name(arena, field->name), shown, is_no_number);
    if (!stray || !is_readable(view->sample, field->name, shown))
        return;
    PUSH(arena, view->as_text,
         (struct field){field->name, type_map_leaves(arena, shown, as_text, NULL)});
    text_item(&view->strays, ", ", "if(%s, %s, NULL)", stray, sql_string(arena, field->name));
}

static enum status add_column(struct view *view, const struct field *field, struct error *err)
{
    struct arena *arena = view->arena;
    const struct type *shown = shown_type(arena, field->type);
    const struct type *raw = type_map_leaves(arena, shown, read_type, NULL);
    const char *name = sql_name(arena, field->name);
    const char *value = arena_printf(arena, "documents.%s", name), *doubt;
    if (is_readable(view->sample, field->name, raw)) {
        doubt = sql_fill(arena, "ifNull($x, 0)", doubt_sql(arena, value, shown, 0));
        /* MongoDB answers this comparison, and matches only strings. It costs a second scan. */
        if (has_strings_that_look_cut(view->sample, field->name))
            doubt = arena_printf(arena,
                                 "%s AND documents._id NOT IN (SELECT _id FROM %s AS strings "
                                 "WHERE strings.%s >= '-')",
                                 doubt, sql_table(arena, view->link->rows.name), name);
        if (fields_find_exact(view->as_text, field->name))
            doubt = arena_printf(
                arena, "%s OR materialize(%s) IN (SELECT DISTINCT arrayJoin([%s]) FROM %s)", doubt,
                sql_string(arena, field->name), view->strays.data,
                sql_table(arena, view->link->schemas.name));
        TRY(guarded_conversion(
            arena, field->name, value, raw, shown,
            link_misfit_message(arena, view->link, field->name, shown, "use SYNC TABLE"), &value,
            err));
        PUSH(arena, view->read, (struct field){field->name, raw});
    } else {
        value = shown->kind == TYPE_ARRAY ? "[]" : "NULL";
        doubt = "materialize(1)";
        text_item(&view->unreadable, ", ", "%s", field->name);
    }
    const char *message = arena_printf(
        arena,
        "chgate: column %s of %s has a value that ClickHouse's MongoDB engine may have changed. "
        "Use SYNC TABLE, or LINK TABLE again to infer the types anew, or with exclude_fields",
        field->name, plain_table(arena, view->link->view));
    text_item(&view->list, ", ", "%s AS %s", guarded_value(arena, value, shown, doubt, message),
              name);
    return ST_OK;
}

/* As for a table that the user made: a field of mixed types is text. */
static enum status sample_fields(struct view *view, const struct source *source,
                                 const struct stop *stop, struct fields *fields, struct error *err)
{
    struct arena *arena = view->arena;
    struct mongo *mongo = mongo_new(arena, source, stop);
    struct collection collection;
    EACH (path, mongo->excluded)
        if (strchr(*path, '.'))
            return error_set(err, CH_BAD_ARGUMENTS,
                             "A link reads a field whole, and cannot leave out only %s. Exclude "
                             "the top-level field, or use SYNC TABLE",
                             *path);
    TRY(collection_require(mongo, arena, mongo->place.collection, &collection, err));
    TRY(collection_sample(mongo, arena, &collection, &view->sample, err));
    TRY(excluded_check(mongo, arena, collection.name, view->sample, NULL, err));
    struct schema_rules rules = {.foreign = true,
                                 .zone = options_text(source->options, "timezone", NULL)};
    struct schema *schema = schema_new(arena, rules, view->sample.count ? KEY_NONE : KEY_TEXT);
    schema_learn(schema, view->sample);
    *fields = schema_fields(arena, schema);
    return ST_OK;
}

static enum status plan(struct arena *arena, const struct source *source, const struct stop *stop,
                        struct link *link, struct error *err)
{
    /* Without a stored source's options, the URI is the one that names the database. */
    struct mongo_place place =
        mongo_place_of(arena, &(struct source){.location = source->location});
    struct view view = {arena, link, .strays = text_new(arena), .list = text_new(arena),
                        .unreadable = text_new(arena)};
    struct fields fields;
    TRY(sample_fields(&view, source, stop, &fields, err));
    EACH (field, fields)
        find_strays(&view, field);
    EACH (field, fields)
        TRY(add_column(&view, field, err));
    if (!fields_find_exact(view.read, "_id"))
        return error_set(err, CH_NOT_IMPLEMENTED,
                         "The documents have no _id that ClickHouse's MongoDB engine can read, and "
                         "its repeated rows are told by that. Use IMPORT");
    if (view.unreadable.size)
        link->note = arena_printf(
            arena,
            "ClickHouse's MongoDB engine cannot read these exactly, so a query that uses one "
            "fails: %s",
            view.unreadable.data);
    link->rows.structure = fields_print(arena, view.read);
    link->rows.engine = arena_printf(arena, "MongoDB(%s)",
                                     sql_strings(arena, STRINGS(place.uri, place.collection)));
    link->schemas.structure = fields_print(arena, view.as_text);
    link->schemas.engine = view.as_text.count ? link->rows.engine : NULL;
    link->select = SQL_FILL(arena, LINK_VIEW_SQL, "columns", view.list.data, "table",
                            sql_table(arena, link->rows.name));
    return ST_OK;
}

const struct link_ops mongo_link = {
    .engine = "MongoDB",
    .settings = "parallelize_output_from_storages=0 mongodb_throw_on_unsupported_query=0",
    .plan = plan};
