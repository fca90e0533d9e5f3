/* A sync's members and targets, and how they are kept in the checkpoint:
 *
 *   position  every change up to this time is applied
 *   clean     and none after it
 *   reserved  no version above this was used
 *   open      new collections join
 *   tables    {name: target, with members: {collection: member}}
 *   left_out  {collection: why it cannot join, or "" after DROP TABLE} */
#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "jobs/database.h"
#include "jobs/mongo/sync.h"
#include "parser/options.h"
#include "rewriter/tables/versioned.h"

#define RESERVED_SECONDS 60
#define FEWEST_RESERVED_VERSIONS 100000

json_t *sync_section(const struct sync *sync, const char *name)
{
    json_t *checkpoint = sync->job->checkpoint;
    if (!json_object_get(checkpoint, name))
        json_object_set_new(checkpoint, name, json_object());
    return json_object_get(checkpoint, name);
}

json_t *target_saved(const struct target *target)
{
    return json_object_get(sync_section(target->sync, "tables"), target->name.table);
}

static struct member listing(const struct sync *sync, const char *collection)
{
    EACH (member, sync->job->statement.members)
        if (string_equal(member->name, collection))
            return *member;
    return (struct member){.name = collection};
}

static struct table_clauses shape_of(const struct sync *sync, const char *collection)
{
    struct member listed = listing(sync, collection);
    return member_shape(&listed, sync->job->statement.clauses);
}

static bool same_shape(struct table_clauses a, struct table_clauses b)
{
    return string_equal(a.cluster, b.cluster) && string_equal(a.columns, b.columns) &&
           string_equal(a.where, b.where) && string_equal(a.engine, b.engine) &&
           string_equal(a.partition_by, b.partition_by) && string_equal(a.order_by, b.order_by) &&
           string_equal(a.ttl, b.ttl);
}

static const char *table_for(struct sync *sync, const char *collection, bool *merges)
{
    struct member listed = listing(sync, collection);
    struct options options = sync->job->source.options;
    const char *only = sync->job->statement.target.table;
    *merges = !only && !listed.alias && options_is(options, "table_names", "strip_digits");
    return only ? only : member_table(sync->arena, &listed, options);
}

static struct target *find_target(const struct sync *sync, const char *table)
{
    EACH (target, sync->targets)
        if (string_equal((*target)->name.table, table))
            return *target;
    return NULL;
}

static struct target *add_target(struct sync *sync, const char *table, const char *collection)
{
    struct target *target = ARENA_NEW(sync->arena, struct target);
    *target = (struct target){
        .sync = sync,
        .name = {sync->job->statement.target.database, arena_strdup(sync->arena, table)},
        .clauses = shape_of(sync, collection),
        .turn = PTHREAD_MUTEX_INITIALIZER,
        .arena = arena_child(sync->arena),
        .written = true,
        .inspected_at = clock_steady()};
    PUSH(sync->arena, sync->targets, target);
    return target;
}

static void release_member(void *member)
{
    json_decref(((struct synced_member *)member)->ranges);
}

static struct synced_member *add_member(struct sync *sync, struct target *target,
                                        const char *collection)
{
    struct synced_member *member = ARENA_NEW(sync->arena, struct synced_member);
    *member = (struct synced_member){arena_strdup(sync->arena, collection), target,
                                     .number = sync->members.count};
    arena_defer(sync->arena, release_member, member);
    json_object_set_new(sync->member_numbers, collection, json_integer((json_int_t)member->number));
    PUSH(sync->arena, sync->members, member);
    PUSH(sync->arena, target->members, member);
    return member;
}

/* clang-format off */
#define TARGET_FLAGS(X) \
    X(merges) X(needs_build) X(needs_design) X(needs_text_key) X(blank) X(versioned) X(twins) \
    X(has_view) X(clustered) X(in_versions) X(shadowed) X(keeps_schema) X(spoiled) X(has_rows)
/* clang-format on */

static void record(struct target *target)
{
    json_t *saved = target_saved(target), *members = json_object();
    if (!saved)
        json_object_set_new(sync_section(target->sync, "tables"), target->name.table,
                            saved = json_object());
#define X(flag) json_object_set_new(saved, #flag, json_boolean(target->flag));
    TARGET_FLAGS(X)
#undef X
    json_object_set_new(saved, "identity", json_string(target->identity ? target->identity : ""));
    json_object_set_new(saved, "purged_at", json_real(target->purged_at));
    json_object_set_new(saved, "members", members);
    EACH (each, target->members) {
        const struct synced_member *member = *each;
        json_t *entry = json_pack("{ss* sO*}", "error", member->error, "ranges", member->ranges);
        if (!entry) /* The error quotes bytes that are not UTF-8. */
            entry = json_pack("{ss}", "error", "It failed on a value that cannot be shown");
        json_object_set_new(entry, "state", json_integer(member->state));
        json_object_set_new(entry, "since", json_integer((json_int_t)member->since));
        json_object_set_new(entry, "ahead_until", json_integer((json_int_t)member->ahead_until));
        json_object_set_new(entry, "copy_version", json_integer((json_int_t)member->copy_version));
        json_object_set_new(entry, "rows", json_integer(member->rows));
        json_object_set_new(members, member->collection, entry);
    }
}

void target_record(struct target *target)
{
    pthread_mutex_lock(&target->sync->mutex);
    record(target);
    pthread_mutex_unlock(&target->sync->mutex);
}

static void load_target(struct sync *sync, const char *table, json_t *saved)
{
    json_t *members = json_object_get(saved, "members"), *entry;
    const char *collection = json_object_iter_key(json_object_iter(members));
    struct target *target = add_target(sync, table, collection);
#define X(flag) target->flag = json_is_true(json_object_get(saved, #flag));
    TARGET_FLAGS(X)
#undef X
    target->identity = arena_strdup(sync->arena, json_text_at(saved, "identity"));
    target->purged_at = json_real_value(json_object_get(saved, "purged_at"));
    json_object_foreach (members, collection, entry) {
        struct synced_member *member = add_member(sync, target, collection);
        member->state = (enum member_state)json_integer_at(entry, "state");
        member->since = (uint64_t)json_integer_at(entry, "since");
        member->ahead_until = (uint64_t)json_integer_at(entry, "ahead_until");
        member->copy_version = (uint64_t)json_integer_at(entry, "copy_version");
        member->rows = json_integer_at(entry, "rows");
        member->error = arena_strdup(sync->arena, json_text_at(entry, "error"));
        member->ranges = json_incref(json_object_get(entry, "ranges"));
    }
}

struct sync *sync_load(struct job *job, struct arena *arena)
{
    struct sync *sync = ARENA_NEW(arena, struct sync);
    *sync = (struct sync){.job = job,
                          .arena = arena,
                          .has_chores = true,
                          .mutex = PTHREAD_MUTEX_INITIALIZER,
                          .changed = PTHREAD_COND_INITIALIZER,
                          .member_numbers = json_owned(arena, json_object()),
                          .version = (uint64_t)json_integer_at(job->checkpoint, "reserved")};
    const char *table;
    json_t *saved, *tables = sync_section(sync, "tables");
    json_object_foreach (tables, table, saved)
        load_target(sync, table, saved);
    return sync;
}

struct synced_member *sync_member(struct sync *sync, const char *collection)
{
    pthread_mutex_lock(&sync->mutex);
    json_t *number = json_object_get(sync->member_numbers, collection);
    struct synced_member *member = number ? sync->members.items[json_integer_value(number)] : NULL;
    pthread_mutex_unlock(&sync->mutex);
    return member;
}

/* A list only grows, and its old items stay where they are, so a copy of it needs no lock. */
struct targets sync_targets(struct sync *sync)
{
    pthread_mutex_lock(&sync->mutex);
    struct targets targets = sync->targets;
    pthread_mutex_unlock(&sync->mutex);
    return targets;
}

struct target *sync_target(struct sync *sync, const char *table)
{
    pthread_mutex_lock(&sync->mutex);
    struct target *target = find_target(sync, table);
    pthread_mutex_unlock(&sync->mutex);
    return target;
}

static bool is_versions_of(const char *name, const char *other)
{
    return string_starts_with(name, other) && string_equal(name + strlen(other), VERSIONS_SUFFIX);
}

/* Finds or adds the collection's target. */
static enum status place(struct sync *sync, const char *collection, struct target **found,
                         struct error *err)
{
    bool merges;
    const char *table = table_for(sync, collection, &merges);
    EACH (each, sync->targets) {
        struct target *target = *found = *each;
        bool same = string_equal(target->name.table, table);
        if (same && merges && target->merges &&
            same_shape(target->clauses, shape_of(sync, collection)))
            return ST_OK;
        if (same || is_versions_of(table, target->name.table) ||
            is_versions_of(target->name.table, table))
            return error_set(err, CH_BAD_ARGUMENTS,
                             "The collections %s and %s would both fill the table %s. Give one "
                             "another name with AS",
                             target->members.items[0]->collection, collection,
                             strlen(table) > strlen(target->name.table) ? table
                                                                        : target->name.table);
    }
    *found = add_target(sync, table, collection);
    (*found)->merges = merges;
    (*found)->needs_build = (*found)->needs_design = true;
    return ST_OK;
}

enum status sync_join(struct sync *sync, const char *collection, struct error *err)
{
    struct target *target = NULL;
    if (sync_member(sync, collection))
        return error_set(err, CH_BAD_ARGUMENTS, "The collection %s is in the job already",
                         collection);
    pthread_mutex_lock(&sync->mutex);
    enum status st = place(sync, collection, &target, err);
    bool is_new = st == ST_OK && !target->members.count;
    if (is_new) {
        add_member(sync, target, collection);
        record(target);
    }
    if (st == ST_OK)
        json_object_del(sync_section(sync, "left_out"), collection);
    pthread_mutex_unlock(&sync->mutex);
    if (st == ST_OK && !is_new) {
        pthread_mutex_lock(&target->turn);
        pthread_mutex_lock(&sync->mutex);
        struct synced_member *member = add_member(sync, target, collection);
        member->error = target->members.items[0]->error;
        member->state = member->error ? MEMBER_FAILED : MEMBER_WAITING;
        record(target);
        pthread_mutex_unlock(&sync->mutex);
        pthread_mutex_unlock(&target->turn);
    }
    sync->has_chores = true;
    return st;
}

bool sync_admits(struct sync *sync, const char *collection)
{
    pthread_mutex_lock(&sync->mutex);
    bool admits = sync_is_open(sync) &&
                  !json_object_get(sync_section(sync, "left_out"), collection) &&
                  !json_object_get(sync->member_numbers, collection);
    pthread_mutex_unlock(&sync->mutex);
    return admits && !collection_is_internal(collection);
}

void sync_discover(struct sync *sync, const char *collection)
{
    struct error err;
    if (!sync_admits(sync, collection) || sync_join(sync, collection, &err) == ST_OK)
        return;
    error_append(&err, ", as in ALTER JOB %s ADD TABLE", sync->job->id);
    pthread_mutex_lock(&sync->mutex);
    json_object_set_new(sync_section(sync, "left_out"), collection, json_string(err.message));
    pthread_mutex_unlock(&sync->mutex);
    sync_note_stopped_table(sync);
}

bool sync_is_whole(struct sync *sync)
{
    pthread_mutex_lock(&sync->mutex);
    struct synced_members members = sync->members;
    pthread_mutex_unlock(&sync->mutex);
    EACH (each, members) {
        const struct synced_member *member = *each;
        if (member->state != MEMBER_FAILED &&
            (member->target->needs_build || member->state != MEMBER_LIVE ||
             member->target->shadowed))
            return false;
    }
    return true;
}

static enum status save(struct sync *sync, struct error *err)
{
    return sync->job->active ? job_save(sync->job, err) : ST_OK;
}

enum status sync_save(struct sync *sync, struct error *err)
{
    pthread_mutex_lock(&sync->mutex);
    enum status st = save(sync, err);
    pthread_mutex_unlock(&sync->mutex);
    return st;
}

/* Microseconds while the clock runs forward, so that a later job's versions are higher too. */
enum status sync_next_version(struct sync *sync, uint64_t above, uint64_t *version,
                              struct error *err)
{
    enum status st = ST_OK;
    uint64_t now = (uint64_t)(clock_wall() * 1e6);
    pthread_mutex_lock(&sync->mutex);
    uint64_t reserved = (uint64_t)json_integer_at(sync->job->checkpoint, "reserved");
    *version = sync->version = (BSON_MAX(BSON_MAX(sync->version, above), now) | 1) + 1;
    if (*version > reserved) {
        uint64_t more =
            BSON_MAX(*version + FEWEST_RESERVED_VERSIONS, now + RESERVED_SECONDS * 1000000ULL);
        json_object_set_new(sync->job->checkpoint, "reserved", json_integer((json_int_t)more));
        if ((st = save(sync, err)) != ST_OK)
            json_object_set_new(sync->job->checkpoint, "reserved",
                                json_integer((json_int_t)reserved));
    }
    pthread_mutex_unlock(&sync->mutex);
    return st;
}

void sync_note(struct sync *sync, const char *key, const char *note)
{
    pthread_mutex_lock(&sync->mutex);
    if (note)
        job_note(sync->job, key, "%s", note);
    else
        json_object_del(sync->job->notes, key);
    pthread_mutex_unlock(&sync->mutex);
}
