/* parser/spelling.h: what a word that a person typed stands for. */
#ifndef PARSER_SPELLING_H
#define PARSER_SPELLING_H
#include "base/arena.h"

/* The known name that was most likely meant, or NULL if none is close. All are in lower case. */
const char *spelling_suggest(struct arena *arena, const char *typed, struct strings known);

/* Whether they differ at most by case and by a slip of the finger. */
bool spelling_is_near(struct arena *arena, const char *a, const char *b);

/* For "ms", "min", "HOURS" and the like. 0 if it is no unit of time. */
double seconds_in_unit(struct span unit);
#endif
