/* rewriter/hive_text.h: how to read the text files of Hive's LazySimpleSerDe. No format of the
 * server's follows its rules, so whole lines are read and SQL takes them apart. */
#ifndef REWRITER_HIVE_TEXT_H
#define REWRITER_HIVE_TEXT_H
#include "rewriter/layout.h"

/* parameters are the SerDe's, under the table's. columns are from hive_type_parse. */
MUST_CHECK enum status hive_text_layout(struct arena *arena, struct options parameters,
                                        struct fields columns, struct layout *layout,
                                        struct error *err);
#endif
