/* rewriter/sql/pinned.h: the server settings that chgate sends, and how much each one matters. */
#ifndef REWRITER_SQL_PINNED_H
#define REWRITER_SQL_PINNED_H
#include "parser/ast.h"

enum setting_need {
    SETTING_REQUIRED,      /* Results depend on it. So it is for any setting that is not listed. */
    SETTING_MAY_BE_ABSENT, /* They do, but a server without it behaves as it would ask. */
    SETTING_TUNES,         /* Left out if the server lacks it or the user's profile forbids it. */
};

struct setting_rule {
    enum setting_need need;
    const char *reason; /* Follows "so that". NULL for a setting that is not listed. */
};
struct setting_rule setting_rule(const char *name);
struct strings listed_settings(struct arena *arena);

/* The settings for a job's queries: our defaults, under the user's SETTINGS, under the pins. */
struct options pinned_settings(struct arena *arena, struct options user_settings);
/* Those of the pins without which even a plain question's answer could be misread. */
struct options answer_settings(struct arena *arena);
/* Whether a statement's SETTINGS may not name it. */
bool setting_is_pinned(const char *name);

/* Settings from "name=value" words. */
struct options settings_of(struct arena *arena, const char *words);
#endif
