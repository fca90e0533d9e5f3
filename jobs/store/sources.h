/* jobs/store/sources.h: the stored sources. */
#ifndef JOBS_STORE_SOURCES_H
#define JOBS_STORE_SOURCES_H
#include "jobs/store/store.h"

struct source_record {
    const char *name;
    const char *owner; /* NULL if there is no such source. */
    const char *sealed_statement;
};

struct source_records {
    struct source_record *items;
    size_t count;
};

MUST_CHECK enum status store_source_get(struct store *store, struct arena *arena, const char *name,
                                        struct source_record *record, struct error *err);
/* By name. */
MUST_CHECK enum status store_sources_list(struct store *store, struct arena *arena,
                                          struct source_records *records, struct error *err);
/* stored is false if the name is taken, unless replaces is set and the owner is the same. */
MUST_CHECK enum status store_source_put(struct store *store, struct source_record record,
                                        bool replaces, bool *stored, struct error *err);
MUST_CHECK enum status store_source_drop(struct store *store, const char *name, const char *owner,
                                         struct error *err);
#endif
