/* base/base.h: the types that every module shares. */
#ifndef BASE_BASE_H
#define BASE_BASE_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_at, arguments_at) \
    __attribute__((format(printf, format_at, arguments_at)))
#define NEVER_NULL __attribute__((returns_nonnull))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

enum status {
    ST_OK,
    ST_FAILED,  /* Permanent: doing it again gives the same error. */
    ST_RETRY,   /* Transient: a server or the network is away. */
    ST_STOPPED, /* Somebody asked the work to stop. */
};

struct error {
    int code;      /* ClickHouse's error code. */
    char name[64]; /* ClickHouse's name for that code. */
    char message[2048];
};

/* Borrowed bytes, with no terminator. */
struct span {
    const char *data;
    size_t size;
};

/* Returns a failure to the caller. Only for functions whose resources an arena owns. */
#define TRY(call)                    \
    do {                             \
        enum status tried_ = (call); \
        if (tried_ != ST_OK)         \
            return tried_;           \
    } while (0)
#endif
