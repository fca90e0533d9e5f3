/* base/buffer.h: growing bytes on the heap. Starts zeroed; the owner calls buffer_free. */
#ifndef BASE_BUFFER_H
#define BASE_BUFFER_H
#include "base/base.h"

#include <string.h>

struct buffer {
    char *data;
    size_t size;
    size_t capacity;
};

void buffer_grow(struct buffer *buffer, size_t extra);
void buffer_free(struct buffer *buffer); /* Leaves it empty and usable. */
void buffer_drop_front(struct buffer *buffer, size_t size);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);

struct arena;
NEVER_NULL struct buffer *buffer_in_arena(struct arena *arena); /* Freed with the arena. */

/* Room for extra bytes past size; the caller adds what it wrote to size. */
static inline char *buffer_reserve(struct buffer *buffer, size_t extra)
{
    if (!buffer->data || buffer->capacity - buffer->size < extra)
        buffer_grow(buffer, extra);
    return buffer->data + buffer->size;
}

static inline void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    if (!size)
        return;
    memcpy(buffer_reserve(buffer, size), data, size);
    buffer->size += size;
}

static inline void buffer_append_string(struct buffer *buffer, const char *string)
{
    buffer_append(buffer, string, strlen(string));
}

static inline struct span buffer_span(const struct buffer *buffer)
{
    return (struct span){buffer->data ? buffer->data : "", buffer->size};
}
#endif
