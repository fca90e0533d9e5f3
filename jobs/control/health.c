#include "jobs/control/health.h"

#include "base/clock.h"
#include "base/text.h"

#include <math.h>

#define NAMED_ITEMS 5

const char *job_health_name(enum job_health health)
{
    static const char *const names[] = {
        [HEALTH_OK] = "ok", [HEALTH_DEGRADED] = "degraded", [HEALTH_FAILING] = "failing"};
    return names[health];
}

enum job_health job_health(const struct job_record *record)
{
    if (record->state == JOB_FAILED || *record->error)
        return HEALTH_FAILING;
    return string_equal(record->behind, "{}") ? HEALTH_OK : HEALTH_DEGRADED;
}

enum job_health job_member_health(const struct job_record *record, const json_t *behind,
                                  const char *table)
{
    if (job_health(record) == HEALTH_FAILING)
        return HEALTH_FAILING;
    return json_object_get(behind, table) ? HEALTH_DEGRADED : HEALTH_OK;
}

const char *job_behind_text(struct arena *arena, const struct job_record *record)
{
    struct text text = text_new(arena);
    json_t *behind = json_from_text(arena, record->behind), *items, *what;
    const char *table, *key;
    size_t count = 0;
    json_object_foreach (behind, table, items)
        json_object_foreach (items, key, what)
            if (count++ < NAMED_ITEMS)
                text_item(&text, "; ", "%s%s%s", table, *table ? ": " : "",
                          json_string_value(what));
    if (count > NAMED_ITEMS)
        text_printf(&text, "; and %zu more", count - NAMED_ITEMS);
    return text.data;
}

const char *job_notes_text(struct arena *arena, const struct job_record *record)
{
    struct text text = text_new(arena);
    json_t *notes = json_from_text(arena, record->notes), *note;
    const char *key, *behind = job_behind_text(arena, record);
    json_object_foreach (notes, key, note) {
        if (json_is_integer(note))
            text_item(&text, "; ", "%lld %s", json_integer_value(note), key);
        else
            text_item(&text, "; ", "%s", json_string_value(note));
    }
    if (*behind)
        text_item(&text, "; ", "%s", behind);
    return text.data;
}

double job_lag_seconds(const struct job_record *record)
{
    if (record->state == JOB_CANCELLED || record->current_as_of <= 0)
        return -1;
    return fmax(clock_wall() - record->current_as_of, 0);
}

double job_elapsed_seconds(const struct job_record *record)
{
    return fmax((record->ended > 0 ? record->ended : clock_wall()) - record->created, 0);
}
