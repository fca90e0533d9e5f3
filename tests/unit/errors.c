/* The causes found in the server's exceptions, and secrets in messages. */
#include "tests/unit/unit.h"

#include "base/secrets.h"
#include "connectors/clickhouse/exception.h"

static enum status parse(void **state, int code, const char *name, const char *message,
                         struct error *err)
{
    return exception_parse(arena_printf(*state,
                                        "Code: %d. DB::Exception: %s. (%s) (version 26.7.2.1)\n",
                                        code, message, name),
                           500, err);
}

static void causes(void **state)
{
#define REFUSED "Poco::Exception. Code: 1000, e.code() = 111, Connection refused"
    static const struct {
        const char *name, *message;
        enum status status;
        enum error_cause cause;
    } cases[] = {
        {"S3_ERROR", "Failed to get object info: " REFUSED, ST_RETRY, CAUSE_UNAVAILABLE},
        {"INCORRECT_DATA", "IOError: Code: 499. " REFUSED, ST_RETRY, CAUSE_UNAVAILABLE},
        {"INCORRECT_DATA", "Unknown field '" REFUSED "'", ST_FAILED, CAUSE_BAD_DATA},
        {"VIOLATED_CONSTRAINT", "Column values: note = " REFUSED, ST_FAILED, CAUSE_OTHER},
        {"S3_ERROR", "HTTP response code: 404: while reading " REFUSED, ST_FAILED,
         CAUSE_NO_SUCH_FILE},
        {"RECEIVED_ERROR_FROM_REMOTE_IO_SERVER", "HTTP status code: 403, body: " REFUSED, ST_FAILED,
         CAUSE_OTHER},
        {"S3_ERROR", "HTTP response code: 503", ST_RETRY, CAUSE_UNAVAILABLE},
        {"QUOTA_EXCEEDED", "Quota for user `u` for 60s has been exceeded", ST_RETRY, CAUSE_LIMIT},
        {"TIMEOUT_EXCEEDED", "Timeout exceeded: maximum: 1000 ms", ST_RETRY, CAUSE_LIMIT},
        {"NOT_ENOUGH_SPACE", "Cannot reserve 1.00 MiB", ST_RETRY, CAUSE_DISK_FULL},
        {"CANNOT_WRITE_TO_FILE_DESCRIPTOR", "errno: 28, strerror: No space left on device",
         ST_RETRY, CAUSE_DISK_FULL},
        {"MEMORY_LIMIT_EXCEEDED", "Query memory limit exceeded", ST_FAILED, CAUSE_OTHER},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        assert_int_equal(parse(state, 1, cases[i].name, cases[i].message, &err), cases[i].status);
        assert_int_equal(err.cause, cases[i].cause);
    }
}

static void only_network_faults_of_poco_are_transient(void **state)
{
    struct error err;
    const char *bad = "Poco::Exception. Code: 1000, e.code() = 0, Bad URI syntax: Timeout";
    assert_int_equal(exception_parse(arena_strdup(*state, bad), 500, &err), ST_FAILED);
    assert_int_equal(exception_parse(arena_strdup(*state, REFUSED), 500, &err), ST_RETRY);
    assert_int_equal(err.origin, ORIGIN_SOURCE);
}

static void subjects(void **state)
{
    struct error err;
    parse(state, 395, "FUNCTION_THROW_IF_VALUE_IS_NON_ZERO",
          "chgate: one: while executing 'FUNCTION throwIf(x, 'chgate: two')'", &err);
    assert_true(error_is_guard(&err, "chgate: one"));
    assert_false(error_is_guard(&err, "chgate: two"));
    parse(state, 47, "UNKNOWN_IDENTIFIER", "Unknown identifier `a b` in scope SELECT 1", &err);
    assert_string_equal(err.subject, "a b");
}

static void a_secret_is_hidden_wherever_the_message_is_cut(void **state)
{
    for (int padding = 2000; padding < 2060; padding++) {
        struct error err;
        error_fill(&err, CH_BAD_ARGUMENTS, "%*s%s and more", padding, "", "QQ\\'QQQQQQQQQQQQQQQ");
        error_prefix(&err, "Job: ");
        secrets_hide_in_error(*state, &err, STRINGS("QQQQ", "QQ'QQQQQQQQQQQQQQQ"));
        assert_null(strchr(err.message, 'Q'));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT(causes),
        UNIT(only_network_faults_of_poco_are_transient),
        UNIT(subjects),
        UNIT(a_secret_is_hidden_wherever_the_message_is_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
