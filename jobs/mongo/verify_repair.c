/* REPAIR reads each document afresh, and for a sync does so as the table's one writer. So it never
 * writes what a newer change has replaced. */
#include "base/error.h"
#include "base/text.h"
#include "connectors/mongo/key.h"
#include "jobs/mongo/import.h"
#include "jobs/mongo/verify.h"
#include "parser/quote.h"
#include "rewriter/sql/pinned.h"
#include "rewriter/tables/widen.h"

#include <inttypes.h>

static struct span key_of(const struct comparison *comparison, struct arena *arena,
                          const struct finding *finding)
{
    return key_parse(arena, comparison->sink->schema->key, finding->key);
}

static struct documents keys_of(const struct comparison *comparison, struct arena *arena,
                                struct finding_page page)
{
    struct documents keys = {0};
    EACH (finding, page) {
        struct span key = key_of(comparison, arena, finding);
        if (key.size)
            PUSH(arena, keys, key);
    }
    return keys;
}

enum status comparison_excuse_new_rows(struct comparison *comparison, struct finding_page *page,
                                       struct error *err)
{
    struct hand *hand = comparison->hands[0];
    struct arena *arena = hand->scratch, *chunk_arena = arena_child(arena);
    json_t *existing = json_owned(arena, json_object());
    struct buffer *text = buffer_in_arena(arena);
    struct scan *scan = scan_keys(hand->mongo, arena, page->items->collection,
                                  keys_of(comparison, arena, *page), (struct read_point){0}, false);
    for (struct documents chunk; !scan->done; arena_reset(chunk_arena)) {
        TRY(scan_next(scan, chunk_arena, hand->store, SIZE_MAX, CHUNK_BYTES, &chunk, err));
        EACH (document, chunk) {
            struct element id = member_of(*document, "_id");
            text->size = 0;
            if (key_write(text, comparison->sink->schema->key, &id))
                json_object_setn_new_nocheck(existing, buffer_span(text).data, text->size,
                                             json_true());
        }
    }
    size_t kept = 0;
    EACH (finding, *page)
        if (finding->was_read || finding->rows > 1 || !json_object_get(existing, finding->key))
            page->items[kept++] = *finding;
    page->count = kept;
    return ST_OK;
}

/* The stored rows of these findings that meet the condition. */
static enum status delete_rows(struct comparison *comparison, struct hand *hand,
                               struct finding_page page, const char *condition, struct error *err)
{
    struct arena *arena = hand->scratch;
    const char *cluster = comparison->clauses.cluster, *found;
    struct strings keys = {0};
    EACH (finding, page)
        PUSH(arena, keys, finding->key);
    condition =
        arena_printf(arena, "%s AND toString(_id) IN (%s)", condition, sql_strings(arena, keys));
    if (comparison->columns.collection)
        condition = arena_printf(arena, "%s AND _collection = %s", condition,
                                 sql_string(arena, page.items->collection));
    TRY(clickhouse_value(hand->clickhouse, arena,
                         arena_printf(arena, "SELECT 1 FROM %s WHERE %s LIMIT 1",
                                      sql_table(arena, comparison->table.name), condition),
                         &found, err));
    if (!found)
        return ST_OK;
    struct table_name local = local_table(arena, &comparison->table, &cluster);
    struct clickhouse_query query = {.sql = arena_printf(arena, "ALTER TABLE %s%s DELETE WHERE %s",
                                                         sql_table(arena, local),
                                                         on_cluster_sql(arena, cluster), condition),
                                     .settings = settings_of(arena, "mutations_sync=1")};
    return clickhouse_run(hand->clickhouse, &query, err);
}

/* For a table without versions. */
static enum status rewrite_rows(struct comparison *comparison, struct hand *hand, struct sink *sink,
                                struct finding_page page, struct read_point point,
                                struct error *err)
{
    struct arena *arena = hand->scratch, *chunk_arena = arena_child(arena);
    struct write write = {.collection = page.items->collection};
    TRY(delete_rows(comparison, hand, page, "1", err));
    struct scan *scan = scan_keys(hand->mongo, arena, write.collection,
                                  keys_of(comparison, arena, page), point, false);
    for (; !scan->done; arena_reset(chunk_arena)) {
        TRY(scan_next(scan, chunk_arena, hand->store, SIZE_MAX, CHUNK_BYTES, &write.rows, err));
        TRY(sink_write(sink, hand, write, err));
    }
    return ST_OK;
}

static enum status repair_member(struct comparison *comparison, struct synced_member *member,
                                 struct hand *hand, struct finding_page page, struct error *err)
{
    struct target *target = member->target;
    struct events events = {0};
    uint64_t now, version;
    if (member->state != MEMBER_LIVE || target->shadowed)
        return error_transient(err, CH_ABORTED, "The table is being copied anew");
    TRY(target_open(target, hand, err));
    TRY(sync_now(target->sync, hand, &now, err));
    if (!target->versioned)
        return rewrite_rows(comparison, hand, target->sink, page,
                            sync_read_point(target->sync, now), err);

    /* A version that the sync did not give would beat whatever it writes. */
    TRY(sync_next_version(target->sync, 0, &version, err));
    TRY(delete_rows(comparison, hand, page,
                    arena_printf(hand->scratch, "_version > %" PRIu64, version), err));
    struct documents keys = keys_of(comparison, hand->scratch, page);
    EACH (key, keys)
        PUSH(hand->scratch, events, (struct event){EVENT_UPDATE, true, now, {0}, *key});
    return events.count ? member_write_changes(member, hand, events, true, err) : ST_OK;
}

static enum status repair_synced(struct comparison *comparison, struct finding_page page,
                                 struct error *err)
{
    struct sync *sync = sync_visit(comparison->filler.id);
    if (!sync)
        return error_transient(err, CH_ABORTED, "Job %s is not running", comparison->filler.id);
    struct arena *arena = arena_new();
    struct hand *hand =
        hand_new(arena, &comparison->filler.source, comparison->job->clickhouse, &sync->halt);
    struct synced_member *member = sync_member(sync, page.items->collection);
    enum status st = ST_STOPPED;
    if (member) {
        pthread_mutex_lock(&member->target->turn);
        st = repair_member(comparison, member, hand, page, err);
        pthread_mutex_unlock(&member->target->turn);
    }
    arena_free(arena);
    sync_leave(sync);
    if (st == ST_STOPPED)
        return error_transient(err, CH_ABORTED, "Job %s was stopped", comparison->filler.id);
    return st;
}

static enum status save_import(void *owner, struct sink *sink, struct error *err)
{
    struct comparison *comparison = owner;
    json_object_set_new(comparison->filler.checkpoint, IMPORT_SINK_KEY, sink_save(sink));
    return job_save(&comparison->filler, err);
}

static enum status alter_import(void *owner, struct hand *hand, const char *clauses,
                                struct error *err)
{
    struct comparison *comparison = owner;
    struct strings script =
        alter_script(hand->scratch, &comparison->table, comparison->clauses.cluster, clauses);
    return hand_run_script(hand, script, err);
}

static enum status repair_imported(struct comparison *comparison, struct finding_page page,
                                   struct error *err)
{
    struct hand *hand = comparison->hands[0];
    struct sink *sink =
        sink_new(hand->scratch, comparison->clauses, comparison->filler.source.options,
                 (struct sink_hooks){save_import, alter_import, NULL, comparison});
    sink_load(sink, json_object_get(comparison->filler.checkpoint, IMPORT_SINK_KEY),
              &comparison->table);
    TRY(sink_open(sink, hand, comparison->table.name, err));
    return rewrite_rows(comparison, hand, sink, page, (struct read_point){0}, err);
}

enum status comparison_repair(struct comparison *comparison, struct finding_page page,
                              struct error *err)
{
    if (!comparison->has_key)
        return error_set(
            err, CH_BAD_ARGUMENTS,
            "The table differs from its source, and has no _id to mend it by. Import it again "
            "WITH (mode = 'replace')");
    TRY((comparison->is_live ? repair_synced : repair_imported)(comparison, page, err));
    EACH (finding, page)
        if (!comparison->columns.versioned ||
            key_of(comparison, comparison->hands[0]->scratch, finding).size)
            comparison->repaired += finding->rows;
    return ST_OK;
}
