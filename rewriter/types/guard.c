#include "rewriter/types/guard.h"

#include "parser/quote.h"

const char *guard_sql(struct arena *arena, const char *value, const char *flawed,
                      const char *message)
{
    return flawed ? arena_printf(arena, "[%s][1 + throwIf(CAST(%s, 'UInt8'), %s)]", value, flawed,
                                 sql_string(arena, message))
                  : value;
}

const char *guarded_value(struct arena *arena, const char *value, const struct type *type,
                          const char *flawed, const char *message)
{
    return arena_printf(arena, "CAST(%s, %s)", guard_sql(arena, value, flawed, message),
                        sql_string(arena, type_print(arena, type)));
}

enum status guarded_conversion(struct arena *arena, const char *name, const char *sql,
                               const struct type *from, const struct type *to, const char *message,
                               const char **value, struct error *err)
{
    struct converter converter = {.arena = arena, .server_zone = "UTC"};
    struct conversion conversion;
    const char *flawed = NULL;
    TRY(convert(&converter, name, sql, from, to, &conversion, err));
    for (size_t i = 0; i < FLAW_KINDS; i++)
        flawed = sql_or(arena, flawed, conversion.flaws[i]);
    *value = guarded_value(arena, conversion.value, to, flawed, message);
    return ST_OK;
}
