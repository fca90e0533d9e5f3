#include "jobs/control/caller.h"

#include <string.h>

void caller_add_parameter(struct arena *arena, struct caller *caller, struct span name,
                          struct span value)
{
    const char *text = arena_copy(arena, value.data, value.size);
    PUSH(arena, caller->parameters,
         option_of(arena_copy(arena, name.data, name.size),
                   strlen(text) == value.size ? text : NULL));
}

int64_t progress_total_rows(const struct progress *progress)
{
    return progress->fraction > 0 ? (int64_t)((double)progress->rows / progress->fraction) : 0;
}
