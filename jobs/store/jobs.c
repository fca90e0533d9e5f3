#include "jobs/store/jobs.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "jobs/store/jobs.sql.h"
#include "parser/quote.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define LEASED " WHERE id = ?1 AND epoch = ?2"

/* Numbers as text that lasts to the end of the block. */
#define INTEGER(number) print_integer((char[24]){0}, number)
#define REAL(number) print_real((char[32]){0}, number)
#define UNDER(lease, ...) STRINGS((lease).job, INTEGER((lease).epoch), __VA_ARGS__)
#define COUNTS(counts)                                                        \
    INTEGER((counts).rows), INTEGER((counts).bytes), INTEGER((counts).files), \
        INTEGER((counts).rejected)

static const char *print_integer(char text[static 24], int64_t number)
{
    snprintf(text, 24, "%" PRId64, number);
    return text;
}

static const char *print_real(char text[static 32], double number)
{
    snprintf(text, 32, "%.4f", number);
    return text;
}

static const char *const state_names[] = {
    [JOB_QUEUED] = "queued", [JOB_RUNNING] = "running", [JOB_PAUSED] = "paused",
    [JOB_FAILED] = "failed", [JOB_DONE] = "done",       [JOB_CANCELLED] = "cancelled"};
static const char *const kind_names[] = {[STATEMENT_IMPORT] = "import",
                                         [STATEMENT_SYNC] = "sync",
                                         [STATEMENT_LINK] = "link",
                                         [STATEMENT_EXPORT] = "export",
                                         [STATEMENT_VERIFY] = "verify"};

const char *job_state_name(enum job_state state)
{
    return state_names[state];
}

const char *job_kind_name(enum statement_kind kind)
{
    return kind_names[kind];
}

static unsigned index_of(const char *name, const char *const *names, size_t count)
{
    unsigned index = 0;
    while (index + 1 < count && !string_equal(names[index], name))
        index++;
    return index;
}

static const char *names_in(struct arena *arena, unsigned set, const char *const *names,
                            size_t count)
{
    struct text text = text_new(arena);
    for (unsigned i = 0; i < count; i++)
        if (set & SET_OF(i))
            text_item(&text, " ", "%s", names[i]);
    return text.data;
}

static double real_of(const char *cell)
{
    return cell ? strtod(cell, NULL) : 0;
}

/* Reads JOB_COLUMNS_SQL, and returns the cells after them. */
static const char **read_record(const char **cell, struct job_record *record)
{
    record->id = *cell++;
    record->parent = *cell++;
    record->kind = index_of(*cell++, kind_names, COUNT_OF(kind_names));
    record->continuous = integer_of(*cell++);
    record->owner = *cell++;
    record->shown_source = *cell++;
    record->shown_target = *cell++;
    record->target.database = *cell++;
    record->target.table = *cell++;
    record->label = *cell++;
    record->epoch = integer_of(*cell++);
    record->state = index_of(*cell++, state_names, COUNT_OF(state_names));
    record->needs_cleaning = integer_of(*cell++);
    record->crashes = integer_of(*cell++);
    record->phase = *cell++;
    record->counts.rows = integer_of(*cell++);
    record->counts.bytes = integer_of(*cell++);
    record->counts.files = integer_of(*cell++);
    record->counts.rejected = integer_of(*cell++);
    record->progress = real_of(*cell++);
    record->current_as_of = real_of(*cell++);
    record->created = real_of(*cell++);
    record->ended = real_of(*cell++);
    record->error = *cell++;
    record->error_code = (int)integer_of(*cell++);
    record->error_name = *cell++;
    record->notes = *cell++;
    record->behind = *cell++;
    record->members = *cell++;
    return cell;
}

struct search {
    struct text sql;
    struct strings values;
};

static void narrow(struct search *search, bool applies, const char *condition, const char *value)
{
    if (!applies)
        return;
    text_printf(&search->sql, " AND %s", condition);
    if (strchr(condition, '?'))
        PUSH(search->sql.arena, search->values, value);
}

static struct search search_for(struct arena *arena, struct job_filter filter, const char *order)
{
    struct search search = {text_new(arena), {0}};
    /* SQLite has no statistics, and would go through all the jobs that a table ever had. */
    text_printf(&search.sql, "SELECT " JOB_COLUMNS_SQL " FROM job%s WHERE true",
                filter.unsettled ? " INDEXED BY job_unsettled" : "");
    narrow(&search, filter.id, "id = ?", filter.id);
    narrow(&search, filter.parent, "parent = ?", filter.parent);
    narrow(&search, filter.top_level, "parent IS NULL", NULL);
    narrow(&search, filter.owner, "owner = ?", filter.owner);
    narrow(&search, filter.states, "instr(?, state)",
           names_in(arena, filter.states, state_names, COUNT_OF(state_names)));
    narrow(&search, filter.kinds, "instr(?, kind)",
           names_in(arena, filter.kinds, kind_names, COUNT_OF(kind_names)));
    narrow(&search, filter.unsettled, "(state NOT IN ('done', 'cancelled') OR needs_cleaning)",
           NULL);
    narrow(&search, filter.listed, "NOT archived", NULL);
    narrow(&search, filter.target.database, "target_database = ?", filter.target.database);
    narrow(&search, filter.target.database, "target_table IS ?", filter.target.table);
    narrow(&search, filter.member, "? IN (SELECT value FROM json_each(members))", filter.member);
    narrow(&search, filter.label, "label = ?", filter.label);
    narrow(&search, filter.fingerprint, "fingerprint = ?", filter.fingerprint);
    text_printf(&search.sql, " ORDER BY %s", order);
    return search;
}

enum status store_jobs_list(struct store *store, struct arena *arena, struct job_filter filter,
                            struct job_records *records, struct error *err)
{
    struct search search = search_for(arena, filter, "number");
    struct rows rows;
    *records = (struct job_records){0};
    TRY(store_select(store, arena, search.sql.data, search.values, &rows, err));
    EACH (row, rows) {
        struct job_record record;
        read_record(row->items, &record);
        PUSH(arena, *records, record);
    }
    return ST_OK;
}

static enum status select_one(struct store *store, struct arena *arena, const char *sql,
                              struct strings values, struct job_record *record, struct error *err)
{
    struct rows rows;
    *record = (struct job_record){0};
    TRY(store_select(store, arena, sql, values, &rows, err));
    if (rows.count)
        read_record(rows.items[0].items, record);
    return ST_OK;
}

enum status store_job_find(struct store *store, struct arena *arena, struct job_filter filter,
                           struct job_record *record, struct error *err)
{
    struct search search = search_for(arena, filter, "number DESC LIMIT 1");
    return select_one(store, arena, search.sql.data, search.values, record, err);
}

enum status store_job_get(struct store *store, struct arena *arena, const char *id,
                          struct job_record *record, struct error *err)
{
    return store_job_find(store, arena, (struct job_filter){.id = id}, record, err);
}

enum status store_job_read(struct store *store, struct arena *arena, const char *id,
                           struct job_record *record, struct job_definition *definition,
                           const char **checkpoint, struct error *err)
{
    struct rows rows;
    TRY(store_select(store, arena,
                     "SELECT " JOB_COLUMNS_SQL ", sealed_statement, sealed_login, fingerprint, "
                     "server, checkpoint FROM job WHERE id = ?1",
                     STRINGS(id), &rows, err));
    if (!rows.count)
        return error_set(err, CH_BAD_ARGUMENTS, "There is no job %s", id);
    const char **cell = read_record(rows.items[0].items, record);
    *definition = (struct job_definition){cell[0], cell[1], cell[2], cell[3]};
    *checkpoint = cell[4];
    return ST_OK;
}

enum status store_job_origin(struct store *store, struct arena *arena, struct origin_filter filter,
                             struct job_record *record, struct error *err)
{
    return select_one(store, arena,
                      "SELECT " JOB_COLUMNS_SQL " FROM job WHERE " ORIGIN_CONDITION_SQL,
                      STRINGS(filter.table.database, filter.table.table,
                              filter.syncs_only ? "" : NULL, filter.owner, filter.except),
                      record, err);
}

enum status store_job_add(struct store *store, const struct job_record *record,
                          const struct job_definition *definition, struct error *err)
{
    return store_run(store, ADD_JOB_SQL,
                     STRINGS(record->id, record->parent, kind_names[record->kind],
                             INTEGER(record->continuous), record->owner, record->shown_source,
                             record->shown_target, record->target.database, record->target.table,
                             record->label, definition->sealed_statement, definition->sealed_login,
                             definition->fingerprint, definition->server, REAL(clock_wall())),
                     err);
}

enum status store_job_drop(struct store *store, const char *id, struct error *err)
{
    return store_run(store, "DELETE FROM job WHERE id = ?1 OR parent = ?1", STRINGS(id), err);
}

enum status store_jobs_prune(struct store *store, int64_t kept, struct error *err)
{
    return store_run(store, PRUNE_JOBS_SQL, STRINGS(INTEGER(kept)), err);
}

/* Runs a change that returns a number, and fails if it found no job to change. */
static enum status change(struct store *store, const char *sql, struct strings values,
                          int64_t *number, struct error *err)
{
    struct arena *arena = arena_new();
    const char *cell = NULL;
    enum status st = store_value(store, arena, sql, values, &cell, err);
    if (st == ST_OK && !cell)
        st = error_set(err, CH_ABORTED, "Job %s was dropped or taken over", values.items[0]);
    if (st == ST_OK && number)
        *number = integer_of(cell);
    arena_free(arena);
    return st;
}

enum status store_job_claim(struct store *store, struct lease *lease, struct error *err)
{
    return change(store, "UPDATE job SET epoch = epoch + 1 WHERE id = ?1 RETURNING epoch",
                  STRINGS(lease->job), &lease->epoch, err);
}

enum status store_job_transition(struct store *store, struct lease lease,
                                 enum job_transition transition, const struct error *why,
                                 struct error *err)
{
    static const struct rule {
        unsigned from;
        enum job_state to;
    } rules[] = {
        [TRANSITION_START] = {SET_OF(JOB_QUEUED), JOB_RUNNING},
        [TRANSITION_FINISH] = {SET_OF(JOB_RUNNING), JOB_DONE},
        [TRANSITION_FAIL] = {SET_OF(JOB_RUNNING), JOB_FAILED},
        [TRANSITION_PAUSE] = {JOBS_DUE, JOB_PAUSED},
        [TRANSITION_RESUME] = {SET_OF(JOB_PAUSED) | SET_OF(JOB_FAILED), JOB_QUEUED},
        [TRANSITION_CANCEL] = {JOBS_LIVE, JOB_CANCELLED},
    };
    struct rule rule = rules[transition];
    struct arena *arena = arena_new();
    bool needs_cleaning = rule.to == JOB_FAILED || rule.to == JOB_CANCELLED;
    bool ends = needs_cleaning || rule.to == JOB_DONE;
    enum status st = store_run(
        store, TRANSITION_SQL,
        UNDER(lease, names_in(arena, rule.from, state_names, COUNT_OF(state_names)),
              state_names[rule.to], INTEGER(needs_cleaning), ends ? REAL(clock_wall()) : NULL,
              why ? why->message : "", INTEGER(why ? why->code : 0), why ? why->name : ""),
        err);
    arena_free(arena);
    return st;
}

enum status store_job_cleaned(struct store *store, struct lease lease, const char *phase,
                              struct error *err)
{
    return store_run(store, "UPDATE job SET needs_cleaning = 0, phase = ?3" LEASED,
                     UNDER(lease, phase), err);
}

enum status store_job_save(struct store *store, struct lease lease,
                           const struct job_snapshot *snapshot, struct error *err)
{
    return change(store, SAVE_JOB_SQL,
                  UNDER(lease, snapshot->checkpoint, snapshot->notes, snapshot->behind,
                        snapshot->members, COUNTS(snapshot->counts)),
                  NULL, err);
}

enum status store_job_define(struct store *store, struct lease lease,
                             const struct job_definition *definition, struct error *err)
{
    return change(store, DEFINE_JOB_SQL,
                  UNDER(lease, definition->sealed_statement, definition->sealed_login,
                        definition->fingerprint, definition->server),
                  NULL, err);
}

enum status store_job_set_crashes(struct store *store, struct lease lease, int64_t crashes,
                                  struct error *err)
{
    return store_run(store, "UPDATE job SET crashes = ?3" LEASED, UNDER(lease, INTEGER(crashes)),
                     err);
}

static void show(struct store *store, const char *sql, struct strings values)
{
    struct error err;
    if (store_run(store, sql, values, &err) != ST_OK)
        log_warning("store", "%s", err.message);
}

void store_job_show_phase(struct store *store, struct lease lease, const char *phase)
{
    show(store, "UPDATE job SET phase = ?3" LEASED, UNDER(lease, phase));
}

void store_job_show_progress(struct store *store, struct lease lease, struct job_counts counts,
                             double progress)
{
    show(store,
         "UPDATE job SET rows = ?3, bytes = ?4, files = ?5, rejected = ?6, progress = ?7" LEASED,
         UNDER(lease, COUNTS(counts), REAL(progress < 1 ? progress : 1)));
}

void store_job_show_retry(struct store *store, struct lease lease, const char *error)
{
    show(store, "UPDATE job SET phase = 'retrying', error = ?3" LEASED " AND state = 'running'",
         UNDER(lease, error));
}

void store_job_show_current(struct store *store, struct lease lease, double as_of)
{
    show(store, "UPDATE job SET current_as_of = ?3, error = ''" LEASED, UNDER(lease, REAL(as_of)));
}

enum status store_label_attach(struct store *store, struct lease lease, const char *identity,
                               struct error *err)
{
    return store_run(store, "UPDATE job SET labelled_identity = ?3" LEASED, UNDER(lease, identity),
                     err);
}

enum status store_labels_follow(struct store *store, struct table_name target, const char *old,
                                const char *new, struct error *err)
{
    return store_run(store,
                     "UPDATE job SET labelled_identity = ?4 "
                     "WHERE target_database = ?1 AND target_table IS ?2 AND labelled_identity = ?3",
                     STRINGS(target.database, target.table, old, new), err);
}

enum status store_labels_expire(struct store *store, struct table_name target, const char *label,
                                const char *identity, struct error *err)
{
    struct arena *arena = arena_new();
    enum status st = store_run(
        store, EXPIRE_LABELS_SQL,
        STRINGS(target.database, target.table, label, identity, plain_table(arena, target)), err);
    arena_free(arena);
    return st;
}
