/* jobs/sync/names.h: how a target's tables and rows are named in SQL. These need its lock. */
#ifndef JOBS_SYNC_NAMES_H
#define JOBS_SYNC_NAMES_H
#include "jobs/sync/state.h"
#include "jobs/target/versioned/versioned.h"

struct table_name target_storage(const struct target *target, struct arena *arena);
struct table_name target_shadow(const struct target *target, struct arena *arena);
struct table_name target_receiver(const struct target *target, struct arena *arena); /* Either. */
const char *target_comment(const struct target *target, struct arena *arena);
struct versioned_view target_view(const struct target *target, struct arena *arena);
/* The source's key, and the bookkeeping columns that tell rows apart. */
struct strings target_key(const struct target *target, struct arena *arena, struct strings key);
const char *member_condition(const struct synced_member *member, struct arena *arena);
#endif
