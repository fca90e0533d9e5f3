/* The runner of VERIFY TABLE, for tables that came from a source of rows. */
#include "jobs/runtime/sources.h"
#include "jobs/verify/keyed/comparison.h"
#include "jobs/verify/keyed/digests.h"
#include "jobs/verify/verify.h"

static enum status run_once(struct job *job, struct error *err)
{
    struct comparison comparison = {.job = job, .arena = arena_new()};
    enum status st = comparison_drop_tables(job, err);
    if (st == ST_OK)
        st = comparison_run(&comparison, err);
    const int64_t *found = comparison.differences;
    if (st == ST_OK)
        verify_record(job,
                      (struct verdict_counts){comparison.checked, found[DIFFERENCE_MISSING],
                                              found[DIFFERENCE_EXTRA], found[DIFFERENCE_DIFFERENT],
                                              comparison.repaired});
    else if (comparison.origin.source.connector)
        source_mask_error(comparison.arena, &comparison.origin.source, err);
    arena_free(comparison.arena);
    job_release_target(job);
    TRY(st);
    return comparison_drop_tables(job, err);
}

static enum status run(struct job *job, struct error *err)
{
    return verify_run(job, run_once, err);
}

static enum status prepare(struct job *job, struct error *err)
{
    return comparison_open_origin(&(struct comparison){.job = job, .arena = job->arena}, err);
}

static enum status clean(struct job *job, bool cancelled, struct error *err)
{
    (void)cancelled;
    return comparison_drop_tables(job, err);
}

const struct runner keyed_verify_runner = {
    .prepare = prepare, .run = run, .clean = clean, .show_result = verify_show_result};
