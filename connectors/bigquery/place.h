/* connectors/bigquery/place.h: the names of projects, datasets and tables. No I/O. */
#ifndef CONNECTORS_BIGQUERY_PLACE_H
#define CONNECTORS_BIGQUERY_PLACE_H
#include "base/arena.h"

/* dataset and table are NULL where the location stops short of them. */
struct bigquery_place {
    const char *project;
    const char *dataset;
    const char *table;
};

/* Takes project[.dataset[.table]], also in backticks or with bq's colon after the project. Given a
 * home project, a location that names no other is relative to it. */
MUST_CHECK enum status bigquery_place_parse(struct arena *arena, const char *location,
                                            const char *home, struct bigquery_place *place,
                                            struct error *err);
const char *bigquery_place_name(struct arena *arena, const struct bigquery_place *place);
/* Its URL path, from "projects/" on. */
const char *bigquery_place_path(struct arena *arena, const struct bigquery_place *place);

/* GoogleSQL's quoting, which is not ClickHouse's. */
const char *bigquery_quote_name(struct arena *arena, const char *name);
#endif
