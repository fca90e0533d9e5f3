#include "jobs/sync/upgrade.h"

#include "jobs/sync/state.h"

static bool take_flag(json_t *object, const char *key)
{
    bool flag = json_is_true(json_object_get(object, key));
    json_object_del(object, key);
    return flag;
}

/* Version 0 had flags in place of a phase and a fault. */
enum status sync_upgrade(struct job *job, int64_t from_version, struct error *err)
{
    const char *table;
    json_t *saved, *tables = json_object_get(job->checkpoint, JOB_TABLES_KEY);
    (void)from_version;
    (void)err;
    json_object_set(job->checkpoint, "workers", json_object_get(job->checkpoint, "hands"));
    json_object_del(job->checkpoint, "hands");
    json_object_del(job->notes, "stopped");
    json_object_foreach (tables, table, saved) {
        bool build = take_flag(saved, "needs_build"), design = take_flag(saved, "needs_design"),
             keeps_schema = take_flag(saved, "keeps_schema");
        enum table_phase phase = design ? PHASE_REPLACING : PHASE_RECOPYING;
        if (build)
            phase = !design ? PHASE_STALE : keeps_schema ? PHASE_OUTGROWN : PHASE_NEW;
        else if (!json_is_true(json_object_get(saved, "shadowed")))
            phase = PHASE_ACTIVE;
        json_object_set_new(saved, "phase", json_integer(phase));
        json_object_set_new(
            saved, "fault",
            json_integer(take_flag(saved, "spoiled") ? TARGET_ROWS_STALE : TARGET_NO_EVENT));
    }
    return ST_OK;
}
