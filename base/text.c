#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

struct text text_new(struct arena *arena)
{
    const size_t capacity = 64;
    return (struct text){arena, arena_alloc(arena, capacity), 0, capacity};
}

static char *reserve(struct text *text, size_t extra)
{
    if (text->size + extra >= text->capacity) {
        text->capacity = 2 * (text->size + extra);
        text->data = memcpy(arena_alloc(text->arena, text->capacity), text->data, text->size);
    }
    return text->data + text->size;
}

void text_append(struct text *text, const char *data, size_t size)
{
    if (size)
        memcpy(reserve(text, size), data, size);
    text->size += size;
    text->data[text->size] = '\0';
}

void text_add(struct text *text, const char *string)
{
    text_append(text, string, strlen(string));
}

static PRINTF_LIKE(2, 0) void text_vprintf(struct text *text, const char *format, va_list args)
{
    va_list again;
    va_copy(again, args);
    size_t size = (size_t)vsnprintf(NULL, 0, format, again);
    va_end(again);
    vsnprintf(reserve(text, size), size + 1, format, args);
    text->size += size;
}

void text_printf(struct text *text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    text_vprintf(text, format, args);
    va_end(args);
}

void text_item(struct text *text, const char *separator, const char *format, ...)
{
    if (text->size)
        text_add(text, separator);
    va_list args;
    va_start(args, format);
    text_vprintf(text, format, args);
    va_end(args);
}

bool string_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool string_equal_nocase(const char *a, const char *b)
{
    return a && b ? strcasecmp(a, b) == 0 : a == b;
}

bool string_starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

bool string_ends_with(const char *string, const char *suffix)
{
    size_t size = strlen(string), suffix_size = strlen(suffix);
    return size >= suffix_size && strcmp(string + size - suffix_size, suffix) == 0;
}

bool word_in(struct span word, const char *words)
{
    while (*words) {
        const char *end = strchrnul(words, ' ');
        if ((size_t)(end - words) == word.size && strncasecmp(words, word.data, word.size) == 0)
            return true;
        words = *end ? end + 1 : end;
    }
    return false;
}

bool string_in(const char *word, const char *words)
{
    return word_in(span_of(word), words);
}

const char *string_replace(struct arena *arena, const char *string, const char *old,
                           const char *replacement)
{
    struct text out = text_new(arena);
    for (const char *found; (found = strstr(string, old)); string = found + strlen(old)) {
        text_append(&out, string, (size_t)(found - string));
        text_add(&out, replacement);
    }
    text_add(&out, string);
    return out.data;
}

const char *string_lower(struct arena *arena, const char *string)
{
    char *lower = arena_copy(arena, string, strlen(string));
    for (char *at = lower; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return lower;
}

const char *string_hex(struct arena *arena, const void *bytes, size_t size)
{
    char *hex = arena_alloc(arena, 2 * size + 1);
    for (size_t i = 0; i < size; i++)
        snprintf(hex + 2 * i, 3, "%02x", ((const unsigned char *)bytes)[i]);
    return hex;
}

struct strings string_split(struct arena *arena, const char *string, char separator)
{
    struct strings parts = {0};
    for (;;) {
        const char *end = strchrnul(string, separator);
        PUSH(arena, parts, arena_copy(arena, string, (size_t)(end - string)));
        if (!*end)
            return parts;
        string = end + 1;
    }
}

const char *strings_join(struct arena *arena, struct strings strings, const char *separator)
{
    struct text out = text_new(arena);
    for (size_t i = 0; i < strings.count; i++)
        text_printf(&out, "%s%s", i ? separator : "", strings.items[i]);
    return out.data;
}

bool strings_contain(struct strings strings, const char *string)
{
    EACH (item, strings)
        if (string_equal(*item, string))
            return true;
    return false;
}

static int compare_strings(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void strings_sort(struct strings strings)
{
    if (strings.count)
        qsort(strings.items, strings.count, sizeof *strings.items, compare_strings);
}

const char *string_of_integer(struct arena *arena, int64_t number)
{
    return arena_printf(arena, "%lld", (long long)number);
}

int64_t span_count(struct span span)
{
    int64_t count = 0;
    for (size_t i = 0; i < span.size && i < 18 && span.data[i] >= '0' && span.data[i] <= '9'; i++)
        count = 10 * count + (span.data[i] - '0');
    return count;
}

int64_t integer_of(const char *string)
{
    return string ? strtoll(string, NULL, 10) : 0;
}

bool string_to_count(const char *string, int64_t *count)
{
    char *end;
    errno = 0;
    *count = strtoll(string, &end, 10);
    return isdigit((unsigned char)*string) && !*end && !errno;
}

int hex_digit_value(char digit)
{
    if (!isxdigit((unsigned char)digit))
        return -1;
    return digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10;
}

struct span span_from_hex(struct arena *arena, const char *digits)
{
    size_t size = strlen(digits) / 2;
    char *bytes = arena_alloc(arena, size + 1);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (char)(hex_digit_value(digits[2 * i]) * 16 + hex_digit_value(digits[2 * i + 1]));
    return (struct span){bytes, size};
}

uint64_t span_hash(struct span span)
{
    uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */
    for (size_t i = 0; i < span.size; i++)
        hash = (hash ^ (unsigned char)span.data[i]) * 0x100000001b3;
    return hash ^ hash >> 32;
}
