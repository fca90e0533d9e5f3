/* base/log.h: one line per event on standard error, as key=value pairs. Safe from any thread.
 * Nothing here hides secrets: never pass a statement or a location that has not been masked. */
#ifndef BASE_LOG_H
#define BASE_LOG_H
#include "base/base.h"

void log_line(const char *level, const char *event, const char *format, ...) PRINTF_LIKE(3, 4);

#define log_info(...) log_line("info", __VA_ARGS__)
#define log_warning(...) log_line("warning", __VA_ARGS__)
#define log_error(...) log_line("error", __VA_ARGS__)
#endif
