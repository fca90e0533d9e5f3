#include "jobs/target/publish/fence.h"

#include "base/error.h"
#include "base/text.h"
#include "parser/quote.h"

#define EPOCH_MARK "_epoch"
#define VOID_MARK "_void"
#define EPOCH_MISSING (-1)
#define EPOCH_VOID (-2)

/* Sets the step's name to the one that the table has now. */
static enum status find(const struct plan *plan, struct step *step, int64_t *epoch,
                        struct error *err)
{
    struct arena *arena = plan->arena;
    const char *first_name = json_text_at(step->record, "stage");
    struct rows names;
    TRY(clickhouse_select(
        step->ch, arena,
        arena_printf(arena,
                     "SELECT name FROM system.tables WHERE database = %s AND startsWith(name, %s)",
                     sql_string(arena, step->stage.database), sql_string(arena, first_name)),
        1, &names, err));
    *epoch = EPOCH_MISSING;
    EACH (name, names) {
        const char *suffix = name->items[0] + strnlen(name->items[0], strlen(first_name));
        int64_t found = string_equal(suffix, VOID_MARK) ? EPOCH_VOID : 0;
        if (!*suffix || found == EPOCH_VOID ||
            (string_starts_with(suffix, EPOCH_MARK) &&
             string_to_count(suffix + strlen(EPOCH_MARK), &found))) {
            *epoch = found;
            step->stage.table = name->items[0];
        }
    }
    return ST_OK;
}

static enum status rename_stage(const struct plan *plan, struct step *step, const char *suffix,
                                struct error *err)
{
    struct arena *arena = plan->arena;
    struct table_name name = {
        step->stage.database,
        arena_printf(arena, "%s%s", json_text_at(step->record, "stage"), suffix)};
    struct clickhouse_query query = {.sql = arena_printf(arena, "RENAME TABLE %s TO %s",
                                                         sql_table(arena, step->stage),
                                                         sql_table(arena, name)),
                                     .id = plan->batch,
                                     .once = true};
    enum status st = clickhouse_run(step->ch, &query, err);
    if (st == ST_FAILED && err->code == CH_UNKNOWN_TABLE)
        return error_transient(err, CH_ABORTED, "Another job has taken over this batch");
    step->stage = name;
    return st;
}

enum status fence_count(struct plan *plan, int64_t *takeovers, struct error *err)
{
    *takeovers = 0;
    EACH (step, plan->steps) {
        if (step_publishes(step)) {
            int64_t epoch;
            TRY(find(plan, step, &epoch, err));
            *takeovers = epoch > 0 ? epoch : 0;
            break;
        }
    }
    return ST_OK;
}

enum status fence_take(struct plan *plan, bool *is_void, struct error *err)
{
    int64_t own = 0;
    *is_void = false;
    EACH (step, plan->steps) {
        int64_t epoch = EPOCH_MISSING;
        if (step_publishes(step))
            TRY(find(plan, step, &epoch, err));
        *is_void = epoch == EPOCH_VOID;
        if (*is_void)
            return ST_OK;
        if (epoch == EPOCH_MISSING)
            continue;
        if (!own)
            own = epoch + 1;
        if (epoch > own)
            return error_transient(err, CH_ABORTED, "Another job has taken over this batch");
        if (epoch < own) /* In a Replicated database, one RENAME reaches every shard. */
            TRY(rename_stage(plan, step,
                             arena_printf(plan->arena, EPOCH_MARK "%lld", (long long)own), err));
        TRY(clickhouse_end(step->ch, plan->batch, err));
    }
    return ST_OK;
}

/* A successor renames the first staging table first, so whoever renames that one owns the batch. */
enum status fence_void(struct plan *plan, struct error *err)
{
    EACH (step, plan->steps)
        if (step_publishes(step))
            return rename_stage(plan, step, VOID_MARK, err);
    return ST_OK;
}
