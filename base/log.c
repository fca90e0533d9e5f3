#include "base/log.h"

#include "base/text.h"

#include <stdio.h>
#include <time.h>

void log_line(const char *level, const char *event, const char *format, ...)
{
    struct arena *arena = arena_new();
    va_list args;
    va_start(args, format);
    const char *message = arena_vprintf(arena, format, args);
    va_end(args);

    struct timespec now;
    struct tm utc;
    char stamp[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(stamp, sizeof stamp, "%FT%T", gmtime_r(&now.tv_sec, &utc));

    struct text line = text_new(arena);
    text_printf(&line, "time=%s.%03ldZ level=%s event=%s message=\"", stamp, now.tv_nsec / 1000000,
                level, event);
    for (const char *at = message; *at; at++) {
        if ((unsigned char)*at < ' ')
            text_printf(&line, "\\x%02x", (unsigned)*at);
        else
            text_printf(&line, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
    }
    text_add(&line, "\"\n");
    fputs(line.data, stderr);
    arena_free(arena);
}
