#include "base/error.h"

#include "base/arena.h"
#include "base/text.h"
#include "base/version.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const struct known_code {
    int code;
    int http_status;
    const char *name;
} known_codes[] = {
#define X(name, code, http_status) {(code), (http_status), #name},
    ERROR_CODES(X)
#undef X
};

static struct known_code find_code(int code)
{
    for (size_t i = 0; i < COUNT_OF(known_codes); i++)
        if (known_codes[i].code == code)
            return known_codes[i];
    return (struct known_code){code, 500, "UNKNOWN_EXCEPTION"};
}

static void append_to(struct error *err, const char *format, va_list args) PRINTF_LIKE(2, 0);
static void append_to(struct error *err, const char *format, va_list args)
{
    size_t used = strlen(err->message), room = sizeof err->message - used;
    if ((size_t)vsnprintf(err->message + used, room, format, args) >= room)
        memcpy(err->message + sizeof err->message - sizeof ERROR_CUT_MARK, ERROR_CUT_MARK,
               sizeof ERROR_CUT_MARK);
}

void error_fill(struct error *err, enum error_code code, const char *format, ...)
{
    struct error filled = {.code = (int)code}; /* An argument may be err's own message. */
    va_list args;
    va_start(args, format);
    append_to(&filled, format, args);
    va_end(args);
    snprintf(filled.name, sizeof filled.name, "%s", find_code(filled.code).name);
    *err = filled;
}

bool error_is_guard(const struct error *err, const char *text)
{
    return err->cause == CAUSE_GUARD && string_starts_with(err->subject, text);
}

void error_prefix(struct error *err, const char *format, ...)
{
    struct error inner = *err;
    err->message[0] = '\0';
    va_list args;
    va_start(args, format);
    append_to(err, format, args);
    va_end(args);
    error_append(err, "%s", inner.message);
}

void error_append(struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    append_to(err, format, args);
    va_end(args);
}

int error_http_status(const struct error *err)
{
    return find_code(err->code).http_status;
}

const char *error_render(struct arena *arena, const struct error *err)
{
    return arena_printf(arena, "Code: %d. DB::Exception: %s%s (%s) (version chgate %s)", err->code,
                        err->message, string_ends_with(err->message, ".") ? "" : ".", err->name,
                        CHGATE_VERSION);
}
