/* rewriter/sql/pinned.h: the server settings that chgate's results depend on. */
#ifndef REWRITER_SQL_PINNED_H
#define REWRITER_SQL_PINNED_H
#include "parser/ast.h"

/* The settings for a job's queries: our tuning, under the user's SETTINGS, under the pins. */
struct options pinned_settings(struct arena *arena, struct options user_settings);
bool setting_is_pinned(const char *name);

/* Settings from "name=value" words. */
struct options settings_of(struct arena *arena, const char *words);
#endif
