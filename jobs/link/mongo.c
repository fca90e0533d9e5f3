/* A link to a MongoDB collection. The server's engine reads a field as one type, and makes text of
 * any value without saying what it was. So the view refuses what may have been changed. */
#include "jobs/link/link.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/mongo/collection.h"
#include "connectors/mongo/extended_json.h"
#include "connectors/mongo/key.h"
#include "connectors/mongo/schema.h"
#include "parser/options.h"
#include "parser/quote.h"
#include "rewriter/formats/read_plan.h"
#include "rewriter/sql/pinned.h"
#include "rewriter/types/guard.h"

#include <regex.h>

/* How the engine prints a double, and a date. Inside JSON, only the date loses anything. */
#define CUT_DOUBLE "-?[0-9]+[.][0-9]{6}"
#define CUT_DATE "[0-9]{4}-[0-9]{2}-[0-9]{2} [0-9]{2}:[0-9]{2}:[0-9]{2}"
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
        return sql_fill(arena, "match($x, '^" CUT_DOUBLE "$|^-?0[0-9]|^[ +]')", sql);
    case TYPE_FLOAT: /* It may have been an Int64. */
        return sql_fill(arena, "abs($x) BETWEEN exp2(53) AND exp2(63)", sql);
    case TYPE_TIME:
        return arena_printf(arena, "toUnixTimestamp64Milli(%s) NOT BETWEEN %ld AND %ld", sql,
                            FIRST_MILLISECOND, LAST_MILLISECOND);
    default:
        return "0";
    }
}

/* Some versions of the engine start each block with the last row of the block before. */
static const char *rows_once_sql(struct arena *arena, struct table_name table)
{
    return arena_printf(
        arena,
        "(SELECT * FROM (SELECT *, rowNumberInBlock() AS " HIDDEN_PREFIX "place FROM %s) "
        "QUALIFY NOT (" HIDDEN_PREFIX "place = 0 AND ifNull(lagInFrame(toNullable(toString(_id))) "
        "OVER (ROWS BETWEEN 1 PRECEDING AND CURRENT ROW) = toString(_id), 0)))",
        sql_table(arena, table));
}

struct view {
    struct job *job;
    struct table_name engine_table;
    struct documents sample;
    struct fields read; /* From the engine. */
    struct text list;
    struct text unreadable;
};

static enum status add_column(struct view *view, const struct field *field, struct error *err)
{
    struct job *job = view->job;
    struct arena *arena = job->arena;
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
                                 doubt, sql_table(arena, view->engine_table), name);
        TRY(guarded_conversion(arena, field->name, value, raw, shown,
                               link_misfit_message(job, field->name, shown), &value, err));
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
        field->name, plain_table(arena, job->statement.target));
    text_item(&view->list, ", ", "%s AS %s", guarded_value(arena, value, shown, doubt, message),
              name);
    return ST_OK;
}

/* As for a table that the user made: a field of mixed types is text. */
static enum status sample_fields(struct view *view, struct fields *fields, struct error *err)
{
    struct job *job = view->job;
    struct arena *arena = job->arena;
    struct mongo *mongo = mongo_new(arena, &job->source, job->stop);
    struct collection collection;
    EACH (path, mongo->excluded)
        if (strchr(*path, '.'))
            return error_set(err, CH_BAD_ARGUMENTS,
                             "A link reads a field whole, and cannot leave out only %s. Exclude "
                             "the top-level field, or use SYNC TABLE",
                             *path);
    TRY(collection_require(mongo, arena, mongo->place.collection, &collection, err));
    TRY(collection_sample(mongo, arena, &collection, &view->sample, err));
    struct schema_rules rules = {.foreign = true,
                                 .zone = options_text(job->source.options, "timezone", NULL)};
    struct schema *schema = schema_new(arena, rules, view->sample.count ? KEY_NONE : KEY_TEXT);
    schema_learn(schema, view->sample);
    *fields = schema_fields(arena, schema);
    return ST_OK;
}

enum status link_plan_mongo(struct job *job, struct link *link, struct error *err)
{
    struct arena *arena = job->arena;
    /* Without a stored source's options, the URI is the one that names the database. */
    struct mongo_place place =
        mongo_place_of(arena, &(struct source){.location = job->source.location});
    struct view view = {job, link->engine_table, .list = text_new(arena),
                        .unreadable = text_new(arena)};
    struct fields fields;
    TRY(sample_fields(&view, &fields, err));
    EACH (field, fields)
        TRY(add_column(&view, field, err));
    if (!fields_find_exact(view.read, "_id"))
        return error_set(err, CH_NOT_IMPLEMENTED,
                         "The documents have no _id that ClickHouse's MongoDB engine can read, and "
                         "its repeated rows are told by that. Use IMPORT");
    if (view.unreadable.size)
        job_note(job, "unreadable",
                 "ClickHouse's MongoDB engine cannot read these exactly, so a query that uses one "
                 "fails: %s",
                 view.unreadable.data);
    link->structure = fields_print(arena, view.read);
    link->engine = arena_printf(arena, "MongoDB(%s)",
                                sql_strings(arena, STRINGS(place.uri, place.collection)));
    link->select = arena_printf(arena, "SELECT %s FROM %s AS documents", view.list.data,
                                rows_once_sql(arena, link->engine_table));
    link->settings = settings_of(
        arena, "parallelize_output_from_storages=0 mongodb_throw_on_unsupported_query=0");
    return ST_OK;
}
