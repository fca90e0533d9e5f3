/* connectors/hive/text.h: how to read the text files of Hive's LazySimpleSerDe. No format of the
 * server's follows its rules, so whole lines are read and SQL takes them apart. */
#ifndef CONNECTORS_HIVE_TEXT_H
#define CONNECTORS_HIVE_TEXT_H
#include "rewriter/formats/read_plan.h"

/* parameters are the SerDe's, under the table's. columns are from hive_type_parse. */
MUST_CHECK enum status hive_text_read_plan(struct arena *arena, struct options parameters,
                                           struct fields columns, struct read_plan *read_plan,
                                           struct error *err);
#endif
