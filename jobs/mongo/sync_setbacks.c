/* What goes back a step: a table to be copied anew, a table that stops, an attempt that ends. */
#include "base/error.h"
#include "base/text.h"
#include "jobs/mongo/sync.h"
#include "jobs/sources.h"
#include "parser/quote.h"

void sync_note_stopped_table(struct sync *sync)
{
    sync_note(sync, "stopped", "some tables have stopped: see SHOW JOB ... TABLES");
}

void sync_abort(struct sync *sync, enum status status, const struct error *err)
{
    pthread_mutex_lock(&sync->mutex);
    if (!stop_requested(&sync->halt)) {
        sync->failure = status;
        sync->error = *err;
    }
    stop_request(&sync->halt);
    pthread_cond_broadcast(&sync->changed);
    pthread_mutex_unlock(&sync->mutex);
}

static void reset_member(struct synced_member *member)
{
    member->state = MEMBER_WAITING;
    member->error = NULL;
    json_decref(member->ranges);
    member->ranges = NULL;
}

void target_rebuild(struct target *target, bool redesign)
{
    target->needs_build = true;
    target->needs_design |= redesign || target->blank;
    target->keeps_schema &= !redesign && !target->blank;
    EACH (member, target->members)
        reset_member(*member);
    target_record(target);
    target->sync->has_chores = true;
}

void member_recopy(struct synced_member *member)
{
    struct target *target = member->target;
    if (!target->merges || !target->versioned || target->blank || member->state == MEMBER_FAILED) {
        target_rebuild(target, false);
        return;
    }
    reset_member(member);
    target_record(target);
    target->sync->has_chores = true;
}

enum status target_settle(struct target *target, enum status status, struct error *err)
{
    struct sync *sync = target->sync;
    if (status != ST_FAILED)
        return status;
    if (target->sink && target->sink->needs_text_key && !target->sink->schema->rules.foreign &&
        !target->needs_text_key) {
        target->needs_text_key = true;
        target_rebuild(target, true);
        return ST_OK;
    }
    if (target->spoiled || target->outgrown) {
        /* A new sample might lack what the schema has learnt, and the copy would never end. */
        target->keeps_schema = true;
        target->needs_design |= target->outgrown;
        target->spoiled = target->outgrown = false;
        target_rebuild(target, false);
        return ST_OK;
    }
    bool concerns_all = err->code == CH_AUTHENTICATION_FAILED ||
                        err->code == CH_REQUIRED_PASSWORD || mongo_refused_login(err);
    if (sync->job->statement.target.table && err->code == CH_UNKNOWN_TABLE)
        error_append(err, ". ALTER JOB %s RESYNC copies it anew", sync->job->id);
    if (sync->job->statement.target.table || concerns_all || !sync->job->active)
        return status;
    pthread_mutex_lock(&sync->mutex);
    if (!strstr(err->message, "RESYNC"))
        error_append(err, ". Once that is mended, ALTER JOB %s RESYNC TABLE %s copies it anew",
                     sync->job->id, plain_name(sync->arena, target->name.table));
    const char *error =
        source_mask(sync->arena, &sync->job->source, arena_strdup(sync->arena, err->message));
    EACH (member, target->members) {
        (*member)->state = MEMBER_FAILED;
        (*member)->error = error;
    }
    pthread_mutex_unlock(&sync->mutex);
    target_record(target);
    sync_note_stopped_table(sync);
    return sync_save(sync, err);
}
