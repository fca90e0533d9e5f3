/* parser/print.h: a statement back to text that parses to the same tree. */
#ifndef PARSER_PRINT_H
#define PARSER_PRINT_H
#include "parser/options.h"

struct print_style {
    /* Hides the secrets inside a location or a connection option. With it, secret options are
     * hidden too. NULL prints everything, for a text that is stored encrypted. */
    const char *(*mask)(struct arena *arena, const char *text, struct strings *secrets);
    struct option_tables known;
    /* Equal for statements that do the same: no credentials, tuning or SETTINGS. */
    bool identity_only;
    /* Optional: then takes the place of mask in locations. */
    const char *(*identity_mask)(struct arena *arena, const char *text, struct strings *secrets);
};
#define PRINT_WHOLE ((struct print_style){0})

/* For the statements that make jobs or sources. Leaves out EXPLAIN, ASYNC, LIMIT and FORMAT. */
const char *print_statement(struct arena *arena, const struct statement *statement,
                            struct print_style style);
/* "a = 'x', b = 1", sorted by name. */
const char *print_options(struct arena *arena, struct options options, struct print_style style);
#endif
