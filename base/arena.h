/* base/arena.h: memory that is freed all at once. One thread at a time. Running out of memory
 * ends the process, here and in memory_*, so nothing returns NULL. */
#ifndef BASE_ARENA_H
#define BASE_ARENA_H
#include "base/base.h"

#include <stdarg.h>

struct arena;

NEVER_NULL struct arena *arena_new(void);
void arena_free(struct arena *arena); /* Accepts NULL. */
void arena_reset(struct arena *arena);

/* An arena that is freed with its parent: scratch space to reset on each turn of a loop. */
NEVER_NULL struct arena *arena_child(struct arena *parent);

/* Calls release(resource) when the arena is reset or freed, newest first. */
void arena_defer(struct arena *arena, void (*release)(void *), void *resource);

NEVER_NULL void *arena_alloc(struct arena *arena, size_t size);                  /* Zeroed. */
NEVER_NULL char *arena_copy(struct arena *arena, const void *data, size_t size); /* Terminated. */
char *arena_strdup(struct arena *arena, const char *string); /* NULL stays NULL. */
NEVER_NULL char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
NEVER_NULL char *arena_vprintf(struct arena *arena, const char *format, va_list args)
    PRINTF_LIKE(2, 0);

#define ARENA_NEW(arena, type) ((type *)arena_alloc(arena, sizeof(type)))
#define ARENA_ARRAY(arena, type, count) ((type *)arena_alloc(arena, sizeof(type) * (count)))

/* A list in an arena is any struct with `items` and `count`, and starts zeroed. It must be built
 * by PUSH alone, which derives the capacity from the count. */
#define PUSH(arena, list, ...)                                                               \
    do {                                                                                     \
        (list).items = arena_grow(arena, (list).items, (list).count, sizeof(*(list).items)); \
        (list).items[(list).count] = __VA_ARGS__;                                            \
        (list).count++;                                                                      \
    } while (0)
NEVER_NULL void *arena_grow(struct arena *arena, void *items, size_t count, size_t item_size);

/* NOLINTBEGIN(bugprone-macro-parentheses): item is a declarator. */
#define EACH(item, list)                                 \
    for (__typeof__(*(list).items) *item = (list).items; \
         item && item < (list).items + (list).count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

struct strings {
    const char **items;
    size_t count;
};

#define STRINGS(...)                                 \
    ((struct strings){(const char *[]){__VA_ARGS__}, \
                      sizeof((const char *[]){__VA_ARGS__}) / sizeof(const char *)})

/* A query's result, as text. A NULL cell is SQL's NULL. */
struct rows {
    struct strings *items;
    size_t count;
};

/* The heap, for what outlives any arena. Release with free(). */
NEVER_NULL void *memory_alloc(size_t size); /* Zeroed. */
NEVER_NULL void *memory_resize(void *memory, size_t size);
#endif
