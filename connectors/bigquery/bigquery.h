/* connectors/bigquery/bigquery.h: the source's steps one by one, for the sync that builds on them.
 * After bigquery_describe, the session's state is a struct bigquery_export. */
#ifndef CONNECTORS_BIGQUERY_BIGQUERY_H
#define CONNECTORS_BIGQUERY_BIGQUERY_H
#include "connectors/bigquery/export.h"

extern const struct connector bigquery_connector;

MUST_CHECK enum status bigquery_describe(struct file_session *session,
                                         struct bigquery_selection selection, struct error *err);
/* Brings the rows to where ClickHouse can read them. The connector's read() then takes an empty
 * list of paths to mean all. */
MUST_CHECK enum status bigquery_export(struct file_session *session, struct error *err);
MUST_CHECK enum status bigquery_add_files(struct file_session *session, struct error *err);

/* The rows that the selection's condition leaves out. It bills the columns that the condition
 * names, in the partitions that it keeps. */
MUST_CHECK enum status bigquery_count_unselected(struct file_session *session, int64_t *count,
                                                 struct error *err);
#endif
