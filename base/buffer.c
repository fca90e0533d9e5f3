#include "base/buffer.h"

#include "base/arena.h"

#include <stdio.h>
#include <stdlib.h>

void buffer_grow(struct buffer *buffer, size_t extra)
{
    size_t needed = buffer->size + extra;
    size_t doubled = buffer->capacity ? 2 * buffer->capacity : 512;
    buffer->capacity = needed > doubled ? needed : doubled;
    buffer->data = memory_resize(buffer->data, buffer->capacity);
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_drop_front(struct buffer *buffer, size_t size)
{
    buffer->size -= size;
    if (size && buffer->size)
        memmove(buffer->data, buffer->data + size, buffer->size);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, args);
    va_end(args);
    va_start(args, format);
    vsnprintf(buffer_reserve(buffer, size + 1), size + 1, format, args);
    va_end(args);
    buffer->size += size;
}

static void release_buffer(void *buffer)
{
    buffer_free(buffer);
}

struct buffer *buffer_in_arena(struct arena *arena)
{
    struct buffer *buffer = ARENA_NEW(arena, struct buffer);
    arena_defer(arena, release_buffer, buffer);
    return buffer;
}
