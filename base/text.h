/* base/text.h: building and comparing strings. Case means ASCII case. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H
#include "base/arena.h"

#include <string.h>
#include <strings.h>

/* A string that grows in an arena. data is always terminated. */
struct text {
    struct arena *arena;
    char *data;
    size_t size;
    size_t capacity;
};

struct text text_new(struct arena *arena);
void text_append(struct text *text, const char *data, size_t size);
void text_add(struct text *text, const char *string);
void text_printf(struct text *text, const char *format, ...) PRINTF_LIKE(2, 3);
/* Like text_printf, after separator unless the text is still empty. */
void text_item(struct text *text, const char *separator, const char *format, ...) PRINTF_LIKE(3, 4);

bool string_equal(const char *a, const char *b); /* NULL equals only NULL. */
bool string_equal_nocase(const char *a, const char *b);
bool string_starts_with(const char *string, const char *prefix);
bool string_ends_with(const char *string, const char *suffix);
/* Whether word is one of the space-separated words, ignoring case. */
bool word_in(struct span word, const char *words);
bool string_in(const char *word, const char *words);
const char *string_replace(struct arena *arena, const char *string, const char *old,
                           const char *replacement);
const char *string_lower(struct arena *arena, const char *string);
const char *string_hex(struct arena *arena, const void *bytes, size_t size);
struct strings string_split(struct arena *arena, const char *string, char separator);
const char *strings_join(struct arena *arena, struct strings strings, const char *separator);
bool strings_contain(struct strings strings, const char *string);
void strings_sort(struct strings strings);
const char *string_of_integer(struct arena *arena, int64_t number);
int64_t integer_of(const char *string); /* For numbers that a program wrote. NULL is 0. */
int64_t span_count(struct span span);   /* Parses up to 18 leading digits. */
/* Digits only, and no overflow. */
bool string_to_count(const char *string, int64_t *count);

static inline struct span span_of(const char *string)
{
    return (struct span){string, strlen(string)};
}

static inline struct span span_after(struct span span, size_t skipped)
{
    return (struct span){span.data + skipped, span.size - skipped};
}

/* Most names are short, and are compared faster than memcmp can be called. */
static inline bool spans_equal(struct span a, struct span b)
{
    size_t size = a.size;
    if (size != b.size || size > 8)
        return size == b.size && memcmp(a.data, b.data, size) == 0;
    if (size >= 4)
        return memcmp(a.data, b.data, 4) == 0 &&
               memcmp(a.data + size - 4, b.data + size - 4, 4) == 0;
    return !size || (a.data[0] == b.data[0] && a.data[size / 2] == b.data[size / 2] &&
                     a.data[size - 1] == b.data[size - 1]);
}

uint64_t span_hash(struct span span); /* Used in table names, so it must not change. */

static inline bool span_is_nocase(struct span span, const char *string)
{
    return span.size == strlen(string) && strncasecmp(span.data, string, span.size) == 0;
}

static inline bool byte_is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

static inline struct span span_trim(struct span span)
{
    while (span.size && byte_is_blank(span.data[0]))
        span = span_after(span, 1);
    while (span.size && byte_is_blank(span.data[span.size - 1]))
        span.size--;
    return span;
}

struct span span_from_hex(struct arena *arena, const char *digits); /* Terminated. */
int hex_digit_value(char digit);                                    /* -1 if it is none. */
#endif
