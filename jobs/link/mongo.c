/* A link to a MongoDB collection. */
#include "jobs/link/link.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/mongo/collection.h"
#include "connectors/mongo/uri.h"
#include "rewriter/guard.h"
#include "rewriter/layout.h"
#include "rewriter/pinned.h"
#include "rewriter/quote.h"

/* In a nested document, the engine cuts a date to seconds and fails on a decimal. */
static bool survives_json(const struct type *type)
{
    EACH (field, type->fields)
        if (!survives_json(field->type))
            return false;
    return type->kind != TYPE_TIME && type->kind != TYPE_DECIMAL && type->kind != TYPE_OTHER;
}

/* The engine gives nested documents only as JSON text. NULL if it cannot give the values at all. */
static const struct type *shown_type(struct arena *arena, const struct type *type)
{
    if (type->kind == TYPE_ARRAY) {
        const struct type *element = shown_type(arena, type->fields.items[0].type);
        return element ? type_array(arena, element) : NULL;
    }
    if (type_is_container(type) && !survives_json(type))
        return NULL;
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

enum status link_plan_mongo(struct job *job, struct link *link, struct error *err)
{
    struct arena *arena = job->arena;
    /* Without a stored source's options, the URI is the one that names the database. */
    struct mongo_place place =
        mongo_place_of(arena, &(struct source){.location = job->source.location});
    struct fields sampled, read = {0};
    struct text list = text_new(arena), left_out = text_new(arena);
    if (!place.collection)
        return error_set(err, CH_BAD_ARGUMENTS, "The location must name database.collection");
    TRY(mongo_sample_columns(arena, &job->source, job->stop, &sampled, err));
    EACH (field, sampled) {
        const struct type *shown = shown_type(arena, field->type);
        if (string_equal(field->name, "_rest")) {
            job_note(job, "mixed", "some fields hold values of several types");
        } else if (!shown) {
            text_item(&left_out, ", ", "%s", field->name);
        } else {
            const char *name = sql_name(arena, field->name), *value;
            const struct type *raw = type_map_leaves(arena, shown, read_type, NULL);
            TRY(guarded_conversion(arena, field->name, arena_printf(arena, "documents.%s", name),
                                   raw, shown, link_misfit_message(job, field->name, shown), &value,
                                   err));
            text_item(&list, ", ", "%s AS %s", value, name);
            PUSH(arena, read, (struct field){field->name, raw});
        }
    }
    if (!fields_find_exact(read, "_id"))
        return error_set(err, CH_NOT_IMPLEMENTED,
                         "The documents have no _id that ClickHouse's MongoDB engine can read, and "
                         "its repeated rows are told by that. Use IMPORT");
    if (left_out.size)
        job_note(job, "left out",
                 "left out, since the MongoDB engine cannot read nested dates, decimals or UUIDs "
                 "exactly: %s",
                 left_out.data);
    link->structure = fields_print(arena, read);
    link->engine = arena_printf(arena, "MongoDB(%s)",
                                sql_strings(arena, STRINGS(place.uri, place.collection)));
    link->select = arena_printf(arena, "SELECT %s FROM %s AS documents", list.data,
                                rows_once_sql(arena, link->engine_table));
    link->settings = settings_of(
        arena, "parallelize_output_from_storages=0 mongodb_throw_on_unsupported_query=0");
    return ST_OK;
}
