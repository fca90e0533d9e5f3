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

void error_fill(struct error *err, enum error_code code, const char *format, ...)
{
    char message[sizeof err->message]; /* An argument may be err's own message. */
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    err->code = (int)code;
    snprintf(err->name, sizeof err->name, "%s", find_code(err->code).name);
    memcpy(err->message, message, strlen(message) + 1);
}

void error_prefix(struct error *err, const char *format, ...)
{
    struct error inner = *err;
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    error_append(err, "%s", inner.message);
}

void error_append(struct error *err, const char *format, ...)
{
    size_t used = strlen(err->message);
    va_list args;
    va_start(args, format);
    vsnprintf(err->message + used, sizeof err->message - used, format, args);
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
