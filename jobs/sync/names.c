#include "jobs/sync/names.h"

#include "base/text.h"
#include "parser/quote.h"

#include <inttypes.h>

struct table_name target_storage(const struct target *target, struct arena *arena)
{
    return target->storage.in_versions ? versioned_storage(arena, target->name) : target->name;
}

struct table_name target_shadow(const struct target *target, struct arena *arena)
{
    return (struct table_name){target->name.database,
                               arena_printf(arena, "_chgate_%s_%016" PRIx64, target->sync->job->id,
                                            span_hash(span_of(target->name.table)))};
}

struct table_name target_receiver(const struct target *target, struct arena *arena)
{
    return target->has_shadow ? target_shadow(target, arena) : target_storage(target, arena);
}

const char *target_comment(const struct target *target, struct arena *arena)
{
    return own_comment(arena, &target->sync->job->source,
                       target->storage.columns.merges
                           ? arena_printf(arena, "%s*", target->name.table)
                           : target->members.items[0]->name);
}

struct strings target_key(const struct target *target, struct arena *arena, struct strings key)
{
    struct strings all = {0};
    EACH (name, key)
        PUSH(arena, all, *name);
    if (target->storage.columns.merges)
        PUSH(arena, all, "_collection");
    if (target->storage.columns.has_duplicate_keys)
        PUSH(arena, all, "_twin");
    return all;
}

const char *member_condition(const struct synced_member *member, struct arena *arena)
{
    return member->target->storage.columns.merges
               ? arena_printf(arena, "_collection = %s", sql_string(arena, member->name))
               : "1";
}

struct versioned_view target_view(const struct target *target, struct arena *arena)
{
    return (struct versioned_view){target->name, target->writer->clauses,
                                   target_comment(target, arena), OWN_COMMENT};
}
