#include "jobs/target/ledger/emptied.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/catalog.h"
#include "connectors/clickhouse/replicas.h"
#include "jobs/target/shards.h"
#include "parser/options.h"

#define NOTE_KEY "empty"

struct proof {
    struct history *history;
    bool is_new; /* It was dropped and made again, under the same Keeper path. */
    bool has_rows;
    const char *doubt; /* Why it may not have been emptied by hand. */
    bool lacks_grant;
};

static bool is_import(const struct job *job)
{
    return job->statement.kind == STATEMENT_IMPORT;
}

/* Without the grant, detached parts cannot be seen. A user who runs IMPORT is trusted to have none;
 * a sync is not. */
static enum status check_detached_parts(struct proof *proof, struct clickhouse *ch,
                                        const struct table *table, struct error *err)
{
    int64_t parts;
    TRY(catalog_detached_parts(ch, proof->history->arena, table->name, &parts, err));
    if (parts < 0 && !is_import(proof->history->job))
        proof->doubt =
            "without the grant SELECT ON system.detached_parts its parts may be detached";
    if (parts > 0)
        proof->doubt = "it has detached parts";
    return ST_OK;
}

/* Parts may be detached or attached between queries, so this checks for them both before and after
 * it counts the rows. */
static enum status examine(struct proof *proof, struct clickhouse *ch, const struct table *known,
                           struct error *err)
{
    struct engine engine = engine_of(known->engine);
    struct table table;
    bool in_step;
    TRY(replicas_catch_up(ch, known, &in_step, err));
    if (engine.kind == ENGINE_MERGE_TREE)
        TRY(check_detached_parts(proof, ch, known, err));
    TRY(catalog_table(ch, proof->history->arena, known->name, &table, err));
    proof->has_rows |= !string_equal(table.identity, known->identity) || table.rows != 0;
    if (proof->has_rows || proof->is_new)
        return ST_OK;
    if (engine.kind == ENGINE_MERGE_TREE)
        TRY(check_detached_parts(proof, ch, known, err));
    if (table_has_ttl(&table))
        proof->doubt = "its TTL may have removed the rows";
    else if (engine.cancels_rows && table.views.count)
        proof->doubt = "merges may have removed the rows";
    else if (!in_step)
        proof->doubt = "without the grant SYSTEM SYNC REPLICA other replicas may have rows";
    proof->lacks_grant |= !in_step;
    return ST_OK;
}

static bool was_made_anew(const struct history *history)
{
    const char *now = history_stamp(history), *then = history->head.stamp;
    size_t server = strcspn(now, " ") + 1;
    return history->ledger.replicates && strncmp(now, then, server) == 0 &&
           !string_equal(now, then);
}

enum status history_detect_emptied(struct history *history, const struct table *target,
                                   bool was_missing, struct error *err)
{
    struct job *job = history->job;
    struct engine engine = engine_of(target->engine);
    struct proof proof = {.history = history, .is_new = was_missing || was_made_anew(history)};
    json_object_del(job->notes, NOTE_KEY);
    if (history->head.rows <= 0 || !engine.holds_rows || history->ledger.home.rows != 0)
        return ST_OK;
    if (engine.kind == ENGINE_DISTRIBUTED) {
        struct shards shards;
        TRY(shards_of(job->clickhouse, history->arena, target, &shards, err));
        EACH (shard, shards) {
            proof.has_rows |= !engine_of(shard->table.engine).holds_rows || shard->table.rows != 0;
            if (!proof.has_rows)
                TRY(examine(&proof, shard->ch, &shard->table, err));
        }
    } else {
        TRY(examine(&proof, job->clickhouse, target, err));
    }
    history->is_emptied = !proof.has_rows && !proof.doubt;
    if (proof.has_rows || !proof.doubt || options_find(job->source.options, "mode"))
        return ST_OK;
    if (proof.lacks_grant && is_import(job) && !job->counts.rows)
        return error_set(err, CH_ACCESS_DENIED,
                         "%s is empty here although it was loaded, but %s. Get that grant, or "
                         "choose mode = 'append' to load it regardless",
                         history->ledger.table, proof.doubt);
    job_note(job, NOTE_KEY,
             "the table is empty, but %s, so nothing is loaded a second time; mode = 'append' does "
             "that",
             proof.doubt);
    return ST_OK;
}
