#include "connectors/link.h"

#include "parser/quote.h"

const char *link_misfit_message(struct arena *arena, const struct link *link, const char *column,
                                const struct type *type, const char *other_advice)
{
    return arena_printf(arena,
                        "chgate: column %s of %s has a value that is no %s. LINK TABLE again to "
                        "infer the types anew, or %s",
                        column, plain_table(arena, link->view), type_print(arena, type),
                        other_advice);
}
