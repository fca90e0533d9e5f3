#include "jobs/verify/verify.h"

#include "base/text.h"
#include "jobs/runtime/rounds.h"
#include "parser/quote.h"

#include <time.h>

void verify_record(struct job *job, struct verdict_counts found)
{
    const json_int_t counts[] = {found.checked, found.missing, found.extra, found.different,
                                 found.repaired};
    char stamp[32];
    strftime(stamp, sizeof stamp, "%F %T", gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    json_object_set_new(
        job->checkpoint, "result",
        json_pack("[IIIII]", counts[0], counts[1], counts[2], counts[3], counts[4]));
    job->counts = (struct job_counts){.rows = found.checked,
                                      .rejected = found.missing + found.extra + found.different};
    job_note(job, "result",
             "at %s UTC: checked %lld, missing %lld, extra %lld, different %lld, repaired %lld",
             stamp, counts[0], counts[1], counts[2], counts[3], counts[4]);
    if (job->statement.every_seconds > 0)
        job_count_note(job, "comparisons made", 1);
}

struct comparer {
    enum status (*compare)(struct job *job, struct error *err);
};

static enum status compare_once(struct job *job, void *comparer, struct error *err)
{
    return ((const struct comparer *)comparer)->compare(job, err);
}

enum status verify_run(struct job *job, enum status (*compare)(struct job *job, struct error *err),
                       struct error *err)
{
    if (job->statement.every_seconds <= 0)
        return compare(job, err);
    return job_every(job, 0, compare_once, &(struct comparer){compare}, err);
}

enum status verify_show_result(struct job *job, struct answer *answer, struct error *err)
{
    static const struct answer_column columns[] = {
        {"job_id", "String"}, {"target", "String"},    {"checked", "UInt64"}, {"missing", "UInt64"},
        {"extra", "UInt64"},  {"different", "UInt64"}, {"repaired", "UInt64"}};
    const json_t *result = json_object_get(job->checkpoint, "result");
    (void)err;
    *answer = ANSWER_WITH(columns);
    PUSH(job->arena, answer->cells, job->id);
    PUSH(job->arena, answer->cells, plain_table(job->arena, job->statement.target));
    for (size_t i = 0; i < COUNT_OF(columns) - 2; i++)
        PUSH(job->arena, answer->cells,
             string_of_integer(job->arena, json_integer_value(json_array_get(result, i))));
    return ST_OK;
}
