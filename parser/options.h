/* parser/options.h: checking WITH (...) against a table of definitions, and reading its values. */
#ifndef PARSER_OPTIONS_H
#define PARSER_OPTIONS_H
#include "parser/ast.h"

enum option_type {
    OPTION_TEXT,
    OPTION_CHOICE,
    OPTION_FLAG,
    OPTION_COUNT,
    OPTION_POSITIVE_COUNT,
    OPTION_SECONDS,
    OPTION_LIST,
};

/* The statements that take an option. */
enum option_use {
    IN_IMPORT = 1 << STATEMENT_IMPORT,
    IN_SYNC = 1 << STATEMENT_SYNC,
    IN_LINK = 1 << STATEMENT_LINK,
    IN_EXPORT = 1 << STATEMENT_EXPORT,
    IN_STORED = 1 << STATEMENT_CREATE_SOURCE,
    IN_LOADS = IN_IMPORT | IN_SYNC,
    IN_READS = IN_LOADS | IN_LINK | IN_STORED,
    IN_ANY = IN_READS | IN_EXPORT,
};

enum option_trait {
    TRAIT_NONE = 0,
    /* Says where to connect or as whom, so a statement cannot set it on a stored source. */
    TRAIT_CONNECTION = 1,
    /* Part of a login: ALTER JOB ... SET may rotate it, and the job stays the same job. */
    TRAIT_CREDENTIAL = 2 | TRAIT_CONNECTION,
    TRAIT_SECRET = 4 | TRAIT_CREDENTIAL, /* Never shown. */
    /* ALTER JOB ... SET may change it, and the job stays the same job. */
    TRAIT_TUNING = 8,
};

struct option_definition {
    const char *name;
    enum option_type type;
    enum option_use uses;
    enum option_trait traits;
    const char *choices; /* With spaces between. */
};

/* The options of one kind of source: tables that each end with {0}. The first definition of a name
 * counts, so a source's own table can redefine a shared option. */
struct option_tables {
    const struct option_definition *const *tables; /* Ends with NULL. */
};
#define OPTION_TABLES(...) ((const struct option_definition *const[]){__VA_ARGS__, NULL})

const struct option_definition *option_find_definition(struct option_tables known,
                                                       const char *name);
bool option_has_trait(struct option_tables known, const char *name, enum option_trait trait);

/* Checks names, types and choices for this kind of statement, and lower-cases names and choices.
 * After it, the readers below cannot fail. */
MUST_CHECK enum status options_check(struct arena *arena, struct options *options,
                                     enum statement_kind statement, struct option_tables known,
                                     struct error *err);

const struct option *options_find(struct options options, const char *name);
const char *options_text(struct options options, const char *name, const char *absent);
bool options_is(struct options options, const char *name, const char *choice);
bool options_flag(struct options options, const char *name, bool absent);
int64_t options_count(struct options options, const char *name, int64_t absent);
double options_seconds(struct options options, const char *name, double absent);
struct strings options_list(struct options options, const char *name);

struct option option_of(const char *name, const char *text);
/* A new list with base's options, each replaced where overrides has its name. */
struct options options_merge(struct arena *arena, struct options base, struct options overrides);
struct options options_with(struct arena *arena, struct options base, const char *name,
                            const char *text);
#endif
