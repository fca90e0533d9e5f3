/* rewriter/formats/typed/arrow_schema.h: the schema at the start of an Arrow file or stream. No
 * I/O. */
#ifndef REWRITER_FORMATS_TYPED_ARROW_SCHEMA_H
#define REWRITER_FORMATS_TYPED_ARROW_SCHEMA_H
#include "base/base.h"

/* The number of columns, or 0 if these bytes do not reach it. */
size_t arrow_column_count(struct span start);
#endif
