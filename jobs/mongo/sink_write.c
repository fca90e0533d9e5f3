/* Converting documents and inserting them. */
#include "base/error.h"
#include "base/text.h"
#include "connectors/mongo/extended_json.h"
#include "connectors/mongo/key.h"
#include "jobs/mongo/sink.h"
#include "parser/quote.h"
#include "rewriter/sql/pinned.h"
#include "rewriter/tables/widen.h"

/* A block is checked as a whole before any of it is written. The server matches a tuple's fields by
 * name, but with null_as_default it would first turn NULLs into zeros by position. */
static const char insert_settings[] =
    "min_insert_block_size_rows=100000000 min_insert_block_size_bytes=4000000000 "
    "input_format_native_allow_types_conversion=1 input_format_null_as_default=0 "
    "input_format_skip_unknown_fields=0 input_format_defaults_for_omitted_fields=0 "
    "max_insert_threads=1";

const char *sink_insert_sql(const struct sink *sink, struct arena *arena, enum guard guard,
                            int64_t max_rows)
{
    struct projection projection = sink->plan.projection;
    projection.arena = arena;
    projection.max_rows = max_rows;
    if (sink->plan.direct && !max_rows) {
        struct strings names = {0};
        EACH (input, sink->plan.inputs)
            PUSH(arena, names, input->name);
        return arena_printf(arena, "INSERT INTO %s (%s) FORMAT Native",
                            sql_table(arena, sink->table.name), sql_names(arena, names));
    }
    const char *input =
        arena_printf(arena, "input(%s)", sql_string(arena, fields_print(arena, sink->plan.inputs)));
    return arena_printf(arena, "%s FORMAT Native",
                        projection_insert(&projection, sink->table.name, input, guard));
}

static enum status send_block(const struct sink *sink, struct hand *hand, const struct write *write,
                              struct span native, enum guard guard, struct error *err)
{
    struct clickhouse_query query = {
        .sql = sink_insert_sql(sink, hand->scratch, guard, write->max_rows),
        .settings = settings_of(hand->scratch, insert_settings),
        .id = hand->query_id,
        .once = !sink->columns.versioned,
        .data = native};
    return clickhouse_run(hand->clickhouse, &query, err);
}

static enum status name_bad_value(const struct sink *sink, struct hand *hand,
                                  const struct projection *projection, const struct write *write,
                                  struct span native, struct error *err)
{
    struct arena *arena = hand->scratch;
    struct rows found;
    const char *numbered = "(SELECT *, '' AS " HIDDEN_FILE ", rowNumberInAllBlocks() AS " HIDDEN_ROW
                           " FROM " DATA_TABLE ")";
    struct error thrown = *err;
    TRY(hand_query_data(hand, projection_find(projection, numbered, 1), sink->plan.inputs, native,
                        &found, err));
    const char **cell = found.count ? found.items[0].items : NULL;
    size_t row = cell ? (size_t)integer_of(cell[1]) - 1 : SIZE_MAX;
    if (!cell || row >= write->rows.count) { /* It was a throwIf of the user's own. */
        *err = thrown;
        return ST_FAILED;
    }
    const struct check *check = &projection->checks.items[integer_of(cell[2])];
    struct element id = member_of(write->rows.items[row], "_id");
    return error_set(err, CH_CANNOT_CONVERT_TYPE, "Document %s, column %s: the value %s %s",
                     element_describe(arena, &id), check->column, cell[3] ? cell[3] : "NULL",
                     check->reason);
}

static bool check_failed(enum status st, const struct error *err)
{
    return st == ST_FAILED && err->code == CH_FUNCTION_THROW_IF_VALUE_IS_NON_ZERO;
}

static enum status insert_block(struct sink *sink, struct hand *hand, const struct write *write,
                                struct span native, struct error *err)
{
    struct projection projection = sink->plan.projection;
    projection.arena = hand->scratch;
    projection.max_rows = write->max_rows;
    const char *tally = sink->plan.direct ? NULL : projection_tally(&projection, DATA_TABLE);
    if (!tally || !sink->expects_changes) {
        enum status st = send_block(sink, hand, write, native, GUARD_ALL, err);
        if (!check_failed(st, err))
            return st;
        if (!tally)
            return name_bad_value(sink, hand, &projection, write, native, err);
    }
    /* Some values are changed, as the options allow. They are counted first. */
    struct rows counts;
    sink->expects_changes = true;
    TRY(hand_query_data(hand, tally, sink->plan.inputs, native, &counts, err));
    enum status st = send_block(sink, hand, write, native, GUARD_FATAL, err);
    if (check_failed(st, err))
        return name_bad_value(sink, hand, &projection, write, native, err);
    for (size_t i = 0; st == ST_OK && counts.count && i < projection.checks.count; i++)
        hand_tally(hand, projection.checks.items[i].reason, integer_of(counts.items[0].items[i]));
    return st;
}

static const char *keys_sql(const struct sink *sink, struct arena *arena)
{
    const struct column *column = columns_find(sink->table.columns, "_id");
    const char *type = column ? type_print(arena, type_plain(arena, column->type)) : "String";
    return arena_printf(arena,
                        "(SELECT assumeNotNull(held) AS key, text FROM (SELECT "
                        "accurateCastOrNull(text, %s) AS held, text FROM " DATA_TABLE
                        ") WHERE held IS NOT NULL)",
                        sql_string(arena, type));
}

enum status sink_query_keys(const struct sink *sink, struct hand *hand, const char *sql,
                            struct documents documents, struct rows *rows, struct error *err)
{
    struct arena *arena = hand->scratch;
    struct fields columns = {&(struct field){"text", type_parse(arena, "String")}, 1};
    return hand_query_data(hand, sql, columns,
                           block_of_keys(hand->block, sink->schema->key, "text", documents), rows,
                           err);
}

/* COLUMNS, WHERE and the checks would misread a row that has only a key. */
static enum status write_bare_tombstones(const struct sink *sink, struct hand *hand,
                                         const struct write *write, struct error *err)
{
    struct arena *arena = hand->scratch;
    bool merged = sink->columns.collection;
    const char *sql = arena_printf(
        arena, "INSERT INTO %s (_id, _version, _deleted%s) SELECT key, %llu, 1%s%s FROM %s",
        sql_table(arena, sink->table.name), merged ? ", _collection" : "",
        (unsigned long long)write->version - 1, merged ? ", " : "",
        merged ? sql_string(arena, write->collection) : "", keys_sql(sink, arena));
    return sink_query_keys(sink, hand, sql, write->tombstones, NULL, err);
}

static struct documents take_front(struct documents *documents, size_t count)
{
    struct documents front = {documents->items, BSON_MIN(count, documents->count)};
    if (front.count)
        *documents =
            (struct documents){documents->items + front.count, documents->count - front.count};
    return front;
}

/* Writes a block's worth off the front of write, unless findings ask for a wider schema. */
static enum status write_some(struct sink *sink, struct hand *hand, struct write *write,
                              bool settled, struct findings *findings, struct error *err)
{
    if (!sink->plan.projection.values.count)
        return error_transient(err, CH_ABORTED, "The table could not be fitted to the documents");
    if (!write->rows.count && !sink->plan.direct) {
        TRY(write_bare_tombstones(sink, hand, write, err));
        write->tombstones.count = 0;
        return ST_OK;
    }
    struct write part = *write, rest = *write;
    size_t count = block_capacity(sink->schema);
    const struct span *rows = write->rows.items;
    while (sink->columns.twins && count < write->rows.count &&
           key_is_shared(rows[count - 1], rows[count]))
        count++;
    part.rows = take_front(&rest.rows, count);
    part.tombstones = take_front(&rest.tombstones, sink->plan.direct ? count - part.rows.count : 0);

    struct bookkeeping values = sink->columns;
    values.collection = values.collection ? write->collection : NULL;
    values.version = write->version;
    struct span native;
    enum status st = block_convert(hand->block, sink->schema, settled, values, part.rows,
                                   part.tombstones, &native, findings, err);
    if (findings->needs_text_key)
        sink->needs_text_key = true;
    if (st != ST_OK || !native.size)
        return st;
    TRY(insert_block(sink, hand, &part, native, err));
    hand_tally(hand, "values kept in _rest", findings->kept_in_rest);
    hand_tally(hand,
               string_equal(sink->schema->rules.out_of_range, "clamp")
                   ? "out-of-range dates clamped"
                   : "out-of-range dates made NULL",
               findings->out_of_range);
    *write = rest;
    return ST_OK;
}

static bool computes_otherwise(const struct sink *sink, struct arena *arena)
{
    struct fields now = schema_fields(arena, sink->schema);
    EACH (input, sink->plan.inputs) {
        const struct field *field = fields_find_exact(now, input->name);
        if (field &&
            (sink->selection.opaque || strings_contain(sink->selection.computed, input->name)) &&
            type_changes_numbers(arena, input->type, field->type))
            return true;
    }
    return false;
}

static enum status grow(struct sink *sink, struct hand *hand, const struct findings *findings,
                        bool *settled, struct error *err)
{
    if (sink->before_growth)
        TRY(sink->before_growth(sink->hooks.owner, hand, err));
    bool changed = schema_learn(sink->schema, findings->lessons) || findings->needs_rest;
    sink->schema->has_rest |= findings->needs_rest;
    *settled |= !changed;
    if (!changed)
        return ST_OK;
    sink->plans++;
    sink->computes_otherwise |= computes_otherwise(sink, hand->scratch);
    sink->plan.projection.values.count = 0;
    if (sink->hooks.save)
        TRY(sink->hooks.save(sink->hooks.owner, sink, err));
    return sink_refit(sink, hand, err);
}

enum status sink_write(struct sink *sink, struct hand *hand, struct write write, struct error *err)
{
    bool fixed = sink->frozen && !sink->schema->rules.foreign, settled = fixed;
    while (write.rows.count || write.tombstones.count) {
        struct findings findings = {0};
        pthread_rwlock_rdlock(&sink->lock);
        uint64_t plans = sink->plans;
        enum status st = write_some(sink, hand, &write, settled, &findings, err);
        pthread_rwlock_unlock(&sink->lock);
        TRY(st);
        if (!findings.lessons.count && !findings.needs_rest) {
            settled = fixed;
            continue;
        }
        pthread_rwlock_wrlock(&sink->lock);
        if (plans == sink->plans) /* Otherwise another thread may have learnt the same. */
            st = grow(sink, hand, &findings, &settled, err);
        pthread_rwlock_unlock(&sink->lock);
        TRY(st);
    }
    return ST_OK;
}

size_t sink_capacity(struct sink *sink)
{
    pthread_rwlock_rdlock(&sink->lock);
    size_t capacity = block_capacity(sink->schema);
    pthread_rwlock_unlock(&sink->lock);
    return capacity;
}

const char *sink_keys_sql(struct sink *sink, struct arena *arena)
{
    pthread_rwlock_rdlock(&sink->lock);
    const char *sql = keys_sql(sink, arena);
    pthread_rwlock_unlock(&sink->lock);
    return sql;
}
