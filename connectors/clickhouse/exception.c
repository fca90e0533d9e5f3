#include "connectors/clickhouse/exception.h"

#include "base/error.h"
#include "base/text.h"

#include <stdio.h>

static const char always_transient[] =
    "TOO_MANY_SIMULTANEOUS_QUERIES SOCKET_TIMEOUT NETWORK_ERROR DNS_ERROR ABORTED "
    "QUERY_WITH_SAME_ID_IS_ALREADY_RUNNING QUERY_WAS_CANCELLED NO_ZOOKEEPER KEEPER_EXCEPTION "
    "TABLE_IS_READ_ONLY ALL_CONNECTION_TRIES_FAILED UNKNOWN_STATUS_OF_INSERT DEADLOCK_AVOIDED "
    "POCO_EXCEPTION CANNOT_SCHEDULE_TASK SERVER_OVERLOADED TOO_FEW_LIVE_REPLICAS";

/* One code covers both a missing object and a store that is away, and the readers of file formats
 * wrap either in their own. Only the text tells them apart. */
static const char *const transient_phrases[] = {
    "Poco::Exception. Code: 1000",
    "Connection refused",
    "Connection reset",
    "HTTP response code: 5",
    "HTTP status code: 5",
    "HTTP status code: 429",
    "S3 exception: `SlowDown`",
    "S3 exception: `InternalError`",
    "S3 exception: `ServiceUnavailable`",
    "S3 exception: `XMinioServerNotInitialized`",
    "Malformed message: Unexpected EOF",
    "No message received",
    "(total) memory limit exceeded",
    "Too many parts (",
    "while receiving packet from",
    "HdfsNetworkConnectException",
    "HdfsTimeoutException",
    "Name node is in safe mode",
};

static bool is_transient(const struct error *err, const char *message)
{
    /* These quote the query or the data, which may hold any phrase. */
    if (string_starts_with(err->name, "CANNOT_PARSE") ||
        string_in(err->name, "SYNTAX_ERROR UNKNOWN_IDENTIFIER FUNCTION_THROW_IF_VALUE_IS_NON_ZERO"))
        return false;
    for (size_t i = 0; i < COUNT_OF(transient_phrases); i++)
        if (strstr(message, transient_phrases[i]))
            return true;
    return string_in(err->name, always_transient);
}

static char *find_last(char *text, const char *part)
{
    char *last = NULL;
    for (char *found = text; (found = strstr(found, part)); found++)
        last = found;
    return last;
}

/* The query is ours, and long enough to crowd out the hint that follows it. */
static void drop_query_echo(char *message)
{
    char *echo = strcasestr(message, " in scope ");
    if (!echo)
        return;
    const char *hint = strstr(echo, ". Maybe you meant");
    echo -= strchr(".:", echo[-1]) != NULL;
    memmove(echo, hint ? hint : "", strlen(hint ? hint : "") + 1);
}

/* HDFS sends a Java stack trace with each error. */
static void drop_stack_frames(char *message)
{
    for (char *frame = message; (frame = strstr(frame, "\n\tat "));) {
        const char *end = strchrnul(frame + 1, '\n');
        memmove(frame, end, strlen(end) + 1);
    }
}

enum status exception_parse(char *body, long http_status, struct error *err)
{
    char *start = strstr(body, "Code: ");
    if (!start) {
        error_fill(err, CH_NETWORK_ERROR, "The upstream answered HTTP %ld: %.200s", http_status,
                   body);
        return http_status >= 500 || http_status == 429 || http_status == 200 ? ST_RETRY
                                                                              : ST_FAILED;
    }
    char *version = find_last(start, " (version ");
    if (version)
        *version = '\0';
    char *name = find_last(start, ". (");
    bool named = name && name[3 + strspn(name + 3, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789")] == ')';
    if (named)
        *name = '\0';
    drop_query_echo(start);
    drop_stack_frames(start);
    static const char marker[] = "DB::Exception: ";
    const char *message = strstr(start, marker);
    message = message ? message + strlen(marker) : start;

    error_fill(err, (enum error_code)integer_of(start + strlen("Code: ")), "%s", message);
    if (named)
        snprintf(err->name, sizeof err->name, "%.*s", (int)strcspn(name + 3, ")"), name + 3);
    else if (err->code == 1000)
        snprintf(err->name, sizeof err->name, "POCO_EXCEPTION");
    return is_transient(err, message) ? ST_RETRY : ST_FAILED;
}
