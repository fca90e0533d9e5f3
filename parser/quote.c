#include "parser/quote.h"

#include "base/text.h"

#include <ctype.h>

static const char *quoted(struct arena *arena, const char *text, char quote)
{
    struct text out = text_new(arena);
    text_append(&out, &quote, 1);
    for (const char *at = text; *at; at++) {
        if (*at == quote || *at == '\\')
            text_add(&out, "\\");
        if (iscntrl((unsigned char)*at))
            text_printf(&out, "\\x%02X", (unsigned)*at);
        else
            text_append(&out, at, 1);
    }
    text_append(&out, &quote, 1);
    return out.data;
}

const char *sql_string(struct arena *arena, const char *text)
{
    return text ? quoted(arena, text, '\'') : "NULL";
}

const char *sql_name(struct arena *arena, const char *name)
{
    return quoted(arena, name, '`');
}

const char *plain_name(struct arena *arena, const char *name)
{
    bool plain = *name && !isdigit((unsigned char)*name) && !string_in(name, "database if null");
    for (const char *at = name; *at && plain; at++)
        plain = isalnum((unsigned char)*at) || *at == '_';
    return plain ? name : sql_name(arena, name);
}

typedef const char *quote_fn(struct arena *arena, const char *text);

static const char *qualified(struct arena *arena, struct table_name name, quote_fn *quote)
{
    if (!name.database || !name.table)
        return quote(arena, name.table ? name.table : name.database ? name.database : "");
    return arena_printf(arena, "%s.%s", quote(arena, name.database), quote(arena, name.table));
}

const char *sql_table(struct arena *arena, struct table_name name)
{
    return qualified(arena, name, sql_name);
}

const char *plain_table(struct arena *arena, struct table_name name)
{
    return qualified(arena, name, plain_name);
}

static const char *listed(struct arena *arena, struct strings texts, quote_fn *quote)
{
    struct text out = text_new(arena);
    EACH (text, texts)
        text_item(&out, ", ", "%s", quote(arena, *text));
    return out.data;
}

const char *sql_strings(struct arena *arena, struct strings texts)
{
    return listed(arena, texts, sql_string);
}

const char *sql_names(struct arena *arena, struct strings names)
{
    return listed(arena, names, sql_name);
}
