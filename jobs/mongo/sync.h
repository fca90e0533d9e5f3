/* jobs/mongo/sync.h: one attempt of SYNC TABLE or SYNC DATABASE. Private to jobs/mongo.
 *
 *   reader thread ── batches ──► job's thread: collapse by key, look up, insert, save the position
 *   keeper thread: builds tables, copies collections into them, purges tombstones
 *
 * A member is a collection, and a target a table that one or more members fill. A member is copied
 * while its changes are applied: the copy reads no earlier than `since`, every later change is
 * applied, and changes have higher versions. So the two may land in any order. */
#ifndef JOBS_MONGO_SYNC_H
#define JOBS_MONGO_SYNC_H
#include "connectors/mongo/feed.h"
#include "jobs/mongo/sink.h"

#define APPLYING_HANDS 4
#define NO_MOMENT (-1e18) /* Before any of clock_steady(). */

/* Checkpoints hold these numbers. */
enum member_state {
    MEMBER_WAITING, /* For its copy to begin. Its changes are passed over. */
    MEMBER_COPYING,
    MEMBER_LIVE,
    MEMBER_FAILED,
};

struct synced_member {
    const char *collection;
    struct target *target;
    size_t number; /* Its place in the sync's members. */
    _Atomic enum member_state state;
    const char *error;
    uint64_t since;       /* The copy has the changes up to this time. */
    uint64_t ahead_until; /* The table may be ahead of the changes up to this time. */
    uint64_t copy_version;
    json_t *ranges; /* What is left to copy; NULL before the first round. */
    _Atomic int64_t rows;
    bool began_here; /* Its copy began in this attempt, */
    bool overlapped; /* and changes were written meanwhile. */
};

struct synced_members {
    struct synced_member **items;
    size_t count;
};

struct target {
    struct sync *sync;
    struct table_name name; /* What users query. */
    struct table_clauses clauses;
    bool merges; /* It has _collection. */
    struct synced_members members;
    /* Held to apply changes, and to change what follows or a member's state. */
    pthread_mutex_t turn;

    atomic_bool needs_build; /* Its members are to be copied anew, */
    bool needs_design;       /* into a table with a schema made anew, */
    bool needs_text_key;     /* whose _id is a String. */
    bool keeps_schema;       /* The new table is made for the saved schema, not for a sample. */
    atomic_bool spoiled;     /* Why something failed: the rows cannot be trusted, */
    atomic_bool outgrown;    /* or the table cannot be altered to fit. */
    bool has_rows;           /* When it was last looked at. */
    bool blank; /* Made for an empty collection, and made again at its first document. */
    bool versioned;
    bool twins;
    bool has_view;
    bool clustered;
    bool in_versions;     /* The rows are in name_versions. */
    atomic_bool shadowed; /* Rows go to a new table, which takes the old one's place when whole. */
    const char *identity; /* Of the table that rows go to. */
    double purged_at;

    struct arena *arena; /* Reset by each build. */
    struct sink *sink;   /* NULL until the target is opened. */
    bool has_placement;  /* More than the key decides where a row is stored. */
    atomic_bool written; /* Since the last purge. */
    double inspected_at;
};

struct targets {
    struct target **items;
    size_t count;
};

struct batch {
    struct arena *arena;
    struct events events;
    uint64_t through;
    double moment; /* It has all that the source held at this clock_steady() moment. */
};

struct sync {
    struct job *job;
    struct arena *arena;
    struct stop halt; /* Ends the other threads. */
    struct feed *feed;
    struct server_state server; /* At the start of the attempt. */
    uint64_t replay_until;      /* Changes up to this time may have been applied before. */
    _Atomic uint64_t newest;    /* The time of the newest change that was handed to members. */
    bool reported;
    atomic_bool has_chores; /* For the keeper. */

    /* Guards what follows, arena, and the job's checkpoint, counts and notes. */
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct synced_members members;
    json_t *member_numbers; /* By collection. */
    struct targets targets;
    uint64_t version;
    struct batch *waiting; /* From the reader. */
    enum status failure;   /* Of the reader or the keeper. */
    struct error error;

    /* Guarded by the list of running syncs. */
    int visitors;
    struct sync *next_running;
};

/* sync_state.c and sync_setbacks.c. Each takes the mutex itself. */
NEVER_NULL struct sync *sync_load(struct job *job, struct arena *arena);
struct synced_member *sync_member(struct sync *sync, const char *collection);
struct targets sync_targets(struct sync *sync);
struct target *sync_target(struct sync *sync, const char *table);
/* Makes the collection a member, unless its table's name is taken. */
MUST_CHECK enum status sync_join(struct sync *sync, const char *collection, struct error *err);
/* The same for a collection that nobody named: a refusal is only recorded. */
void sync_discover(struct sync *sync, const char *collection);
bool sync_admits(struct sync *sync, const char *collection);
bool sync_is_whole(struct sync *sync); /* No copy is due or under way. */
MUST_CHECK enum status sync_next_version(struct sync *sync, uint64_t above, uint64_t *version,
                                         struct error *err);
void sync_note(struct sync *sync, const char *key, const char *note); /* NULL removes it. */
MUST_CHECK enum status sync_save(struct sync *sync, struct error *err);
void sync_note_stopped_table(struct sync *sync);
/* Ends the attempt, unless it is ending already. */
void sync_abort(struct sync *sync, enum status status, const struct error *err);
/* These need the target's turn. */
void target_record(struct target *target); /* In the checkpoint, for the next save. */
void target_rebuild(struct target *target, bool redesign);
void member_recopy(struct synced_member *member);
/* What a failure means for the job: a wider key, or with SYNC DATABASE one table fewer. */
MUST_CHECK enum status target_settle(struct target *target, enum status status, struct error *err);
/* These need the mutex. */
json_t *target_saved(const struct target *target);
json_t *sync_section(const struct sync *sync, const char *name);

/* sync_table.c and sync_build.c: DDL. These need the target's turn. */
struct table_name target_storage(const struct target *target, struct arena *arena);
struct table_name target_shadow(const struct target *target, struct arena *arena);
struct table_name target_receiver(const struct target *target, struct arena *arena); /* Either. */
struct strings target_key(const struct target *target, struct arena *arena);
/* With a script, changes nothing and adds the statements to it, in the job's arena. */
MUST_CHECK enum status target_build(struct target *target, struct hand *hand,
                                    struct strings *script, struct error *err);
MUST_CHECK enum status target_open(struct target *target, struct hand *hand, struct error *err);
MUST_CHECK enum status target_swap(struct target *target, struct hand *hand, struct error *err);
MUST_CHECK enum status target_open_sink(struct target *target, struct hand *hand,
                                        struct error *err);
const char *drop_table_sql(struct arena *arena, struct table_name name, const char *cluster);
bool target_is_foreign(const struct target *target); /* A user made the table last opened. */
void target_record_sink(struct target *target);
void target_new_sink(struct target *target);
void target_load_sink(struct target *target, const struct table *table);
MUST_CHECK enum status target_drop_shadow(const struct target *target, struct clickhouse *ch,
                                          struct arena *arena, struct error *err);
const char *target_comment(const struct target *target, struct arena *arena);
const char *target_view_sql(const struct target *target, struct arena *arena,
                            struct columns columns);
/* Starts a member's copy, over whatever rows the table has of it if in_place. */
MUST_CHECK enum status member_begin_copy(struct synced_member *member, struct hand *hand,
                                         bool in_place, struct error *err);
/* Tombstones for the member's standing rows that meet the condition, which may use keys. */
MUST_CHECK enum status member_bury(struct synced_member *member, struct hand *hand,
                                   const char *condition, struct documents keys, uint64_t version,
                                   struct error *err);
const char *member_condition(const struct synced_member *member, struct arena *arena);

/* sync_drift.c. A check that finds the table spoiled fails, for target_settle to copy it anew. */
MUST_CHECK enum status sync_check(struct sync *sync, struct hand *hand, struct error *err);
/* These two need the target's turn. */
MUST_CHECK enum status target_check(struct target *target, struct hand *hand, struct error *err);
MUST_CHECK enum status target_check_rows(struct target *target, struct hand *hand,
                                         struct error *err);
/* Those of the columns that the sink fills are what the next check expects. */
void target_record_columns(struct target *target, struct arena *arena, struct columns columns);
MUST_CHECK enum status target_check_columns(struct target *target, struct clickhouse *ch,
                                            struct arena *arena, struct table_name table,
                                            struct error *err);
/* Reads what has the view's name, and fails unless chgate may put its view there. */
MUST_CHECK enum status target_claim_view(const struct target *target, struct hand *hand,
                                         struct table *view, struct error *err);

/* sync_design.c: what an existing table must be, and the one that would be made. */
struct design {
    struct table stored; /* The table that holds the rows, if it exists. */
    struct table local;  /* The same, or behind a Distributed table this server's. */
    bool adopts;         /* Its columns are kept. Otherwise it is made with these: */
    struct columns columns;
    struct table_clauses clauses;
};
MUST_CHECK enum status design_inspect(struct target *target, struct hand *hand,
                                      struct design *design, struct error *err);
MUST_CHECK enum status design_script(struct target *target, struct hand *hand,
                                     const struct design *design, struct table_name name,
                                     struct strings *script, struct error *err);
MUST_CHECK enum status design_check(struct target *target, struct hand *hand, struct design *design,
                                    struct error *err);
/* The newest job, other than `except`, that filled the table. Either may come back NULL. */
MUST_CHECK enum status find_filling_job(struct gateway *gateway, struct arena *arena,
                                        struct table_name table, const char *kinds,
                                        const char *except, const char **id, const char **state,
                                        struct error *err);

/* sync_apply.c */
MUST_CHECK enum status sync_apply(struct sync *sync, struct hand **hands, const struct batch *batch,
                                  struct error *err);
void target_account(struct target *target, struct hand *hand, int64_t rows, int64_t bytes);
/* sync_changes.c. These need the target's turn. */
MUST_CHECK enum status member_write_changes(struct synced_member *member, struct hand *hand,
                                            struct events events, bool repairs, struct error *err);
/* For a table that only grows. Documents that it may have already are checked first. */
MUST_CHECK enum status member_append(struct synced_member *member, struct hand *hand,
                                     struct documents documents, bool may_repeat,
                                     struct error *err);
/* A read point no older than that time. */
struct read_point sync_read_point(const struct sync *sync, uint64_t time);
/* A time that no change known to the server or the sync is past. */
MUST_CHECK enum status sync_now(struct sync *sync, struct hand *hand, uint64_t *now,
                                struct error *err);

/* sync_reader.c and sync_keeper.c: each a thread's whole work, until halt. */
MUST_CHECK enum status sync_read(struct sync *sync, struct error *err);
MUST_CHECK enum status sync_keep(struct sync *sync, struct error *err);
MUST_CHECK enum status target_purge(struct target *target, struct hand *hand, struct error *err);

/* sync_attempt.c. A visitor may use a running sync until it leaves, and should heed its halt. */
struct sync *sync_visit(const char *job_id); /* NULL if it is not running. */
void sync_leave(struct sync *sync);
MUST_CHECK enum status sync_run(struct job *job, struct error *err);

/* sync.c */
void sync_set_position(struct sync *sync, uint64_t position, bool clean);
struct hand *sync_new_hand(struct sync *sync, struct arena *arena, const struct stop *stop,
                           size_t number);
/* Makes the feed, at the saved position or else at the present. */
MUST_CHECK enum status sync_connect(struct sync *sync, const struct stop *stop, struct error *err);
/* So that a statement itself reports a missing privilege. It moves the feed to the present. */
MUST_CHECK enum status sync_try_feed(struct sync *sync, struct arena *arena, struct error *err);
bool sync_is_open(const struct sync *sync); /* New collections join. */
MUST_CHECK enum status sync_require(struct job *job, struct hand *hand, const char *collection,
                                    struct error *err);
extern const struct runner mongo_sync_runner;

/* sync_control.c */
MUST_CHECK enum status sync_alter(struct job *job, const struct statement *change,
                                  struct error *err);
MUST_CHECK enum status sync_show_tables(struct job *job, struct answer *answer, struct error *err);
#endif
