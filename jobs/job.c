#include "jobs/job.h"

#include "base/error.h"
#include "base/text.h"
#include "jobs/records.h"
#include "jobs/sources.h"

struct saving {
    struct job *job;
    store_work_fn *work;
    void *context;
};

static enum status save_row(void *context, struct error *err)
{
    const struct saving *saving = context;
    if (saving->work)
        TRY(saving->work(saving->context, err));
    return record_save(saving->job, err);
}

enum status job_commit(struct job *job, store_work_fn *work, void *context, struct error *err)
{
    TRY(store_transaction(job->gateway->store, save_row, &(struct saving){job, work, context},
                          err));
    job->failures = 0;
    return ST_OK;
}

enum status job_save(struct job *job, struct error *err)
{
    return job_commit(job, NULL, NULL, err);
}

void job_phase(const struct job *job, const char *phase)
{
    record_show(job->gateway, "UPDATE job SET phase = ?2 WHERE id = ?1", STRINGS(job->id, phase));
}

void job_report(const struct job *job, struct job_counts live, double progress)
{
    struct arena *arena = arena_new();
    record_show(job->gateway,
                "UPDATE job SET rows = ?2, bytes = ?3, files = ?4, rejected = ?5, progress = ?6 "
                "WHERE id = ?1",
                STRINGS(job->id, string_of_integer(arena, live.rows),
                        string_of_integer(arena, live.bytes), string_of_integer(arena, live.files),
                        string_of_integer(arena, live.rejected),
                        arena_printf(arena, "%.4f", progress < 1 ? progress : 1)));
    arena_free(arena);
}

/* Names in a source need not be UTF-8, and JSON must be. */
static const char *as_utf8(struct arena *arena, const char *text)
{
    if (json_owned(arena, json_string(text)))
        return text;
    char *ascii = arena_copy(arena, text, strlen(text));
    for (char *at = ascii; *at; at++)
        if ((unsigned char)*at >= 0x80)
            *at = '?';
    return ascii;
}

void job_note(struct job *job, const char *key, const char *format, ...)
{
    struct arena *arena = arena_new();
    va_list args;
    va_start(args, format);
    const char *note = arena_vprintf(arena, format, args);
    va_end(args);
    json_object_set_new(job->notes, as_utf8(arena, key), json_string(as_utf8(arena, note)));
    arena_free(arena);
}

void job_count_note(struct job *job, const char *what, int64_t count)
{
    if (!count)
        return;
    struct arena *arena = arena_new();
    what = as_utf8(arena, what);
    json_object_set_new(job->notes, what, json_integer(json_integer_at(job->notes, what) + count));
    arena_free(arena);
}

const char *job_notes_text(struct arena *arena, json_t *notes)
{
    struct text text = text_new(arena);
    const char *key;
    json_t *note;
    json_object_foreach (notes, key, note) {
        if (json_is_integer(note))
            text_item(&text, "; ", "%lld %s", json_integer_value(note), key);
        else
            text_item(&text, "; ", "%s", json_string_value(note));
    }
    return text.data;
}

enum status job_reject(const struct job *job, const struct reject *reject, struct error *err)
{
    char row[24];
    snprintf(row, sizeof row, "%lld", (long long)reject->row);
    return store_run(job->gateway->store, "INSERT INTO reject VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
                     STRINGS(job->id, reject->file, reject->row ? row : NULL, reject->column,
                             reject->value, reject->reason),
                     err);
}

enum status job_open(struct gateway *gateway, struct arena *arena, const char *id, struct job *job,
                     struct error *err)
{
    TRY(record_load(gateway, arena, id, job, err));
    return record_bind(job, err);
}
