/* parser/select_list.h: what the select list of COLUMNS does with each column of the source.
 * It reads tokens, so a name means the same bare, in backticks and in double quotes. */
#ifndef PARSER_SELECT_LIST_H
#define PARSER_SELECT_LIST_H
#include "parser/expression.h"

enum select_kind {
    SELECT_COLUMN,     /* a, or a AS b */
    SELECT_FIELD,      /* a.x, or a.x AS b */
    SELECT_EXPRESSION, /* Anything else, apart from a wildcard. */
};

struct select_item {
    enum select_kind kind;
    const char *sql;       /* Without the alias. */
    const char *source;    /* "a" or "a.x". NULL for an expression. */
    const char *alias;     /* NULL if it has none. */
    struct name_uses uses; /* The names that it may read. */
    bool replaces;         /* It stands in a wildcard's REPLACE. */
};

struct select_list {
    struct {
        struct select_item *items;
        size_t count;
    } items;
    bool has_wildcard;
    bool has_pattern;        /* COLUMNS('...') or EXCEPT '...' picks among the columns. */
    bool excepts_by_pattern; /* The latter. */
    bool has_apply;          /* APPLY computes with each column of a wildcard. */
    bool reads_all;          /* A function takes *, as cityHash64(*) does. */
    struct strings withheld; /* The names in EXCEPT, and those that REPLACE gives a new value. */
};

/* NULL stands for *. */
struct select_list select_list_parse(struct arena *arena, const char *sql);

/* The item that gives a column of exactly that name, or NULL. */
const struct select_item *select_list_output(const struct select_list *list, const char *name);
/* Whether a wildcard may bring that column. */
bool select_list_brings(const struct select_list *list, const char *column);
/* Whether an item or an APPLY may read that column, or a field of it. */
bool select_list_reads(const struct select_list *list, const char *column);

/* The list with each wildcard blind to the names that start with prefix. */
const char *select_list_hiding(struct arena *arena, const char *sql, const char *prefix);

/* Refuses an EXCEPT or REPLACE of a.x while a wildcard brings all of a. */
MUST_CHECK enum status select_list_check_paths(struct arena *arena, const struct select_list *list,
                                               struct strings columns, struct error *err);
/* Refuses a list that the server would accept and then take in another sense than was meant. */
MUST_CHECK enum status select_list_check(struct arena *arena, const struct select_list *list,
                                         struct strings columns, struct error *err);
#endif
