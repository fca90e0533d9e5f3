#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "jobs/records.h"
#include "jobs/scheduler.h"
#include "jobs/statements.h"

#define TICK_SECONDS 0.1
#define CLEANING_SECONDS 10.0
#define STAND_IN_AFTER_SECONDS 0.5

struct waiter {
    struct request *request;
    const char *id;
    struct arena *scratch;
    double began;
    double last_look;
    bool over;
    enum status outcome;
};

void wait_for_cleaning(struct gateway *gateway, const char *id)
{
    struct arena *arena = arena_new();
    struct job_status status;
    struct error ignored;
    double deadline = clock_steady() + CLEANING_SECONDS;
    for (uint64_t seen = 0; clock_steady() < deadline;) {
        if (record_status(gateway, arena, id, &status, &ignored) != ST_OK || !status.needs_cleaning)
            break;
        seen = scheduler_wait(gateway->scheduler, seen, TICK_SECONDS);
    }
    arena_free(arena);
}

/* ST_OK with waiter->over unset means: keep waiting. */
static enum status look(struct waiter *waiter, struct error *err)
{
    struct request *request = waiter->request;
    const struct statement *statement = request->statement;
    const char *id = waiter->id;
    struct job_status status;
    arena_reset(waiter->scratch);
    waiter->last_look = clock_steady();
    TRY(record_status(request->gateway, waiter->scratch, id, &status, err));
    if (!status.state || string_equal(status.state, "cancelled"))
        return error_set(err, CH_QUERY_WAS_CANCELLED, "Job %s was cancelled", id);
    if (string_equal(status.state, "paused"))
        return error_set(err, CH_ABORTED, "Job %s is paused. RESUME JOB %s continues it", id, id);
    if (string_equal(status.state, "failed")) {
        wait_for_cleaning(request->gateway, id);
        *err = status.error;
        error_prefix(err, "Job %s failed: ", id);
        return ST_FAILED;
    }
    waiter->over =
        string_equal(status.state, "done") ||
        (status.continuous && scheduler_await(request->gateway->scheduler, id, waiter->began));
    if (statement->kind != STATEMENT_WAIT_JOB)
        request->written = status.progress;
    if (waiter->over)
        return ST_OK;
    if (statement->has_timeout && waiter->last_look - waiter->began >= statement->timeout_seconds)
        return error_set(err, CH_TIMEOUT_EXCEEDED, "Job %s is still %s after %g seconds%s%s", id,
                         status.state, statement->timeout_seconds,
                         *status.error.message ? ". It is retrying: " : "", status.error.message);
    if (request->caller->on_progress && waiter->last_look - waiter->began >= TICK_SECONDS)
        request->caller->on_progress(request->caller, &status.progress);
    return ST_OK;
}

struct stand_in {
    struct waiter *waiter;
    struct clickhouse *other; /* A second connection, to end the query from. */
    struct error *wait_error;
    bool dismissed;
};

/* The query may reach the server after the first try to end it, so this goes on until it answers.
 */
static enum status look_during_stand_in(void *context, struct error *err)
{
    struct stand_in *stand_in = context;
    struct waiter *waiter = stand_in->waiter;
    struct caller *caller = waiter->request->caller;
    if (!stand_in->dismissed)
        waiter->outcome = look(waiter, stand_in->wait_error);
    stand_in->dismissed = waiter->over || waiter->outcome != ST_OK || stop_requested(&caller->left);
    if (!stand_in->dismissed || clickhouse_end(stand_in->other, caller->query_id, err) == ST_OK)
        return ST_OK;
    return err->code == CH_QUERY_WAS_CANCELLED ? ST_OK : ST_STOPPED;
}

/* Drivers cancel with KILL QUERY, which goes to the server. So an idle query stands in for the
 * statement there, under the caller's query id, and the server decides who may kill it. */
static enum status wait_with_stand_in(struct waiter *waiter, struct error *err)
{
    struct request *request = waiter->request;
    request->clickhouse->stop = NULL;
    struct stand_in stand_in = {waiter, clickhouse_clone(request->arena, request->clickhouse), err,
                                false};
    struct clickhouse_query query = {
        .sql = arena_printf(request->arena,
                            "SELECT sleepEachRow(0.05) AS waiting_for_%s FROM numbers(100000000) "
                            "SETTINGS max_block_size = 1 FORMAT Null",
                            waiter->id),
        .id = request->caller->query_id,
        .on_wait = look_during_stand_in,
        .context = &stand_in};
    struct error ending;
    bool killed = clickhouse_run(request->clickhouse, &query, &ending) != ST_OK &&
                  !stand_in.dismissed && ending.code == CH_QUERY_WAS_CANCELLED;
    /* A cut connection leaves the query running. */
    if (!killed && clickhouse_end(stand_in.other, query.id, &ending) != ST_OK)
        return waiter->outcome;
    /* After this, the server has let go of the id, which the answer takes. And one that cancelled
     * its queries because it shuts down does not answer. */
    if (clickhouse_execute(stand_in.other, "SELECT 1", &ending) == ST_OK && killed) {
        atomic_store(&request->caller->cancelled, true);
        stop_request(&request->caller->left);
    }
    return waiter->outcome;
}

enum status wait_for_job(struct request *request, const char *id, struct error *err)
{
    struct caller *caller = request->caller;
    struct waiter waiter = {.request = request,
                            .id = id,
                            .scratch = arena_child(request->arena),
                            .began = clock_steady()};
    bool needs_stand_in = caller->query_id != NULL;
    for (uint64_t seen = 0; !stop_requested(&caller->left);) {
        TRY(look(&waiter, err));
        if (!waiter.over && needs_stand_in &&
            waiter.last_look - waiter.began > STAND_IN_AFTER_SECONDS) {
            needs_stand_in = false;
            TRY(wait_with_stand_in(&waiter, err));
        }
        if (waiter.over)
            return ST_OK;
        seen = scheduler_wait(request->gateway->scheduler, seen, TICK_SECONDS);
    }
    if (!atomic_load(&caller->cancelled) || request->statement->kind == STATEMENT_WAIT_JOB)
        return error_set(err, CH_QUERY_WAS_CANCELLED, "Stopped waiting. Job %s runs on", id);
    TRY(cancel_job(request->gateway, id, err));
    return error_set(err, CH_QUERY_WAS_CANCELLED, "Job %s was cancelled", id);
}
