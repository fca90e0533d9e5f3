#include "jobs/sync/views.h"

#include "base/clock.h"
#include "base/text.h"
#include "jobs/sync/names.h"
#include "jobs/sync/phase.h"
#include "jobs/sync/table.h"
#include "jobs/target/views.h"

#define SECONDS_BETWEEN_LOOKS 10

static enum status check_views(struct target *target, struct worker *worker, struct error *err)
{
    struct arena *arena = worker->scratch;
    struct sync *sync = target->sync;
    const json_t *saved = target_get_saved(target, arena, VIEWS_KEY);
    const char *advice;
    if (!saved)
        return ST_OK;
    target->views_checked_at = clock_steady();
    TRY(target_open(target, worker, err)); /* This finishes a widening that was cut short. */
    TRY(views_find_truncating(worker->clickhouse, arena, target_storage(target, arena), &advice,
                              err));
    if (advice && string_equal(advice, json_string_value(saved)))
        return ST_OK;
    pthread_mutex_lock(&sync->mutex);
    if (advice)
        job_leave_behind(sync->job, target->name.table, VIEWS_KEY, "%s", advice);
    else
        job_clear_behind(sync->job, target->name.table, VIEWS_KEY);
    pthread_mutex_unlock(&sync->mutex);
    target_set_saved(target, VIEWS_KEY, advice ? json_string(advice) : NULL);
    return sync_save(sync, err);
}

enum status sync_check_views(struct sync *sync, struct worker *worker, bool at_once,
                             struct error *err)
{
    struct targets targets = sync_targets(sync);
    EACH (each, targets) {
        struct target *target = *each;
        enum status st = ST_OK;
        pthread_mutex_lock(&target->lock);
        bool is_due = at_once || clock_steady() - target->views_checked_at >= SECONDS_BETWEEN_LOOKS;
        EACH (member, target->members)
            is_due &= (*member)->state == MEMBER_LIVE;
        if (is_due && !target->has_shadow && !target->blank)
            st = handle_table_error(target, check_views(target, worker, err), err);
        pthread_mutex_unlock(&target->lock);
        arena_reset(worker->scratch);
        TRY(st);
    }
    return ST_OK;
}
