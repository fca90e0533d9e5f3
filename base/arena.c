#include "base/arena.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLOCK_SIZE (16 * KIB)

struct block {
    struct block *next;
    alignas(max_align_t) char bytes[];
};

struct deferred {
    struct deferred *next;
    void (*release)(void *);
    void *resource;
};

struct arena {
    struct block *blocks;
    struct deferred *deferred;
    char *spare;
    size_t spare_size;
};

void *memory_resize(void *memory, size_t size)
{
    memory = realloc(memory, size ? size : 1);
    if (!memory) {
        fputs("chgate: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *memory_alloc(size_t size)
{
    return memset(memory_resize(NULL, size), 0, size);
}

struct arena *arena_new(void)
{
    return memory_alloc(sizeof(struct arena));
}

void arena_reset(struct arena *arena)
{
    for (struct deferred *item = arena->deferred; item; item = item->next)
        item->release(item->resource);
    while (arena->blocks) {
        struct block *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
    *arena = (struct arena){0};
}

void arena_free(struct arena *arena)
{
    if (arena)
        arena_reset(arena);
    free(arena);
}

static void release_child(void *child)
{
    arena_reset(child);
}

struct arena *arena_child(struct arena *parent)
{
    struct arena *child = ARENA_NEW(parent, struct arena);
    arena_defer(parent, release_child, child);
    return child;
}

void arena_defer(struct arena *arena, void (*release)(void *), void *resource)
{
    struct deferred *item = ARENA_NEW(arena, struct deferred);
    *item = (struct deferred){arena->deferred, release, resource};
    arena->deferred = item;
}

static char *add_block(struct arena *arena, size_t size)
{
    struct block *block = memory_resize(NULL, sizeof *block + size);
    block->next = arena->blocks;
    arena->blocks = block;
    return block->bytes;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    size_t rounded = (size / alignof(max_align_t) + 1) * alignof(max_align_t);
#ifdef __SANITIZE_ADDRESS__
    const size_t shared_limit = 0; /* A block each lets the sanitizer see overruns. */
#else
    const size_t shared_limit = BLOCK_SIZE / 4;
#endif
    if (rounded > shared_limit)
        return memset(add_block(arena, size), 0, size);
    if (rounded > arena->spare_size) {
        arena->spare = add_block(arena, BLOCK_SIZE);
        arena->spare_size = BLOCK_SIZE;
    }
    char *memory = arena->spare;
    arena->spare += rounded;
    arena->spare_size -= rounded;
    return memset(memory, 0, size);
}

char *arena_copy(struct arena *arena, const void *data, size_t size)
{
    char *copy = arena_alloc(arena, size + 1);
    return size ? memcpy(copy, data, size) : copy;
}

char *arena_strdup(struct arena *arena, const char *string)
{
    return string ? arena_copy(arena, string, strlen(string)) : NULL;
}

char *arena_vprintf(struct arena *arena, const char *format, va_list args)
{
    va_list again;
    va_copy(again, args);
    size_t size = (size_t)vsnprintf(NULL, 0, format, again) + 1;
    va_end(again);
    char *string = arena_alloc(arena, size);
    vsnprintf(string, size, format, args);
    return string;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *string = arena_vprintf(arena, format, args);
    va_end(args);
    return string;
}

void *arena_grow(struct arena *arena, void *items, size_t count, size_t item_size)
{
    bool full = (count & (count - 1)) == 0;
    if (!full)
        return items;
    void *larger = arena_alloc(arena, (count ? 2 * count : 1) * item_size);
    return count ? memcpy(larger, items, count * item_size) : larger;
}
