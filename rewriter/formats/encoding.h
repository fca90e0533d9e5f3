/* rewriter/formats/encoding.h: the option `encoding`. The server converts text with one call, and
 * nothing is detected. No I/O. */
#ifndef REWRITER_FORMATS_ENCODING_H
#define REWRITER_FORMATS_ENCODING_H
#include "rewriter/sql/features.h"
#include "rewriter/tables/projection.h"

/* Zeroed, it is UTF-8. */
struct text_encoding {
    const char *charset; /* To convert from, or NULL if the bytes stay as they are. */
    bool is_binary;      /* They need not be valid. */
};

#define ENCODING_ADVICE \
    "Give the file's encoding, such as encoding = 'windows-1252', or 'binary' to keep the bytes"

struct text_encoding encoding_of(struct options options);
bool encoding_is_utf8(struct text_encoding encoding);

/* SQL that is 1 if the encoding spells ASCII as ASCII, which the server's readers rely on. */
const char *encoding_is_readable_sql(struct arena *arena, struct text_encoding encoding);

/* The text of sql in UTF-8. */
const char *encoding_decode_sql(struct arena *arena, struct text_encoding encoding,
                                const char *sql);
/* Adds the check that goes with that, if there is a conversion. */
void encoding_check_decoding(struct arena *arena, struct text_encoding encoding, const char *column,
                             const char *sql, struct checks *checks);
/* Adds a check that the text in sql, a value of that type, is UTF-8. Text that has a form needs
 * none. */
void encoding_check_utf8(struct arena *arena, struct features features, const char *column,
                         const char *sql, const struct type *type, struct checks *checks);
#endif
