/* jobs/store/sqlite.h: runs SQL on the store. Private to this folder: other code calls the typed
 * functions of jobs.h, files.h and the rest. */
#ifndef JOBS_STORE_SQLITE_H
#define JOBS_STORE_SQLITE_H
#include "jobs/store/store.h"

/* values bind ?1, ?2, ... as text, which numeric columns convert. NULL binds NULL. */
MUST_CHECK enum status store_run(struct store *store, const char *sql, struct strings values,
                                 struct error *err);
MUST_CHECK enum status store_select(struct store *store, struct arena *arena, const char *sql,
                                    struct strings values, struct rows *rows, struct error *err);
/* The first cell, or NULL if there are no rows. */
MUST_CHECK enum status store_value(struct store *store, struct arena *arena, const char *sql,
                                   struct strings values, const char **value, struct error *err);
#endif
