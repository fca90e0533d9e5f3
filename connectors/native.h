/* connectors/native.h: the pieces of a block in ClickHouse's Native format. A block is its numbers
 * of columns and of rows, and then each column's name, type and values. */
#ifndef CONNECTORS_NATIVE_H
#define CONNECTORS_NATIVE_H
#include "base/buffer.h"
#include "base/text.h"

#define NATIVE_MAX_COUNT_BYTES 10

static inline char *native_write_count(char *at, size_t count)
{
    for (; count >= 0x80; count >>= 7)
        *at++ = (char)(count | 0x80);
    *at++ = (char)count;
    return at;
}

static inline void native_put_string(struct buffer *out, struct span string)
{
    char *start = buffer_reserve(out, string.size + NATIVE_MAX_COUNT_BYTES);
    char *at = native_write_count(start, string.size);
    memcpy(at, string.data, string.size);
    out->size += (size_t)(at - start) + string.size;
}

/* Replaces what out held. */
static inline void native_begin_block(struct buffer *out, size_t columns, size_t rows)
{
    out->size = 0;
    char *start = buffer_reserve(out, 2 * (size_t)NATIVE_MAX_COUNT_BYTES);
    out->size = (size_t)(native_write_count(native_write_count(start, columns), rows) - start);
}

static inline void native_begin_column(struct buffer *out, const char *name, const char *type)
{
    native_put_string(out, span_of(name));
    native_put_string(out, span_of(type));
}
#endif
