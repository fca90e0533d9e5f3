/* base/error.h: errors with ClickHouse's codes and wording. The code that ends a request or job
 * logs them. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H
#include "base/base.h"

/* ClickHouse's name, its code, and the HTTP status that the server gives it. */
#define ERROR_CODES(X)                               \
    X(CANNOT_PARSE_TEXT, 6, 400)                     \
    X(THERE_IS_NO_COLUMN, 8, 400)                    \
    X(CANNOT_PARSE_INPUT_ASSERTION_FAILED, 27, 400)  \
    X(CANNOT_READ_ALL_DATA, 33, 500)                 \
    X(BAD_ARGUMENTS, 36, 400)                        \
    X(UNKNOWN_FUNCTION, 46, 404)                     \
    X(UNKNOWN_IDENTIFIER, 47, 404)                   \
    X(NOT_IMPLEMENTED, 48, 501)                      \
    X(LOGICAL_ERROR, 49, 500)                        \
    X(UNKNOWN_TYPE, 50, 404)                         \
    X(TYPE_MISMATCH, 53, 400)                        \
    X(TABLE_ALREADY_EXISTS, 57, 500)                 \
    X(UNKNOWN_TABLE, 60, 404)                        \
    X(SYNTAX_ERROR, 62, 400)                         \
    X(CANNOT_CONVERT_TYPE, 70, 500)                  \
    X(UNKNOWN_FORMAT, 73, 404)                       \
    X(UNKNOWN_DATABASE, 81, 404)                     \
    X(UNEXPECTED_PACKET_FROM_CLIENT, 101, 500)       \
    X(FILE_DOESNT_EXIST, 107, 500)                   \
    X(UNKNOWN_SETTING, 115, 404)                     \
    X(INCORRECT_DATA, 117, 400)                      \
    X(INCOMPATIBLE_COLUMNS, 122, 500)                \
    X(TIMEOUT_EXCEEDED, 159, 408)                    \
    X(READONLY, 164, 500)                            \
    X(REQUIRED_PASSWORD, 194, 401)                   \
    X(TOO_MANY_SIMULTANEOUS_QUERIES, 202, 500)       \
    X(NETWORK_ERROR, 210, 500)                       \
    X(ABORTED, 236, 500)                             \
    X(LIMIT_EXCEEDED, 290, 500)                      \
    X(UNFINISHED, 341, 500)                          \
    X(AMBIGUOUS_COLUMN_NAME, 352, 500)               \
    X(QUERY_WAS_CANCELLED, 394, 500)                 \
    X(FUNCTION_THROW_IF_VALUE_IS_NON_ZERO, 395, 500) \
    X(SYSTEM_ERROR, 425, 500)                        \
    X(UNKNOWN_QUERY_PARAMETER, 456, 500)             \
    X(BAD_QUERY_PARAMETER, 457, 500)                 \
    X(ACCESS_DENIED, 497, 403)                       \
    X(AUTHENTICATION_FAILED, 516, 403)               \
    X(ALTER_OF_COLUMN_IS_FORBIDDEN, 524, 500)        \
    X(POCO_EXCEPTION, 1000, 500)                     \
    X(STD_EXCEPTION, 1001, 500)

enum error_code {
#define X(name, code, http_status) CH_##name = (code),
    ERROR_CODES(X)
#undef X
};

void error_fill(struct error *err, enum error_code code, const char *format, ...) PRINTF_LIKE(3, 4);

/* Each fills err and yields its status. Macros, so that static analysis sees the status. */
#define error_set(err, ...) (error_fill(err, __VA_ARGS__), ST_FAILED)
#define error_transient(err, ...) (error_fill(err, __VA_ARGS__), ST_RETRY)
#define error_stopped(err) (error_fill(err, CH_QUERY_WAS_CANCELLED, "Stopped"), ST_STOPPED)

/* Sets the origin and cause of a filled error. Yields status. */
static inline enum status error_classify(struct error *err, enum status status,
                                         enum error_origin origin, enum error_cause cause)
{
    err->origin = origin;
    err->cause = cause;
    return status;
}

/* Whether a throwIf fired whose text starts with text. */
bool error_is_guard(const struct error *err, const char *text);

/* Ends a message that was too long. */
#define ERROR_CUT_MARK "[...]"

/* Add context before or after the message, keeping the other fields. */
void error_prefix(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
void error_append(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* Appends what to do about it, and sets has_advice. */
#define error_advise(err, ...) (error_append(err, __VA_ARGS__), (void)((err)->has_advice = true))

int error_http_status(const struct error *err);

struct arena;
/* "Code: 62. DB::Exception: message. (SYNTAX_ERROR) (version ...)", which drivers take apart. */
const char *error_render(struct arena *arena, const struct error *err);
#endif
