/* connectors/clickhouse/answer.h: reads a query's answer and checks it. The leading lines of names
 * and types give the width of the rows, and the summary header gives their number. An answer that
 * disagrees with them was damaged, on a full disk or on the way, and is ST_RETRY. */
#ifndef CONNECTORS_CLICKHOUSE_ANSWER_H
#define CONNECTORS_CLICKHOUSE_ANSWER_H
#include "connectors/clickhouse/query.h"

#define ANSWER_FORMAT "TabSeparatedWithNamesAndTypes"

/* For an answer of the right width whose values cannot be those that the query asked for. */
MUST_CHECK enum status answer_is_implausible(struct error *err);

struct answer_reader;
NEVER_NULL struct answer_reader *answer_reader_new(struct arena *arena,
                                                   struct clickhouse_query *query);
void answer_read_header(struct answer_reader *reader, struct span name, struct span value);
MUST_CHECK enum status answer_read_body(struct answer_reader *reader, long http_status,
                                        struct span data, struct error *err);
/* transfer is how the request ended. Returns how the query did. */
MUST_CHECK enum status answer_finish(struct answer_reader *reader, enum status transfer,
                                     long http_status, struct error *err);

/* Makes the query keep its rows in arena. */
void answer_collect(struct clickhouse_query *query, struct arena *arena, struct rows *rows);
#endif
