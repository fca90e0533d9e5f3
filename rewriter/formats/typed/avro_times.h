/* rewriter/formats/typed/avro_times.h: the server reads some of Avro's times as bare integers,
 * which would then be taken for seconds. The schema in a file's header says what they are. */
#ifndef REWRITER_FORMATS_TYPED_AVRO_TIMES_H
#define REWRITER_FORMATS_TYPED_AVRO_TIMES_H
#include "rewriter/types/types.h"

/* head is the start of the file, and described what the server made of it. */
struct fields avro_restore_times(struct arena *arena, const char *head, struct fields described);
#endif
