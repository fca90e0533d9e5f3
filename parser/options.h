/* parser/options.h: the names that WITH (...) takes, and reading their values. */
#ifndef PARSER_OPTIONS_H
#define PARSER_OPTIONS_H
#include "parser/ast.h"

/* Checks names, types and choices for this kind of statement and source, and lower-cases names
 * and choices. After it, the readers below cannot fail. */
MUST_CHECK enum status options_check(struct arena *arena, struct options *options,
                                     enum statement_kind statement, const char *source_kind,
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

bool option_is_secret(const char *name);
/* Says where to connect or as whom, so a statement cannot set it on a stored source. */
bool option_is_connection(const char *name);
/* ALTER JOB ... SET may change it; it has no bearing on what the table ends up holding. */
bool option_is_tuning(const char *name);
#endif
