/* jobs/link/orc_dates.h: keeps a link to ORC files right when a later file has a date in place of
 * an integer, or the reverse. The server's usual reader gives both as the same Int32. */
#ifndef JOBS_LINK_ORC_DATES_H
#define JOBS_LINK_ORC_DATES_H
#include "connectors/link.h"

/* Starts with arena set and the rest zeroed. */
struct orc_dates {
    struct arena *arena;
    struct fields structure;
    struct strings flags;
};

/* A condition on the joined table: this row's file has the other kind in that field. NULL if the
 * field holds neither. respelled is another spelling of its name. */
const char *orc_dates_check(struct orc_dates *dates, struct field field, const char *respelled);
/* Plans the link's table of schemas from its engine, and joins it to table. */
const char *orc_dates_join(const struct orc_dates *dates, struct link *link, const char *engine,
                           const char *table, const char *visible);
#endif
